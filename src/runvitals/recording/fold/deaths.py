"""Folds deaths, the job's ending, and rises in the kernel's count of OOM kills."""

from runvitals.core.snapshot import Metrics
from runvitals.recording.format import DeathRecord, End, Header, Record
from runvitals.recording.rollup import DeathAtStep, OomKill, Rollup

_DEATHS_KEPT, _KILLS_KEPT = 200, 8
_NEAR_SECONDS = 5
_BEFORE_A_KILL = (
    "job.memory.used_bytes",
    "job.memory.limit_bytes",
    "job.memory.headroom_bytes",
    "host.memory.available_bytes",
    "cgroup.memory.shared_bytes",
)


def add_event(rollup: Rollup, event: Record) -> None:
    if isinstance(event, End):
        rollup.end = event
    elif isinstance(event, DeathRecord):
        deaths, kills = rollup.history.deaths, rollup.history.kills
        deaths.append(DeathAtStep(event, rollup.step))
        if len(deaths) > 2 * _DEATHS_KEPT:  # of the older ones, only those near an OOM kill stay
            older = deaths[:-_DEATHS_KEPT]
            near = [d for d in older if any(abs(d.death.t - k.t) < _NEAR_SECONDS for k in kills)]
            deaths[:-_DEATHS_KEPT] = near[: _DEATHS_KEPT // 2]


def count_oom_kills(rollup: Rollup, header: Header, t: float, metrics: Metrics) -> None:
    """By the count of the job's cgroup, or the host's where there is none."""
    kills, host, own = rollup.history.kills, "host.paging.oom_kills", "cgroup.memory.oom_kills"
    name = own if own in metrics else host
    count = 0.0
    if name in metrics and name in rollup.spans:
        count = metrics[name] - rollup.spans[name].last
    elif not rollup.samples and host in metrics and header.host_oom_kills is not None:
        count = min(metrics[name], metrics[host] - header.host_oom_kills)
    if count > 0:
        before = {key: rollup.spans[key].last for key in _BEFORE_A_KILL if key in rollup.spans}
        kills.append(OomKill(rollup.t, t, int(count), name == host, before))
        rollup.oom_kills, rollup.last_oom_kill = rollup.oom_kills + int(count), t
        if len(kills) > _KILLS_KEPT:
            del kills[_KILLS_KEPT // 2]  # the first and the last tell most
    # At the limit a recorder may stall within a sample, and read the count long after that
    # sample's time. How late the next sample comes shows by how much.
    if kills and kills[-1].t == rollup.t and t != rollup.t:
        kills[-1].t = max(rollup.t, t - header.interval_seconds)
