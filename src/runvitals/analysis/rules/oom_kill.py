"""The kernel killed a process of the job for want of memory."""

from collections.abc import Iterator

from runvitals.analysis.case import Case, Finding
from runvitals.analysis.deaths import Death, list_deaths, oom_victims, what_followed
from runvitals.analysis.growth import what_grew
from runvitals.analysis.wording import describe, moment
from runvitals.core.units import counted, duration, size
from runvitals.recording.rollup import OomKill

_AFTERMATH_SECONDS = 10  # within which a failure is put down to a kill whose victim was not seen

_ADVICE = {
    "process": "If it kept growing, find what it keeps and let go of it. If that is its true size, "
    "ask for more memory or use smaller batches.",
    "shared_memory": "Remove or release shared memory that is done with, or ask for more memory.",
    "copy_on_write": "Keep the dataset in NumPy or Arrow arrays rather than Python objects, or use "
    "fewer workers.",
    None: "Make that allocation in pieces, or ask for more memory.",
}


def find(case: Case) -> Iterator[Finding]:
    deaths = list_deaths(case)
    kills = [
        (kill, oom_victims(deaths, kill, case.interval_seconds)) for kill in case.history.kills
    ]
    seen = [(kill, victims) for kill, victims in kills if victims and _is_ours(case, kill, victims)]
    fatal = [pair for pair in seen if case.end_t - pair[0].t <= _AFTERMATH_SECONDS]
    if seen:
        kill, victims = (fatal or seen)[0]
        yield _describe(case, kill, victims[0])
    elif kills and case.outcome.kind == "failed" and case.is_first_to_end:
        # Other jobs may share the cgroup, so the count alone proves nothing.
        kill = kills[-1][0]
        if not kill.on_host and case.end_t - kill.t <= _AFTERMATH_SECONDS:
            yield _describe(case, kill, None)


def _is_ours(case: Case, kill: OomKill, victims: list[Death]) -> bool:
    """A process whose status was not seen may simply have finished."""
    return not victims[0].is_unexplained or (case.outcome.kind != "ok" and not kill.on_host)


def _describe(case: Case, kill: OomKill, victim: Death | None) -> Finding:
    used, limit, room, available = (
        kill.before.get(name)
        for name in (
            "job.memory.used_bytes",
            "job.memory.limit_bytes",
            "job.memory.headroom_bytes",
            "host.memory.available_bytes",
        )
    )
    limit = limit or case.last("job.memory.limit_bytes")
    is_hosts = case.limit_name == "the host's RAM" or bool(room and room == available)
    where = "the host's RAM" if is_hosts else f"{case.limit_name} of {size(limit)}"
    step, phase = (victim.step, victim.life.last_phase) if victim else (None, None)
    phase = phase or (case.stream.phase if case.end_t - kill.t <= _AFTERMATH_SECONDS else None)
    is_sure = victim is not None and not victim.is_unexplained and not kill.on_host
    who = describe([victim.life]) if victim else "A process too short-lived to be seen"
    rss = victim.life.last.get("rss_bytes") if victim else None
    grew, _, grown = what_grew(case, kill.after)
    readings = None
    if used is not None:
        readings = f"At the last sample before, the job held {size(used)}"
        readings += f" ({size(rss)} resident in that process)" * bool(rss)
        readings += f", with {size(room)} left." if room is not None else "."
    is_sudden = room is not None and used is not None and room > used
    hidden = "The host had room, so suspect a limit that is not visible here, such as a pod's."
    t = victim.t if victim else kill.t
    return case.finding(
        "oom_kill",
        True,
        f"{who} was {'' if is_sure else 'probably '}killed for running out of memory, at {where}",
        [
            f"The kernel counted {counted(kill.count, 'OOM kill')} "
            f"{'on the host' if kill.on_host else 'in its cgroup'} after {duration(t)}"
            f"{moment(step, phase)}.",
            readings,
            "What took the rest came at once, between two samples." if is_sudden else grew,
            hidden if is_sudden and is_hosts else None,
            what_followed(case, victim) if victim else None,
        ],
        _ADVICE.get(None if is_sudden else str(grown.get("grew")), _ADVICE[None]),
        [victim.life.process.pid] if victim else [],
        certain=is_sure,
        elapsed_seconds=t,
        step=step,
        phase=phase,
        rank=victim.life.process.rank if victim else None,
        limit="host" if is_hosts else case.rollup.sources.get("job.memory.limit"),
        limit_bytes=case.last("host.memory.total_bytes") if is_hosts else limit,
        last_used_bytes=used,
        last_headroom_bytes=room,
        last_rss_bytes=rss,
        oom_kills=case.rollup.oom_kills,
        **({} if is_sudden else grown),
    )
