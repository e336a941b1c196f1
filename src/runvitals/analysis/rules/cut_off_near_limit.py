"""The job was about to run out of memory when its record was cut off."""

from runvitals.analysis.events import Stop
from runvitals.analysis.kill_limit import kill_limit
from runvitals.analysis.memory.shortage import ShortageEvidence, explain_shortage, what_grew
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope, Topic
from runvitals.analysis.settings import Setting, by_setting, setting
from runvitals.analysis.wording import limit_name, moment
from runvitals.core.units import percent, size

RULE = Rule(
    "near_limit",
    Scope.NODE,
    Topic.OUT_OF_MEMORY,
    explains=Topic.MEMORY_USE | Topic.SILENCE,
    replaces=Topic.LOW_MEMORY,
)

_NEAR = 0.15  # the share of the limit that was left
_SAMPLES_AHEAD = 2  # growth that would have used up the room by then explains a cut
_EXIT_REASONS = "OOMKilled in `kubectl describe pod`, or OUT_OF_MEMORY in `sacct`"
_ADVICE = "If so, stop the growth or ask for more memory{}."


class CutOffEvidence(ShortageEvidence):
    limit_bytes: float
    last_headroom_bytes: float
    used_ratio: float
    grew: str | None
    grew_pid: int | None
    certain: bool = False


def find(case: Case) -> Drafts[CutOffEvidence]:
    last_sample = {name: span.last for name, span in case.rollup.spans.items()}
    limit, room, source, _ = kill_limit(case, last_sample)
    if case.outcome.kind != "cut_off" or not limit or room is None:
        return
    if any(stop.signal or stop.is_by_scheduler for stop in case.timeline.select(Stop)):
        return
    last = case.trace("own").points[-2:]
    rise = last[1].low - last[0].low if len(last) == 2 else 0
    if room > max(limit * _NEAR, min(limit / 2, rise * _SAMPLES_AHEAD)):
        return
    t, used, climb = case.rollup.t, 1 - room / limit, what_grew(case, case.rollup.t)
    where = f"{percent(used)} of {limit_name(source)} of {size(limit)}"
    summary = f"The job probably ran out of memory: its record stops at {where}"
    seen = CutOffEvidence(limit, room, used, climb.what, climb.pid, elapsed_seconds=t)
    explained = explain_shortage(case, climb, t, seen)
    details = [
        f"The last sample had {size(room)} left{moment(case.rollup.step, case.rollup.phase)}.",
        *explained.details,
        "That is not certain: whatever ended the job ended its recorder too.",
    ]
    advice = f"Look for {setting(case, Setting.EXIT_REASON) or _EXIT_REASONS}. "
    advice += explained.advice or _ADVICE.format(by_setting(case, Setting.MEMORY))
    yield Draft(case, True, summary, details, advice, seen, climb.lives)
