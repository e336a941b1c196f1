"""What share of its time a trainer spent waiting for input, or in a phase."""

from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.recording.events import is_input_phase
from runvitals.recording.rollup import Life

HOW_MEASURED = {
    "loader": "as its loader measured",
    "phase": "as its phases show",
    "wchan": "going by where its main thread was blocked",
}

_LEAST_ENTRIES, _MOST_ENTRIES_PER_SAMPLE = 10, 80  # beyond that, a recording drops changes of phase
STARVED_SHARE, _STARVED_SECONDS = 0.35, 5


class TimeShare(NamedTuple):
    share: float
    of_seconds: float
    life: Life
    basis: str

    @property
    def seconds(self) -> float:
        return self.share * self.of_seconds

    @property
    def is_starved(self) -> bool:
        return self.share >= STARVED_SHARE and self.of_seconds >= _STARVED_SECONDS


def input_waits(case: Case) -> list[TimeShare]:
    """Each trainer's wait for input, by the job's own marks if it has any, which are exact."""
    trainers = [life for life in case.lives if life.process.role != "worker"]
    marked = [wait for life in trainers if (wait := _marked_wait(case, life))]
    return marked or [
        TimeShare(
            min(1, life.highest.get("input_wait_seconds", 0) / watched), watched, life, "wchan"
        )
        for life in case.lives
        if (watched := life.highest.get("watched_seconds"))
    ]


def starved_trainers(case: Case) -> list[TimeShare]:
    return [wait for wait in input_waits(case) if wait.is_starved]


def phase_shares(case: Case, life: Life) -> dict[str, TimeShare]:
    """The shares of the phases that it entered often, and whose changes were all recorded."""
    progress = case.history.progress.get(life.process.pid)
    shares = {}
    for name, time in progress.phases.items() if progress else []:
        seconds = time.last_t - time.first_t
        most = seconds / case.interval_seconds * _MOST_ENTRIES_PER_SAMPLE
        if _LEAST_ENTRIES <= time.entries <= most:
            shares[name] = TimeShare(min(1, time.seconds / seconds), seconds, life, "phase")
    return shares


def _marked_wait(case: Case, life: Life) -> TimeShare | None:
    if (progress := case.history.progress.get(life.process.pid)) is None:
        return None
    if (waited := progress.waited) and waited.of_seconds > 0:
        return TimeShare(
            min(1, waited.seconds / waited.of_seconds), waited.of_seconds, life, "loader"
        )
    phases = phase_shares(case, life).items()
    waits = (share for name, share in phases if is_input_phase(name))
    return max(waits, key=lambda wait: wait.share, default=None)
