"""Finds frames, and the variables in them.

Up to Python 3.12, `f_locals` cannot be used. It makes a copy that keeps the job's objects alive,
and to clear that copy would empty the job's own `locals()`, or unbind its variables under a tracer.
There a variable is read straight from its frame's memory, which changes nothing. Those releases'
layouts are final, and the layout is tried on a frame of ours before it is trusted.
"""

import sys
from _functools import partial  # type: ignore[import-not-found]
from _operator import add, and_, floordiv, getitem, is_not, mul
from itertools import accumulate, chain, repeat, starmap, takewhile

from runvitals.injob.probe.snapshot import current_frames
from runvitals.injob.probe.walk.lookup import Lookup, fixed, identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

Frame = type(sys._getframe())
code_of, line_of, globals_of = (vars(Frame)[n].__get__ for n in ("f_code", "f_lineno", "f_globals"))
_Cell = type((lambda value: lambda: value)(0).__closure__[0])  # type: ignore[index]
cell_contents = vars(_Cell)["cell_contents"].__get__

_IS_FUNCTION = 1  # CO_OPTIMIZED. The variables of a module's frame are its globals.
_MOST_VARIABLES = 200


def threads() -> list[int]:
    return Lookup(starmap(current_frames, repeat(()))).read(list)  # type: ignore[no-any-return]


def stack_of(thread: int) -> Lookup:
    """The way to a list of its frames, outermost first: a frame keeps its place as calls return."""
    innermost = Lookup(starmap(current_frames, repeat(()))).then(getitem, thread)
    outwards = innermost.then(repeat, 1).then(chain, repeat("f_back")).then(accumulate, getattr)
    frames = Lookup(map(takewhile, repeat(partial(is_not, None)), outwards.results))
    return frames.then(list).then(getitem, slice(None, None, -1))


def is_function(code: "CodeType") -> bool:
    return bool(code.co_flags & _IS_FUNCTION)


def variables_of(frame: Lookup, code: "CodeType") -> dict[str, Lookup]:
    if not is_function(code):
        return {}
    cells = code.co_cellvars
    if sys.version_info >= (3, 11):  # an argument that is a cell has one slot, not two
        cells = tuple(name for name in cells if name not in code.co_varnames)
    names = (*code.co_varnames, *cells, *code.co_freevars)[:_MOST_VARIABLES]
    return {name: _variable(frame, code, slot, name) for slot, name in enumerate(names)}


if sys.version_info >= (3, 13):
    _Proxy: "Any" = type((lambda: sys._getframe().f_locals)())

    def can_read_variables() -> bool:
        return True

    def _variable(frame: Lookup, code: "CodeType", slot: int, name: str) -> Lookup:
        return frame.then(vars(Frame)["f_locals"].__get__).then(_Proxy.__getitem__, name)

else:
    # In words: from a frame object to its data, and from there to each field.
    _DATA, _STACK_TOP = 3, 8
    _CODE = 0 if sys.version_info >= (3, 12) else 4
    _SLOTS = 9 if sys.version_info >= (3, 11) else Frame.__basicsize__ // 8 - 1

    def can_read_variables() -> bool:
        return _memory is not None

    def _variable(frame: Lookup, code: "CodeType", slot: int, name: str) -> Lookup:
        if _memory is None:
            return Lookup(iter(()))
        words, objects = _memory
        kept, same = _copies(frame.only(Frame.clear).results, 2)
        values = map(objects.__getitem__, _slot_indices(words, Lookup(same), code, slot))
        # `{}.get(frame, value)` gives the value, and keeps the frame until that has been read.
        value = Lookup(map(dict.get, repeat({}), kept, values))
        is_cell = name in code.co_cellvars or name in code.co_freevars
        return value.then(cell_contents) if is_cell else value

    def _slot_indices(words: "Any", frame: Lookup, code: "CodeType", slot: int) -> "Iterator[int]":
        """Where that slot is in memory. It raises unless the frame has this code, and its slots."""

        def field(start: "Iterator[int]", offset: int) -> Lookup:
            return Lookup(map(words.__getitem__, map(add, start, repeat(offset))))

        start = frame.then(identity).then(mul, 2).results  # an identity is an address over 16
        if sys.version_info >= (3, 11):
            start = field(start, _DATA).then(floordiv, 8).results
        start, for_code, for_top = _copies(start, 3)
        codes = {id(code): _SLOTS + slot, None: code}  # while it is held, no other has its address
        indices = map(add, start, map(codes.__getitem__, field(for_code, _CODE).results))
        if sys.version_info < (3, 11):
            return indices
        # A frame that has been cleared has a top of 0, and stale pointers in its slots.
        tops = field(for_top, _STACK_TOP).then(and_, 0xFFFF_FFFF).results
        return map(add, indices, map(floordiv, repeat(0), tops))

    def _copies(values: "Iterator[Any]", count: int) -> "list[Iterator[Any]]":
        """Like `itertools.tee`, which would keep the values. Advance them in this order."""
        box: list[Any] = []
        fresh = map(
            list.__setitem__, repeat(box), repeat(slice(None)), map(repeat, values, repeat(count))
        )
        others = starmap(box.pop, repeat(()))
        return [map(dict.get, repeat({}), fresh, others), *[others] * (count - 1)]

    def _open_memory() -> "tuple[Any, Any] | None":
        """All of memory, as numbers and as objects, if a frame of ours is laid out as expected."""
        try:
            from _ctypes import _SimpleCData

            kinds: Any = (type("Word", (_SimpleCData,), {"_type_": code}) for code in "LO")
            words, objects = ((kind * 2**56).from_address(0) for kind in kinds)
            return (words, objects) if _is_as_expected(words) else None
        except Exception:
            return None

    def _is_as_expected(words: "Any") -> bool:
        if sys.byteorder != "little" or object.__basicsize__ != 16 or sys.maxsize < 2**32:
            return False
        indices = _slot_indices(words, fixed(sys._getframe()), _is_as_expected.__code__, 0)
        try:
            return bool(words[next(indices)] == id(words))
        finally:
            del indices  # it refers to this frame

    _memory = _open_memory()
