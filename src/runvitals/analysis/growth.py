"""What the rules about growth share: its pace, and how soon it will use up the room left."""

import math

from runvitals.analysis.case import Case
from runvitals.analysis.memory.holder_wording import HolderEvidence
from runvitals.analysis.memory.holders import Attribution
from runvitals.analysis.trend import Trend
from runvitals.core.units import decimal, duration, percent, size

_DAY = 86400
# Growth is urgent if it meets the limit within so many times the run's length. What began late may
# be only one stage of the job.
_RUNS_AHEAD, _LATE_RUNS_AHEAD = 50, 1
_NOTABLE_REST = 0.25  # of the growth; less may be an error in the estimate of a holder's size


class _BoundEvidence(HolderEvidence, kw_only=True):
    """A class of its own, so that the fields of `GrowthEvidence` can be positional."""

    final_bytes: float | None = None


class GrowthEvidence(_BoundEvidence):
    bytes_per_second: float
    bytes_per_step: float | None
    seconds_left: float | None


class Growth:
    """A trend, set against the job's steps and the room that is left for it."""

    def __init__(self, case: Case, trend: Trend, room: float | None) -> None:
        self.trend, self.per_step = trend, _per_step(case, trend)
        self.seconds_left = None if room is None else max(0, room) / trend.per_second
        self.seconds_to_limit = math.inf if self.seconds_left is None else self.seconds_left
        # Growth that leaves far more time than such a run takes is only noted.
        ahead = trend.end * (_LATE_RUNS_AHEAD if trend.is_late else _RUNS_AHEAD)
        horizon = min(max(ahead, 2 * _DAY), 30 * _DAY)
        self.is_urgent = not trend.is_late if room is None else self.seconds_to_limit < horizon
        self.final_bytes: float | None = None  # where a bound will stop it, if that fits
        self._to_come: float | None = None
        self._unbounded_share = 0.0

    def pace(self) -> str:
        """Such as "40.0 MiB/s (2.0 MiB a step)"."""
        rate = self.trend.per_second
        text = f"{size(rate)}/s" if rate >= 2**16 else f"{size(rate * 3600)} an hour"
        return text + (f" ({size(self.per_step)} a step)" if self.per_step else "")

    def pace_of_count(self) -> str:
        """Such as "4 a second (1 a step)", for files or threads."""
        rate = self.trend.per_second
        text = f"{decimal(rate)} a second" if rate >= 0.1 else f"{decimal(rate * 3600)} an hour"
        return text + (f" ({decimal(self.per_step)} a step)" if self.per_step else "")

    def history(self) -> str:
        rise, seconds = size(self.trend.rise), duration(self.trend.seconds)
        return f"It rose by {rise} in the last {seconds}, without levelling off."

    def outlook(self, ending: str) -> str | None:
        if self.final_bytes is not None:
            soon = duration((self._to_come or 0) / self.trend.per_second)
            end = f"will stop in about {soon}, at about {size(self.final_bytes)} in all"
            if self._unbounded_share < _NOTABLE_REST:
                return f"It is bounded, so it is no leak: it {end}."
            rest = percent(self._unbounded_share)
            return f"That is bounded, and {end}. The other {rest} of the growth may not stop."
        if (left := self.seconds_left) is None or left < 1:  # it has been reached
            return None
        text = f"At that rate {ending} in {duration(left)}"
        bound = f", before its bound, which would take {size(self._to_come)} more"
        return text + bound * (self._to_come is not None) + "."

    def allow_for_bound(self, found: Attribution | None) -> None:
        """Correct the outlook where a holder's bound, such as a `maxlen`, will end the growth."""
        if not found or (to_come := found.seconds_to_come) is None:
            return
        seconds = to_come - (self.trend.end - found.walk.t)
        if seconds > -self.trend.seconds / 4:  # or the growth has outlasted the bound
            self._to_come = max(0, seconds) * self.trend.per_second
            if seconds < self.seconds_to_limit:
                self.final_bytes = self.trend.level + self.trend.swing + self._to_come
                self.is_urgent, self.seconds_left = False, None
                self._unbounded_share = found.unexplained_share


def _per_step(case: Case, trend: Trend) -> float | None:
    steps = [point for point in case.trace("step").points if trend.start <= point.t <= trend.end]
    if len(steps) < 2 or steps[-1].t - steps[0].t < trend.seconds / 2:
        return None
    counts = [point.low for point in steps]
    if counts != sorted(counts) or counts[0] == counts[-1]:  # they start anew in each epoch
        return None
    return trend.per_second * (steps[-1].t - steps[0].t) / (counts[-1] - counts[0])
