"""The figures of a training loop, from one reading to the next."""

from runvitals.core.warn import warn_once
from runvitals.injob.guard import numbers_in
from runvitals.injob.trackers import devices
from runvitals.injob.trackers.cpu import EveryStepTracker
from runvitals.injob.trackers.readers import current_readers
from runvitals.sampling.chain import Failure
from runvitals.sampling.poller import PENDING, Pace, Poller

_PACE = Pace(patience_seconds=0.05, keep_seconds=5, start_seconds=5, interval_seconds=0)


class LoopStats:
    def __init__(self, device: object, *, reset_peaks: bool) -> None:
        """Without a device it follows CUDA's current one, once the job has started that."""
        device = "cuda" if device is None else device
        kind, _ = devices.parse_device(device)
        self._registered = _RegisteredTracker(device) if devices.is_registered(kind) else None
        host_or_device = "cpu" if self._registered else device
        self._own = devices.own_tracker(host_or_device, EveryStepTracker, reset_peaks=reset_peaks)
        self._own.reset()
        current_readers().background.await_first()

    def read(self) -> dict[str, float]:
        stats = self._own.get_stats()
        self._own.reset()
        return stats | self._registered.read() if self._registered else stats


class _RegisteredTracker:
    """A user's own tracker may call a driver that hangs, so it is read on a thread."""

    def __init__(self, device: object) -> None:
        self._device = device
        self._tracker: devices.Tracker | None = None
        self._poller: Poller[dict[str, float]] = Poller(_PACE)

    def read(self) -> dict[str, float]:
        self._poller.ask(self._take, self)
        answer = self._poller.answer(last_resort=True)
        if not isinstance(answer, Failure):
            return answer
        if answer is not PENDING:
            warn_once(self, f"the tracker of {self._device} is left out ({answer.reason})")
        return {}

    def _take(self) -> dict[str, float]:
        if self._tracker is None:
            self._tracker = devices.tracker(self._device)
        stats = numbers_in(self._tracker.get_stats().items())
        self._tracker.reset()
        return stats
