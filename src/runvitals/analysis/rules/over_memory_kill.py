"""Slurm's OverMemoryKill ended the job. It polls a sum of its own, so the kernel counts no kill."""

from runvitals.analysis.events import Stop
from runvitals.analysis.memory.shortage import ShortageEvidence, explain_shortage, what_grew
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope, Topic
from runvitals.analysis.wording import elapsed, moment
from runvitals.core.units import size

RULE = Rule(
    "oom_kill",
    Scope.ATTEMPT,
    explains=Topic.MEMORY_USE,
    replaces=Topic.OUT_OF_MEMORY | Topic.LOW_MEMORY | Topic.SPIKE,
    label="OOM kill",
)

_OVERCOUNT = 1.25  # libraries alone make a sum of RSS a little too high
_MORE_MEMORY = "If it kept growing, find what it keeps. Otherwise ask for more memory."
_OF_SHARING = (
    "Use fewer workers, or ask for as much as Slurm counts. The cluster's administrators can make "
    "it count shared pages once, with JobAcctGatherParams=UsePss."
)


class OverMemoryEvidence(ShortageEvidence):
    slurm_line: str
    limit_bytes: float | None
    counted_bytes: float | None  # by Slurm
    last_used_bytes: float | None
    summed_rss_bytes: float | None = None  # given only where that overcounts
    grew: str | None = None
    grew_pid: int | None = None
    certain: bool = True
    by: str = "slurm"


def find(case: Case) -> Drafts[OverMemoryEvidence]:
    """Slurm does not say on which node, so it is taken to be the one that held most."""
    stops = case.timeline.select(Stop)
    notices = (each.notice for each in stops if each.is_for_memory)
    if (notice := next(notices, None)) is None:
        return
    case = max(case.timeline.cases, key=lambda each: _used_on_its_node(each) or 0)
    stop = cause if isinstance(cause := case.timeline.cause, Stop) else stops[0]
    t = min(stop.time - case.start_time, case.rollup.t)
    limit = notice.limit_bytes or case.limit_bytes
    used, climb = _used_on_its_node(case), what_grew(case, t)
    seen = OverMemoryEvidence(notice.line, limit, notice.counted_bytes, used, elapsed_seconds=t)
    seen.step, seen.phase = case.rollup.step, case.rollup.phase
    seen.grew, seen.grew_pid = climb.what, climb.pid
    explained = explain_shortage(case, climb, t, seen)
    count = f"counted {size(seen.counted_bytes)}" if seen.counted_bytes else "acted"
    details = [
        f"OverMemoryKill {count} after {elapsed(case, t)}"
        f"{moment(seen.step, seen.phase)}, and wrote:",
        f"  {notice.line}",
    ]
    advice, sizes = explained.advice or _MORE_MEMORY, _last_rss_on_its_node(case, t)
    if used and limit and used * _OVERCOUNT < min(limit, sum(sizes)) and sum(sizes) > limit / 2:
        seen.summed_rss_bytes, advice = sum(sizes), _OF_SHARING
        details.append(
            f"The job held only {size(used)} at the last sample. The RSS of its "
            f"{len(sizes)} processes added up to {size(sum(sizes))}, since "
            "that sum counts the pages that forked workers share once for each."
        )
    elif used:
        details += [f"At the last sample before, the job held {size(used)}.", *explained.details]
    summary = "Slurm killed the job for exceeding its memory" + f" of {size(limit)}" * bool(limit)
    yield Draft(case, True, summary, details, advice, seen, climb.lives, stop)


def _used_on_its_node(case: Case) -> float | None:
    used = (each.last("job.memory.used_bytes") for each in case.on_node)
    return sum(filter(None, used)) or None


def _last_rss_on_its_node(case: Case, t: float) -> list[float]:
    lives = (life for each in case.on_node for life in each.lives)
    living = (each for each in lives if (each.exit_t or t) >= t - case.interval_seconds)
    return [rss for life in living if (rss := life.last.get("rss_bytes"))]
