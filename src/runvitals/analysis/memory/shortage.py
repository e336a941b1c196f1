"""What had taken the memory when a job ran out of it."""

from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.memory.copying import find_copying
from runvitals.analysis.memory.holder_wording import (
    Explanation,
    HolderEvidence,
    explain_copying,
    explain_growth,
)
from runvitals.analysis.memory.holders import Attribution, attribute, walks_of
from runvitals.analysis.memory.rank_copies import find_rank_copies
from runvitals.analysis.wording import describe
from runvitals.core.units import duration, size
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace

_NOTABLE_SHARE = 0.1  # of what the job held
_LAST_WALKS = 3
_OFF_THE_PACE = 3  # times, by which growth after the last walk may differ and be the same growth


class ShortageEvidence(HolderEvidence, kw_only=True):
    copies: int | None = None  # one for each rank


class Climb(NamedTuple):
    """What had grown before the job ran out of memory."""

    rise: float = 0
    what: str | None = None
    sentence: str | None = None
    lives: tuple[Life, ...] = ()

    @property
    def pid(self) -> int | None:
        return self.lives[0].process.pid if self.what == "process" else None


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
    """The rise since the series was last near its lowest. A process's series is in KiB."""
    if not (points := [point for point in trace.points if point.t <= until]):
        return Climb()
    top, lowest = points[-1], min(point.low for point in points)
    foot = next(p for p in reversed(points) if p.low <= lowest + max(0, top.high - lowest) / 20)
    subject, unit = (describe(lives), 1024) if lives else ("Shared memory", 1)
    span = f"from {size(foot.low * unit)} to {size(top.high * unit)}"
    sentence = f"{subject} had grown {span} in the last {duration(top.t - foot.t)}."
    return Climb((top.high - foot.low) * unit, what, sentence, lives)


def explain_shortage(case: Case, climb: Climb, t: float, seen: ShortageEvidence) -> Explanation:
    """Explain the climb up to the sample at `t`, and add its holder to `seen`."""
    sentences = [climb.sentence] if climb.sentence else []
    if climb.what == "copy_on_write":
        copying = find_copying(case.stream)
        details, advice = explain_copying(case, copying, seen) if copying else Explanation([])
        return Explanation(sentences + details, advice)
    # Of many that grow alike only a few are walked, and the largest need not be among them.
    lives = [*climb.lives, *case.lives] if climb.what == "process" else []
    found = next(filter(None, (_attribute(case, life, t) for life in lives)), None)
    # Ranks may load between two samples, and then only the survivors show it.
    copies = find_rank_copies(case, t) or find_rank_copies(case, t + case.interval_seconds * 1.5)
    if copies and (copies.were_read or not (found and found.is_named)):
        seen.copies = len(copies.lives)
        return Explanation([copies.sentence], copies.advice)
    seen.add(found)
    details, advice = explain_growth(case, found, climb.lives)
    return Explanation(sentences + details, advice)


def _attribute(case: Case, life: Life, t: float) -> Attribution | None:
    """What holds a process's growth by its last walks, if that growth went on until `t`."""
    walks, trace = walks_of(case, life)[-_LAST_WALKS:], life.traces.get("held_kib")
    if len(walks) < 2 or not trace or (life.exit_t or t) < t - case.interval_seconds:
        return None
    first, last = walks[0], walks[-1]
    if first.held_bytes is None or last.held_bytes is None or last.t <= first.t:
        return None
    rate = (last.held_bytes - first.held_bytes) / (last.t - first.t)
    at_the_end = next((point.high for point in reversed(trace.points) if point.start <= t), 0)
    since, expected = at_the_end * 1024 - last.held_bytes, rate * (t - last.t)
    is_recent = t - last.t <= last.t - first.t
    has_stopped = not is_recent and since < expected / _OFF_THE_PACE
    is_overtaken = since > max(expected * _OFF_THE_PACE, last.held_bytes / 2)
    return None if has_stopped or is_overtaken else attribute(case, [(life, rate)], first.t)
