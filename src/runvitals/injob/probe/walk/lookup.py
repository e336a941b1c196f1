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
from itertools import chain, compress, islice, repeat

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
_OWN_REFERENCES = 2  # the list that is surveyed, and the argument of `getrefcount`
_call = type(len).__call__


class Lookup:
    __slots__ = ("results",)

    def __init__(self, results: "Iterator[Any]") -> None:
        self.results = results

    def then(self, built_in: "Callable[..., Any]", *arguments: object) -> "Lookup":
        """The way to `built_in(this object, *arguments)`."""
        return Lookup(map(built_in, self.results, *map(repeat, arguments)))

    def read(self, built_in: "Callable[..., Any]", *arguments: object) -> "Any":
        """The same, now. The result must be a plain value."""
        return next(map(built_in, self.results, *map(repeat, arguments)))

    def pick(self, get: "Callable[[Any, Any], Any]", keys: "Iterable[object]") -> "Lookup":
        """The way to `[get(this object, key) for key in keys]`."""
        return Lookup(map(partial, repeat(get), self.results)).then(map, keys).then(list)

    def only(self, method: "Any") -> "Lookup":
        """The same way, which raises unless it leads to an object that has this built-in method."""
        return self.then(method.__get__).then(getattr, "__self__")

    def first(self, count: int, skipping: int = 0) -> "Lookup":
        """The way to a list of what this iterator begins with."""
        return self.then(islice, skipping, skipping + count).then(list)

    def sight(self) -> "Sighting":
        return self.then(repeat, 1).then(list).survey()[0]

    def survey(self) -> "list[Sighting]":
        """Of each object in the short list of ours that this leads to."""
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
        """Those in the short list of ours that this leads to."""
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


def is_plain(of: type) -> bool:
    """Whether a `Sighting` has its length."""
    return identity(of) in _LENGTH


def fixed(permanent: object) -> Lookup:
    """The way to something that we may hold, such as `sys.modules` or a class."""
    return Lookup(repeat(permanent))
