"""Describes this process's threads, with the fields of `core.stacks.ThreadStack`."""

import _thread
import sys

from runvitals.injob.probe.exceptions import describe_chain, describe_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType


def describe_threads(main_thread: int) -> list[dict[str, object]]:
    frames, handled = sys._current_frames(), sys._current_exceptions()
    del frames[_thread.get_ident()]
    known = getattr(sys.modules.get("threading"), "_active", {})
    threads: list[dict[str, object]] = []
    for ident in sorted(frames, key=lambda ident: ident != main_thread):
        thread, info = known.get(ident), handled.get(ident)
        error = info[1] if isinstance(info, tuple) else info  # a tuple before Python 3.12
        unnamed = "MainThread" if ident == main_thread else "Thread"
        threads.append(
            {
                "name": getattr(thread, "_name", unnamed),
                "native_id": getattr(thread, "_native_id", None),
                "frames": describe_frames([*_outwards(frames[ident])][::-1]),
                "handling": describe_chain(error),
            }
        )
    return threads


def _outwards(frame: "FrameType | None") -> "Iterator[tuple[FrameType, int]]":
    while frame:
        yield frame, frame.f_lineno
        frame = frame.f_back
