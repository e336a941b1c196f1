"""The job's CPU quota held it back."""

from runvitals.analysis.crowding import PERIODS_PER_SECOND
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.settings import Setting, by_setting
from runvitals.core.units import counted, duration, percent

RULE = Rule("cpu_throttled", Scope.NODE, explains=Topic.INPUT_WAIT | Topic.SLOWED_BY_CPU)

_LEAST_SHARE, _LEAST_PERIODS = 0.25, 50
_OWN_SHARE = 0.25  # of the quota; under that, others in the group used it up


class QuotaEvidence(Evidence):
    throttled_ratio: float
    throttled_seconds: float | None
    limit_cores: float
    used_cores: float


def find(case: Case) -> Drafts[QuotaEvidence]:
    periods = case.rise("cgroup.cpu.periods")
    throttled = case.rise("cgroup.cpu.throttled_periods")
    quota, used = case.last("cgroup.cpu.limit_cores"), case.rise("job.cpu.used_seconds")
    seconds = case.rollup.t - (case.rollup.first_t or 0)
    if not (periods and throttled and quota and used and seconds > 0):
        return
    # The kernel does not count the periods in which the cgroup was idle.
    share = min(1, throttled / max(periods, seconds * PERIODS_PER_SECOND))
    if share < _LEAST_SHARE or throttled < _LEAST_PERIODS:
        return
    cores, host = used / seconds, case.last("host.cpu.total_cores")
    held_back = case.rise("cgroup.cpu.throttled_seconds")
    allowed = counted(quota, "core")
    advice = f"Ask for more than {allowed}{by_setting(case, Setting.CORES)}, or use fewer workers."
    if host and host > quota * 2:
        advice += f" Libraries see {host:.0f} CPUs: set OMP_NUM_THREADS={max(1, int(quota))}."
    summary = f"A quota of {allowed} held the job back in {percent(share)} of periods"
    waited = f", and its group waited {duration(held_back)} in all" if held_back else ""
    details = [f"It used {counted(cores, 'core')} on average{waited}."]
    seen = QuotaEvidence(share, held_back, quota, cores)
    yield Draft(case, cores >= quota * _OWN_SHARE, summary, details, advice, seen)
