"""Reads the job's objects without ever holding one while the job runs.

Were we to hold one as the job let go of it, it would be finalized late, and on our thread. So an
object is known by the way to it: a lazy iterator of built-ins, which goes that whole way each time
that it is advanced. That runs no bytecode, so it is atomic (see `atomic`), and it leaves no
reference behind. Only plain values and classes come out.

The way may lead elsewhere by the next read. So each step is a built-in type's own method or
descriptor, such as `list.__getitem__`: it runs no override, and raises on any other type.
"""

import sys
from _collections import OrderedDict  # type: ignore[import-not-found]
from _functools import partial  # type: ignore[import-not-found]
from itertools import chain, compress, islice, repeat, starmap

from runvitals.injob.probe.atomic import run, step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    # An object's identity, its class, its length if it is of a plain type, and its references.
    Sighting = tuple[int, type, int, int]

identity: "Callable[[Any], int]" = object.__hash__  # unlike `id`, it calls no audit hook

_PLAIN = str, bytes, bytearray, list, tuple, dict, set, frozenset, OrderedDict
_LENGTH = {identity(each): len for each in _PLAIN}
_OWN_REFERENCES = 2  # the list that holds it, and the argument of `getrefcount`
_call = type(len).__call__


class Lookup:
    __slots__ = ("results",)

    def __init__(self, results: "Iterator[Any]") -> None:
        self.results = results

    def then(self, built_in: "Callable[..., Any]", *arguments: object) -> "Lookup":
        """The way to `built_in(this object, *arguments)`."""
        return Lookup(map(built_in, self.results, *map(repeat, arguments)))

    def read(self, built_in: "Callable[..., Any]", *arguments: object) -> "Any":
        """`built_in(this object, *arguments)`, now. The result must be a plain value."""
        return next(map(built_in, self.results, *map(repeat, arguments)))

    def pick(self, get: "Callable[[Any, Any], Any]", keys: "Iterable[object]") -> "Lookup":
        """The way to `[get(this object, key) for key in keys]`."""
        return Lookup(map(partial, repeat(get), self.results)).then(map, keys).then(list)

    def only(self, method: "Any") -> "Lookup":
        """The same way, which raises unless it leads to an object that has this built-in method."""
        return self.then(method.__get__).then(getattr, "__self__")

    def of_type(self, of: type) -> "Lookup":
        """The same way, which raises unless it leads to an object of exactly this type."""
        allowed = {identity(of): True}.__getitem__
        return self.provided(lambda same: same.then(type).then(identity).then(allowed))

    def provided(self, check: "Callable[[Lookup], Lookup]") -> "Lookup":
        """The same way, which raises if the check of the same object does, in the same step."""
        kept, same = copies(self.results, 2)
        pairs = map(slice, kept, check(Lookup(same)).results)  # `zip` would keep its last pair
        return Lookup(pairs).then(getattr, "start")

    def first(self, count: int, skipping: int = 0) -> "Lookup":
        """The way to a list of what this iterator begins with."""
        return self.then(islice, skipping, skipping + count).then(list)

    def read_together(self, facts: "Callable[[list[Any]], Iterator[Any]]") -> "Any":
        """Several plain values of one object. `facts` reads them lazily, from a list of it."""
        held: list[Any] = []
        return self.then(repeat, 1)._with_held(held, facts(held))[0]

    def read_slowly(self, method: "Callable[[Any], Any]") -> "Any":
        """Like `read`, for a method that calls Python code, during which the job may run.

        If the job lets go of the object meanwhile, its own collector frees it, and not our thread.
        """
        held: list[Any] = []
        orphans: list[Any] = []
        try:
            held.extend(islice(self.results, 1))
            return next(map(method, held))
        finally:
            is_ours_alone = map(_OWN_REFERENCES.__eq__, map(sys.getrefcount, held))
            held_alone = compress([held], is_ours_alone)
            run(step(orphans.extend, chain.from_iterable(held_alone)), step(held.clear))
            if orphans:
                orphans.append(orphans)

    def sight(self) -> "Sighting":
        return self.then(repeat, 1).then(list).survey()[0]

    def survey(self) -> "list[Sighting]":
        """A sighting of each object in the short list of ours that this leads to."""
        held: list[Any] = []
        measures = map(_LENGTH.get, map(identity, map(type, held)), repeat(callable))
        columns = (
            map(identity, held),
            map(type, held),
            map(_call, measures, held),
            map(int.__sub__, map(sys.getrefcount, held), repeat(_OWN_REFERENCES)),
        )
        return self._with_held(held, zip(*columns, strict=False))

    def strings(self) -> list[str]:
        """The strings in the short list of ours that this leads to."""
        held: list[Any] = []
        is_string = map(identity(str).__eq__, map(identity, map(type, held)))
        return self._with_held(held, compress(held, is_string))

    def _with_held(self, held: "list[Any]", results: "Iterator[Any]") -> "list[Any]":
        found: list[Any] = []
        objects = chain.from_iterable(islice(self.results, 1))
        try:
            run(step(held.extend, objects), step(found.extend, results), step(held.clear))
        finally:
            held.clear()
        return found


def copies(values: "Iterator[Any]", count: int) -> "list[Iterator[Any]]":
    """Like `itertools.tee`, which would keep the values. Advance each, in this order."""
    box: list[Any] = []
    repeated = map(repeat, values, repeat(count))
    filling = map(list.__setitem__, repeat(box), repeat(slice(None)), repeated)
    taking = starmap(box.pop, repeat(()))
    return [after(filling, taking), *[taking] * (count - 1)]


def after(first: "Iterator[Any]", values: "Iterator[Any]") -> "Iterator[Any]":
    """These values, each taken after one of `first`, which is held until then."""
    return map(getattr, map(slice, first, values), repeat("stop"))


def is_plain(of: type) -> bool:
    """Whether a `Sighting` has its length."""
    return identity(of) in _LENGTH


def fixed(permanent: object) -> Lookup:
    """The way to something that we may hold, such as `sys.modules` or a class."""
    return Lookup(repeat(permanent))
