"""Takes the walk in slices, between which the job runs and collects its garbage."""

from _thread import allocate_lock

from runvitals.injob.probe.atomic import step
from runvitals.injob.probe.originals import time
from runvitals.injob.probe.walk.census import take_census

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_SLICE_SECONDS, _REST_SECONDS = 0.002, 0.002
_MOST_CPU_SECONDS = 2  # far beyond the budget, unless each read is slow, as under an audit hook


class Walk:
    def __init__(self, main_thread: int) -> None:
        self.askers: list[str] = []
        self._steps = take_census(main_thread)
        self._cpu_seconds = 0.0
        self._never_free = allocate_lock()  # `time.sleep` may be gevent's
        self._never_free.acquire()

    def rest(self) -> "Iterator[object]":
        return step(self._never_free.acquire, True, _REST_SECONDS)

    def advance(self, most_bytes: int) -> bytes | None:
        """The answer, once there is one."""
        started, end = time.thread_time(), time.monotonic() + _SLICE_SECONDS
        census = None
        try:
            next(self._steps)
            while time.monotonic() < end:
                next(self._steps)
        except StopIteration as stop:
            census = stop.value
        self._cpu_seconds += time.thread_time() - started
        if census is None and self._cpu_seconds > _MOST_CPU_SECONDS:
            census = {"holders": [], "is_complete": False}
        return census and _encode(census | {"cpu_seconds": self._cpu_seconds}, most_bytes)


def _encode(census: "dict[str, Any]", most_bytes: int) -> bytes:
    while len(answer := ascii(census)) > most_bytes:
        census["holders"].pop()
    return answer.encode()
