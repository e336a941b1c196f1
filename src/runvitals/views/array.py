"""A job array: reads its tasks, and sums them up in a few lines however many there are."""

from collections.abc import Callable, Collection
from functools import partial

from runvitals.analysis.report import Report
from runvitals.analysis.request import Need
from runvitals.analysis.several import ArrayReport, Failure, Range, summarise_array
from runvitals.core.errors import InputError
from runvitals.core.text import printable
from runvitals.core.units import counted, duration, rank_ranges, size
from runvitals.recording.load import load
from runvitals.views.attempt import Attempt
from runvitals.views.layout import labelled, paragraphs
from runvitals.views.progress import read_each
from runvitals.views.request import request_text
from runvitals.views.spread import range_text
from runvitals.views.summary import finding_lines, headline

_CAUSES_SHOWN, _RANGES_SHOWN = 5, 12
_ENDINGS = {
    "ok": "finished",
    "signal": "killed by a signal",
    "oom_kill": "ran out of memory",
    "cut_off": "cut off",
    "running": "still running",
}
# The reports of a task's runs, their need and the array's size; or why it is unreadable.
_Read = tuple[list[Report], Need | None, int | None] | str


def read_array(
    job: str, folders: dict[str, str], ignored: Collection[str]
) -> tuple[ArrayReport, dict[str, list[Report]]]:
    """The array's report, and the reports of each task's latest attempt."""
    tasks, needs, unreadable, sizes = {}, [], {}, [0]
    reads = read_each(
        "reading the tasks", partial(_read_task, ignored=ignored), [*folders.values()]
    )
    for task, read in zip(folders, reads, strict=True):
        if isinstance(read, str):
            unreadable[task] = read
        else:
            tasks[task] = read[0]
            needs.append(read[1])
            sizes.append(read[2] or 0)
    return summarise_array(job, tasks, [*filter(None, needs)], unreadable, max(sizes)), tasks


def _read_task(folder: str, ignored: Collection[str]) -> _Read:
    try:
        attempt = Attempt(load(folder), ignored=ignored)
    except InputError as error:
        return str(error)
    sizes = (each.header.array_size for each in attempt.streams)
    return attempt.reports, attempt.need, next(sizes, None)


def array_summary(array: ArrayReport, example: Report | None) -> str:
    """`example` is the report of any task."""
    counts = [f"{count} {_ENDINGS.get(kind, kind)}" for kind, count in array.outcomes.items()]
    others = {"unreadable": len(array.unreadable), "not recorded": array.unrecorded}
    counts += [f"{count} {what}" for what, count in others.items() if count]
    total = len(array.tasks) + sum(others.values())
    blocks = [[f"Array {array.job} has {counted(total, 'task')}: {', '.join(counts)}"]]
    blocks += map(_failure, array.failures[:_CAUSES_SHOWN])
    if rest := array.failures[_CAUSES_SHOWN:]:
        tasks = _numbers([task for failure in rest for task in failure.tasks])
        blocks.append([f"and {counted(len(rest), 'other cause')}, which --json has, in {tasks}"])
    spread = {
        "Memory": _spread("peak", array.peak_memory_bytes, size),
        "Time": _spread("ran for", array.duration_seconds, duration),
        "Request": request_text(array.request, example) if example else [],
    }
    first = next((each.tasks[0] for each in array.failures), None) or f"{array.job}_N"
    record = [f"`runvitals report {first}` shows one task", *[*array.unreadable.values()][:2]]
    return paragraphs([*blocks, labelled(spread), labelled({"Record": record})])


def _failure(failure: Failure) -> list[str]:
    count, example = len(failure.tasks), failure.example
    which = f"{counted(count, 'task')} ({_numbers(failure.tasks)}), such as " * (count > 1)
    lines = [f"{which or 'Task '}{failure.tasks[0]}: {printable(headline(example))}"]
    problems = [finding for finding in example.findings if finding.severity == "problem"]
    return lines + (labelled(finding_lines(example, problems[0])) if problems else [])


def _numbers(tasks: list[str]) -> str:
    """The tasks' numbers as `sbatch --array` takes them, to run those again."""
    numbers = list({int(task.partition("_")[2]) for task in tasks})
    return rank_ranges(numbers, _RANGES_SHOWN).replace(" ", "")


def _spread(what: str, values: Range | None, show: Callable[[float], str]) -> list[str]:
    if values is None:
        return []
    return [f"{what} {range_text(show(values.min), show(values.median), show(values.max))}"]
