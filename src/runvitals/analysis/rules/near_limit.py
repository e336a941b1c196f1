"""The job came close to its memory limit."""

from runvitals.analysis.memory.rank_copies import find_rank_copies
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.settings import Setting, by_setting
from runvitals.analysis.wording import describe_limit
from runvitals.core.codes import LimitSource
from runvitals.core.units import size

RULE = Rule("near_limit", Scope.NODE, Topic.LOW_MEMORY)

_NOTED, _PROBLEM = 0.1, 0.05  # the share of the limit that was left
_KILLED = "A larger batch or one more worker may get it killed."
_SLOWED = "Above that the kernel does not kill a job, but slows it down, often to a crawl."


class HeadroomEvidence(Evidence):
    limit_bytes: float
    least_headroom_bytes: float
    used_ratio: float
    copies: int | None = None


def find(case: Case) -> Drafts[HeadroomEvidence]:
    limit, peak = case.limit_bytes, case.rollup.peak
    rooms = case.trace("job.memory.headroom_bytes").points
    if not limit or not rooms:
        return
    least, t = min((point.low, point.t) for point in rooms)
    held = peak.held_bytes if peak else 0
    if peak and limit - held < least:  # it came between two samples
        least, t = max(0, limit - held), peak.t
    # The kernel's caches and, on a bare host, other jobs take room too.
    ours = held = held + case.held_by_other_ranks(t)
    if case.span("cgroup.memory.limit_bytes"):
        spans = (case.span(f"cgroup.memory.{kind}_bytes") for kind in ("anonymous", "shared"))
        ours = max(ours, sum(span.max for span in spans if span))
    if least > limit * _NOTED or ours < limit / 2:
        return
    how_near = f"came within {size(least)} of" if least else "reached"
    summary = f"The job {how_near} {describe_limit(case)} of {size(limit)}"
    details = [f"Its own processes held {size(held)} that cannot be dropped." if held else None]
    seen = HeadroomEvidence(limit, least, 1 - least / limit, elapsed_seconds=t)
    is_soft = case.stream.limit_source("job.memory.limit") is LimitSource.MEMORY_HIGH
    advice = _SLOWED if is_soft else _KILLED
    advice += f" Ask for more memory{by_setting(case, Setting.MEMORY)}, or use less."
    if copies := find_rank_copies(case, t):
        seen.copies, advice = len(copies.lives), copies.advice
        details.append(copies.sentence)
    yield Draft(case, least <= limit * _PROBLEM, summary, details, advice, seen)
