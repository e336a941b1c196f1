"""Finds the deaths of a stream, and those among them that were OOM kills."""

from collections.abc import Iterator

from runvitals.analysis.case import LOADER_NAME, Case
from runvitals.analysis.events import Death, OutOfMemory
from runvitals.recording import format
from runvitals.recording.rollup import Life, OomKill

TOGETHER_SECONDS = 0.25  # deaths this close on one node are in no certain order
_DYING_SECONDS = 10  # the kernel counts a kill first, and a large process takes time to go


def find_deaths(case: Case) -> list[Death]:
    """The deaths in order, from `death` records, `exit` records and the stream's ending."""
    by_pid: dict[int, list[Life]] = {}
    for life in case.lives:
        by_pid.setdefault(life.process.pid, []).append(life)
    deaths = []
    for seen in case.history.deaths:
        record = seen.death
        life = _life_of(record, by_pid, case.interval_seconds)
        deaths.append(Death(case, record.t, life, record.cause, record.exit_code, seen.step))
    if "deaths" not in case.rollup.sources:  # then we know only by which sample each had gone
        gone = (life for life in case.lives if life.process.role != "main")
        deaths += [Death(case, life.exit_t, life) for life in gone if life.exit_t]
    end, main = case.rollup.end, next(iter(by_pid.get(case.stream.header.pid, [])), None)
    if end and main and end.how in ("exited", "signalled"):
        # The ending has the true status, but the death record's time is the more exact.
        place = next((n for n, death in enumerate(deaths) if death.life is main), len(deaths))
        t = deaths[place].t if place < len(deaths) else end.t
        ending = Death(case, t, main, end.cause, end.exit_code, case.rollup.step)
        deaths[place : place + 1] = [ending] if end.exit_code != 0 else []
    return sorted(deaths, key=lambda death: death.t)


def find_oom_kills(case: Case, deaths: list[Death]) -> Iterator[OutOfMemory]:
    """The kills that hit this job. The kernel's count is also of others in its cgroup or host."""
    for kill in case.history.kills:
        victim = _victim(deaths, kill, case.interval_seconds)
        may_be_ours = case.outcome.kind != "ok" and not kill.on_host
        if victim and (victim.signal or may_be_ours):
            t = victim.t - TOGETHER_SECONDS if victim.signal else min(victim.t, kill.after)
            is_fatal = case.outcome.kind != "ok" and not victim.was_survived
            yield OutOfMemory(case, t, kill, victim, could_be_fatal=is_fatal, is_notable=True)
        elif may_be_ours and case.outcome.kind == "failed" and case.end_t - kill.t < _DYING_SECONDS:
            yield OutOfMemory(case, kill.after, kill, None, could_be_fatal=True)


def _victim(deaths: list[Death], kill: OomKill, interval_seconds: float) -> Death | None:
    """The largest of the first to die. A parent may kill its other children as it goes."""
    since = [death for death in deaths if death.t >= kill.after - TOGETHER_SECONDS]
    killed = [d for d in since if d.signal == "SIGKILL" and d.t <= kill.t + _DYING_SECONDS]
    first = [death for death in killed if death.t <= killed[0].t + TOGETHER_SECONDS]
    unseen = [d for d in since if d.is_unexplained and d.t <= kill.t + interval_seconds * 2]
    return max(first + unseen, key=lambda death: death.life.last.get("rss_bytes", 0), default=None)


def _life_of(death: format.DeathRecord, by_pid: dict[int, list[Life]], interval: float) -> Life:
    for life in reversed(by_pid.get(death.pid, [])):
        if life.process.t - interval <= death.t <= (life.exit_t or death.t) + interval:
            return life
    # It came and went between two samples.
    parent = by_pid.get(death.parent_pid, [])[-1:]
    is_worker = death.name == LOADER_NAME or any(death.name == p.process.name for p in parent)
    role = "worker" if is_worker else "other"
    return Life(format.ProcessRecord(death.t, -1, death.pid, death.name, role, death.parent_pid))
