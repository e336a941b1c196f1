"""Words and figures that the rules about growth, and about deaths from it, have in common."""

import math
from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.memory.holder_wording import HolderEvidence
from runvitals.analysis.memory.holders import Attribution
from runvitals.analysis.trend import Trend
from runvitals.analysis.wording import describe
from runvitals.core.units import duration, percent, size
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace

_DAY = 86400
_RUNS_AHEAD, _LATE_RUNS_AHEAD = 50, 1  # growth that began late may be one stage of the job
_NOTABLE_SHARE = 0.1  # of what the job held
_NOTABLE_REST = 0.25  # of the growth; less may be an error in the estimate of a holder's size


class _BoundEvidence(HolderEvidence, kw_only=True):
    final_bytes: float | None = None


class GrowthEvidence(_BoundEvidence):
    bytes_per_second: float
    bytes_per_step: float | None
    seconds_left: float | None


class Climb(NamedTuple):
    """What had grown before the job ran out of memory."""

    rise: float = 0
    what: str | None = None
    sentence: str | None = None
    lives: tuple[Life, ...] = ()

    @property
    def pid(self) -> int | None:
        return self.lives[0].process.pid if self.what == "process" else None


class Growth:
    """A trend, set against the job's steps and the room that is left for it."""

    def __init__(self, case: Case, trend: Trend, room: float | None) -> None:
        self.trend, self.per_step = trend, _per_step(case, trend)
        self.seconds_left = None if room is None else max(0, room) / trend.per_second
        self.runway = math.inf if self.seconds_left is None else self.seconds_left
        # Growth that leaves far more time than such a run takes is only noted.
        ahead = trend.end * (_LATE_RUNS_AHEAD if trend.is_late else _RUNS_AHEAD)
        patience = min(max(ahead, 2 * _DAY), 30 * _DAY)
        self.is_urgent = not trend.is_late if room is None else self.runway < patience
        self.final_bytes: float | None = None  # where a bound will stop it, if that fits
        self._to_come: float | None = None
        self._unbounded_share = 0.0

    def pace(self) -> str:
        """Such as "40.0 MiB/s (2.0 MiB a step)"."""
        rate = self.trend.per_second
        text = f"{size(rate)}/s" if rate >= 2**16 else f"{size(rate * 3600)} an hour"
        return text + (f" ({size(self.per_step)} a step)" if self.per_step else "")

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

    def heed(self, found: Attribution | None) -> None:
        """A holder with a bound ends the growth, if there is room for it."""
        if not found or (to_come := found.seconds_to_come) is None:
            return
        seconds = to_come - (self.trend.end - found.walk.t)
        if seconds > -self.trend.seconds / 4:  # or the growth has outlasted the bound
            self._to_come = max(0, seconds) * self.trend.per_second
            if seconds < self.runway:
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


def what_grew(case: Case, until: float) -> Climb:
    """What had grown most by then, if that is a notable part of what the job held."""
    climbs = [_climb(case.trace("shared"), until, "shared_memory")]
    for life in case.lives:
        if life.exit_t is None or life.exit_t >= until - case.interval_seconds:
            climbs.append(_climb(life.traces.get("held_kib") or Trace(), until, "process", life))
    least = case.value_at("own", until) * _NOTABLE_SHARE
    if (copied := case.value_at("job.memory.copied_bytes", until)) > least:
        sentence = f"Forked workers had copied {size(copied)} that they began by sharing."
        # It counts twice, since the other climbs include the job's start-up and this one does not.
        climbs.append(Climb(copied * 2, "copy_on_write", sentence, tuple(case.workers)))
    largest = max(climbs, key=lambda climb: climb.rise)
    return largest if largest.rise > least else Climb()


def _climb(trace: Trace, until: float, what: str, *lives: Life) -> Climb:
    """From where the series last stood near its lowest. That of a process is in KiB."""
    if not (points := [point for point in trace.points if point.t <= until]):
        return Climb()
    top, lowest = points[-1], min(point.low for point in points)
    foot = next(p for p in reversed(points) if p.low <= lowest + max(0, top.high - lowest) / 20)
    subject, unit = (describe(lives), 1024) if lives else ("Shared memory", 1)
    span = f"from {size(foot.low * unit)} to {size(top.high * unit)}"
    sentence = f"{subject} had grown {span} in the last {duration(top.t - foot.t)}."
    return Climb((top.high - foot.low) * unit, what, sentence, lives)
