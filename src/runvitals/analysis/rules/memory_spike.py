"""For a moment the job held far more than it usually does."""

import statistics

from runvitals.analysis.memory.rank_copies import find_rank_copies
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.wording import describe, elapsed, moment
from runvitals.core.units import percent, size
from runvitals.recording.rollup import Peak

RULE = Rule("memory_spike", Scope.STREAM, Topic.SPIKE, replaces=Topic.LOW_MEMORY)

_USUAL = 0.8  # the share of samples at or under the usual level
_NOTED_TIMES, _NOTED_BYTES = 2, 128 << 20
_PROBLEM_TIMES, _PROBLEM_BYTES = 4, 256 << 20
_NEAR_LIMIT, _THREATENING = 0.85, 0.5  # shares of the limit
_FREED_SHARE = 0.35  # of what a rank held at the start
_STEADY_POINTS = 3
_MOMENT_SECONDS = 10
_ADVICE = (
    "The limit has to fit this peak, not the usual level. To lower it, save, load or convert in "
    "pieces."
)


class SpikeEvidence(Evidence):
    peak_bytes: float
    usual_bytes: float
    copies: int | None = None


def find(case: Case) -> Drafts[SpikeEvidence]:
    if loading := _of_ranks_that_load(case):
        yield loading
        return
    peak, usual = case.rollup.peak, case.history.memory_levels.quantile(_USUAL)
    if not peak or not usual or not _follows_a_steady_time(case, peak):
        return
    held, limit = peak.held_bytes, case.limit_bytes
    extra = min(peak.bytes - usual, held)
    of_limit = (held + case.held_by_other_ranks(peak.t)) / limit if limit else 0
    is_near_limit = bool(limit and of_limit >= _NEAR_LIMIT and extra >= limit / 4)
    is_large = peak.bytes >= usual * _PROBLEM_TIMES and extra >= _PROBLEM_BYTES
    if not is_near_limit and (peak.bytes < usual * _NOTED_TIMES or extra < _NOTED_BYTES):
        return
    points = case.trace("job.memory.used_bytes").points
    near = (point for point in points if abs(point.t - peak.t) < case.end_t / 4)
    high = [point.t for point in near if point.low >= usual + extra / 2]
    if high and high[-1] - high[0] > _MOMENT_SECONDS:  # then it is a level, or growth
        return
    risen = (life for life in case.lives if life.process.pid == peak.pid)
    spikers = [life for life in risen if life.highest.get("peak_rss_bytes", 0) >= extra / 2]
    seen = SpikeEvidence(peak.bytes, usual)
    share = f"; that is {percent(peak.bytes / limit)} of its limit" if limit else ""
    details = [f"The job peaked at {size(peak.bytes)}, against a usual {size(usual)}{share}."]
    who = "A short-lived child"  # that no sample saw, so its time is unknown
    if spikers or peak.basis != "high_water_mark":
        who = describe(spikers[-1:]) if spikers else "The job"
        seen.elapsed_seconds, seen.step, seen.phase = peak.t, peak.step, peak.phase
        when = f"after {elapsed(case, peak.t)}{moment(peak.step, peak.phase)}"
        if peak.basis == "high_water_mark":  # the time and the step are those of the next sample
            by_step = f" and step {peak.step}" * (peak.step is not None)
            when = f"between two samples, by {elapsed(case, peak.t)}{by_step}"
            when += moment(None, peak.phase)
        details.append(f"It came {when}.")
    is_problem = is_near_limit or (is_large and of_limit >= _THREATENING)
    summary = f"{who} took {size(extra)} more for a moment"
    yield Draft(case, is_problem, summary, details, _ADVICE, seen, spikers)


def _of_ranks_that_load(case: Case) -> Draft[SpikeEvidence] | None:
    """Ranks that each hold a copy at the start, and then let most of it go."""
    points = case.trace("job.memory.used_bytes").points
    if not points or not (peak := case.rollup.peak):
        return None
    top = max(points, key=lambda point: point.high)
    if top.high < peak.bytes * _NEAR_LIMIT or not (copies := find_rank_copies(case, top.start)):
        return None
    count, freed = len(copies.lives), copies.bytes_each - copies.kept_each
    if freed < copies.bytes_each * _FREED_SHARE or freed * count < _NOTED_BYTES:
        return None
    own = list(filter(case.has, copies.lives))
    if not own or own[0] is not copies.lives[0]:  # where each rank has a `run`, the first tells
        return None
    others = case.held_by_other_ranks(top.start)
    total, limit = top.high + others, case.limit_bytes
    seen = SpikeEvidence(total, total - freed * count, count, elapsed_seconds=top.start)
    share = f", which is {percent(total / limit)} of its limit" if limit else ""
    details = [
        copies.sentence,
        f"The job peaked at {size(total)}{share}. Later they held {size(copies.kept_each)} each.",
    ]
    is_problem = bool(limit and peak.held_bytes + others >= limit * _NEAR_LIMIT)
    summary = f"The peak came at the start, from a copy in each of {count} ranks"
    return Draft(case, is_problem, summary, details, copies.advice, seen, own)


def _follows_a_steady_time(case: Case, peak: Peak) -> bool:
    """Whether memory had levelled off first. A peak on the way up is only part of starting."""
    if not (points := case.trace("own").points):
        return False
    level = statistics.median(point.low for point in points)
    steady = [p for p in points if p.t < peak.t and abs(p.low - level) <= level / 4]
    return len(steady) >= _STEADY_POINTS
