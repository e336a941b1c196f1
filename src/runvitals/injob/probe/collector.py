"""Keeps the garbage collector off the probe's thread, where it would run the job's finalizers.

Some of those, such as Tk's, abort the process on the wrong thread. It is the thresholds that are
raised, because many programs call `gc.disable()` and `gc.enable()`, and we would undo their choice.
"""

import gc
from itertools import compress, starmap

from runvitals.injob.probe.atomic import run, step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_NEVER = 2**31 - 2

_saved: list[int] = []


def postpone_after(*steps: "Iterator[object]") -> None:
    """Let the job collect as usual during these steps, which may wait, but not after them."""
    was_enabled: list[bool] = []
    run(
        _restoring(),
        step(_saved.clear),
        *steps,
        step(was_enabled.extend, step(gc.isenabled)),
        step(gc.disable),  # even reading the thresholds allocates
        map(_saved.extend, step(gc.get_threshold)),
        step(gc.set_threshold, _NEVER, _NEVER, _NEVER),
        starmap(gc.enable, compress([()], was_enabled)),
    )


def restore() -> None:
    run(_restoring(), step(_saved.clear))


def _restoring() -> "Iterator[object]":
    """Thresholds that the job has set in the meantime stay."""
    if not _saved:
        return iter(())
    pairs = zip(_saved, gc.get_threshold(), strict=True)
    return step(gc.set_threshold, *(saved if now == _NEVER else now for saved, now in pairs))
