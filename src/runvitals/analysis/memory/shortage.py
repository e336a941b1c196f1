"""What had taken the memory when a job ran out of it."""

from runvitals.analysis.case import Case
from runvitals.analysis.growth import Climb
from runvitals.analysis.memory.copying import find_copying
from runvitals.analysis.memory.holder_wording import HolderEvidence, Told, tell, tell_copied
from runvitals.analysis.memory.holders import Attribution, attribute, walks_of
from runvitals.analysis.memory.rank_copies import find_rank_copies
from runvitals.recording.rollup import Life

_LAST_WALKS = 3
_OFF_THE_PACE = 3  # times, by which growth after the last walk may differ and be the same growth


class ShortageEvidence(HolderEvidence, kw_only=True):
    copies: int | None = None  # one for each rank


def explain(case: Case, climb: Climb, t: float, seen: ShortageEvidence) -> Told:
    """The climb up to the sample at `t`, with its holder, which is added to `seen`."""
    sentences = [climb.sentence] if climb.sentence else []
    if climb.what == "copy_on_write":
        copying = find_copying(case.stream)
        details, advice = tell_copied(case, copying, seen) if copying else Told([])
        return Told(sentences + details, advice)
    # Of many that grow alike only a few are walked, and the largest need not be among them.
    lives = [*climb.lives, *case.lives] if climb.what == "process" else []
    found = next(filter(None, (_attribute(case, life, t) for life in lives)), None)
    # Ranks may load between two samples, and then only the survivors show it.
    copies = find_rank_copies(case, t) or find_rank_copies(case, t + case.interval_seconds * 1.5)
    if copies and (copies.were_read or not (found and found.is_named)):
        seen.copies = len(copies.lives)
        return Told([copies.sentence], copies.advice)
    seen.add(found)
    details, advice = tell(case, found, climb.lives)
    return Told(sentences + details, advice)


def _attribute(case: Case, life: Life, t: float) -> Attribution | None:
    """By its last walks, if the growth that they saw went on until `t`."""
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
