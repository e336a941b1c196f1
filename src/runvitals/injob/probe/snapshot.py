"""Copies where every thread stands into plain values, in one atomic run.

Were the job to run while we hold one of its frames, that frame's locals would outlive their
function: a file would be closed late, and on our thread. Attributes are read through the built-in
types' own descriptors, since a subclass may have put code of the job behind them.
"""

import sys
from _functools import partial  # type: ignore[import-not-found]
from _operator import attrgetter, is_, is_not
from itertools import chain, compress, islice, repeat

from runvitals.injob.probe.atomic import run, step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    Place = tuple[str, int | None, str]  # file, line and function

current_frames = sys._current_frames  # the real one, which lists the probe's thread too

_MOST_OBJECTS = 50_000  # of each kind, which bounds how long we hold the GIL
_is_not_none = partial(is_not, None)  # a test of truth would call an exception's `__len__`


class Snapshot:
    """Tables whose keys are threads' idents, or the `id()` that an object had."""

    def __init__(self) -> None:
        self._steps: list[Iterator[object]] = []
        self._held: list[list[Any]] = []
        self._copy_stacks()
        self._copy_errors()
        self._copy_threads()
        try:
            run(*self._steps, map(list.clear, self._held))
        finally:
            self._steps.clear()

    def _copy_stacks(self) -> None:
        idents, innermost = self._items(step(current_frames))
        caller = attrgetter("f_back")
        frames = self._reachable(innermost, caller)
        self.innermost: dict[int, int] = self._table(idents, map(id, innermost))
        places = map(attrgetter("f_code.co_filename", "f_lineno", "f_code.co_name"), frames)
        self.frames: dict[int, tuple[Place, int]] = self._rows(
            frames, places, map(id, map(caller, frames))
        )

    def _copy_errors(self) -> None:
        idents, handled = self._items(step(sys._current_exceptions))
        if sys.version_info < (3, 12):
            handled = self._hold(map(tuple.__getitem__, handled, repeat(1)))
        self.handled: dict[int, int] = self._table(idents, map(id, handled))
        names = "__cause__", "__context__", "__suppress_context__", "__traceback__", "args"
        getters = (vars(BaseException)[name].__get__ for name in names)
        cause, context, is_suppressed, traceback, arguments = getters
        errors = self._reachable(handled, cause, context)
        self.errors: dict[int, tuple[type, list[int], int, int, int, bool]] = self._rows(
            errors,
            map(type, errors),
            map(list, map(map, repeat(id), map(arguments, errors))),
            *(map(id, map(link, errors)) for link in (traceback, cause, context)),
            map(is_suppressed, errors),
        )
        following = attrgetter("tb_next")
        entries = self._reachable(map(traceback, errors), following)
        place = attrgetter("tb_frame.f_code.co_filename", "tb_lineno", "tb_frame.f_code.co_name")
        self.tracebacks: dict[int, tuple[Place, int]] = self._rows(
            entries, map(place, entries), map(id, map(following, entries))
        )
        values = self._hold(chain.from_iterable(map(arguments, errors)))
        plain = self._hold(chain(_of_type(str, values), _of_type(int, values)))
        self.arguments: dict[int, str | int] = self._table(map(id, plain), plain)

    def _copy_threads(self) -> None:
        idents, threads = self._items([getattr(sys.modules.get("threading"), "_active", {})])
        fields = self._hold(map(object.__getattribute__, threads, repeat("__dict__")))
        self.names: dict[int, object] = self._table(idents, map(dict.get, fields, repeat("_name")))
        self.native_ids: dict[int, object] = self._table(
            idents, map(dict.get, fields, repeat("_native_id"))
        )

    def _hold(self, objects: "Iterable[Any]") -> "list[Any]":
        """A list that has these objects during the run, and no longer."""
        held: list[Any] = []
        self._held.append(held)
        self._steps.append(step(held.extend, objects))
        return held

    def _items(self, one_dict: "Iterable[Any]") -> "tuple[list[Any], list[Any]]":
        held = self._hold(one_dict)
        keys, values = chain.from_iterable(held), chain.from_iterable(map(dict.values, held))
        return self._hold(keys), self._hold(values)

    def _reachable(self, roots: "Iterable[Any]", *links: "Any") -> "list[Any]":
        """The list is read while it grows, so the links are followed to their ends."""
        found = self._hold(filter(_is_not_none, roots))
        linked = chain.from_iterable(zip(*(map(link, found) for link in links), strict=False))
        self._steps.append(step(found.extend, islice(filter(_is_not_none, linked), _MOST_OBJECTS)))
        return found

    def _table(self, keys: "Iterable[int]", values: "Iterable[Any]") -> "dict[int, Any]":
        table: dict[int, Any] = {}
        self._steps.append(step(table.update, zip(keys, values, strict=False)))
        return table

    def _rows(self, objects: "list[Any]", *columns: "Iterable[Any]") -> "dict[int, Any]":
        return self._table(map(id, objects), zip(*columns, strict=False))


def _of_type(kind: type, objects: "list[Any]") -> "Iterator[Any]":
    return compress(objects, map(is_, map(type, objects), repeat(kind)))
