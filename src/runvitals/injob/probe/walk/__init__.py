"""The walk: finds what holds a process's memory, from its variables down.

It never has an object of the job in a variable, only a `Lookup` that finds it anew for each read.
So the job may run between any two of its lines, and nothing lives longer for having been seen.

    lookup      how the job's objects are read without being held
    classes     what a class is, without asking it
    frames      the variables of a function that is running
    roots       where the walk starts, and in which order
    memory      reads by address, where there is no safe getter
    readers     which of `containers`, `attributes`, `arrays` and `tensors` gives the `contents`
    census      the walk itself, and its budget
    holders     which holder each object counts for
    links       the size of a linked list or a tree
    pace        the slices in which it is taken
    heap        the allocators' own totals
    chunks      whether malloc can give those without stalling the job

`late_import` loads these at the first request, so they too import only built-in modules.
"""
