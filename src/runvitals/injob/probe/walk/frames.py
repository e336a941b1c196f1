"""Finds frames, and the variables in them.

Up to Python 3.12, `f_locals` cannot be used. It makes a copy that keeps the job's objects alive,
and to clear that copy would empty the job's own `locals()`, or unbind its variables under a tracer.
There a variable is read straight from its frame's memory, which changes nothing. Those releases'
layouts are final, and the layout is tried on a frame of ours before it is trusted.
"""

import sys
from _functools import partial  # type: ignore[import-not-found]
from _operator import add, and_, attrgetter, floordiv, getitem, is_not
from itertools import accumulate, chain, repeat, starmap, takewhile

from runvitals.injob.probe.snapshot import current_frames
from runvitals.injob.probe.walk import memory
from runvitals.injob.probe.walk.lookup import Lookup, after, copies, fixed, identity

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


def unless_calling(method: str, found: Lookup) -> Lookup:
    """The same way, which raises while any thread is in a function that names this method.

    It is for methods that replace a part of an object after letting go of the GIL.
    """
    innermost = Lookup(starmap(current_frames, repeat(()))).then(dict.values)
    names = Lookup(map(map, repeat(attrgetter("f_code.co_names")), innermost.results))
    is_clear = names.then(chain.from_iterable).then(frozenset([method]).isdisjoint)
    return Lookup(after(is_clear.then({True: None}.__getitem__).results, found.results))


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
        return _is_readable

    def _variable(frame: Lookup, code: "CodeType", slot: int, name: str) -> Lookup:
        if not _is_readable:
            return Lookup(iter(()))
        kept, same = copies(frame.only(Frame.clear).results, 2)
        values = map(memory.objects.__getitem__, _slot_indices(Lookup(same), code, slot))
        value = Lookup(after(kept, values))
        is_cell = name in code.co_cellvars or name in code.co_freevars
        return value.then(cell_contents) if is_cell else value

    def _slot_indices(frame: Lookup, code: "CodeType", slot: int) -> "Iterator[int]":
        """Where that slot is in memory. It raises unless the frame has this code, and its slots."""

        def field(start: "Iterator[int]", offset: int) -> Lookup:
            return Lookup(map(memory.words.__getitem__, map(add, start, repeat(offset))))

        start = memory.word_index(frame.then(identity)).results
        if sys.version_info >= (3, 11):
            start = field(start, _DATA).then(floordiv, memory.WORD).results
        start, for_code, for_top = copies(start, 3)
        # Other code raises KeyError. The second entry holds ours, so that none takes its address.
        codes = {id(code): _SLOTS + slot, None: code}
        indices = map(add, start, map(codes.__getitem__, field(for_code, _CODE).results))
        if sys.version_info < (3, 11):
            return indices
        # A cleared frame may have stale pointers in its slots. Its top is 0, so dividing raises.
        tops = field(for_top, _STACK_TOP).then(and_, 0xFFFF_FFFF).results
        return map(add, indices, map(floordiv, repeat(0), tops))

    def _is_as_expected(marker: object) -> bool:
        """Whether this function's own argument is where the layout says."""
        # 3.11.0 still lists a frame as running while it frees that frame's variables.
        if memory.words is None or sys.version_info[:3] == (3, 11, 0):
            return False
        indices = _slot_indices(fixed(sys._getframe()), _is_as_expected.__code__, 0)
        try:
            return bool(memory.words[next(indices)] == id(marker))
        except Exception:
            return False
        finally:
            del indices  # it refers to this frame

    _is_readable = _is_as_expected(object())
