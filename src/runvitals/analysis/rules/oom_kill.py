"""The kernel killed a process of the job for want of memory."""

from runvitals.analysis.aftermath import error_that_followed, what_followed
from runvitals.analysis.events import OutOfMemory
from runvitals.analysis.kill_limit import kill_limit
from runvitals.analysis.memory.shortage import Climb, ShortageEvidence, explain_shortage, what_grew
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope, Topic
from runvitals.analysis.settings import Setting, by_setting
from runvitals.analysis.wording import describe, elapsed, limit_name, moment
from runvitals.core.codes import LimitSource
from runvitals.core.units import counted, size

_REPLACED = Topic.DEATH | Topic.OUT_OF_MEMORY | Topic.LOW_MEMORY | Topic.SPIKE
RULE = Rule("oom_kill", Scope.NODE, explains=Topic.MEMORY_USE, replaces=_REPLACED, label="OOM kill")

_ADVICE = {
    "process": "If it kept growing, find what it keeps and let go of it. If that is its true size, "
    "ask for more memory{} or use smaller batches.",
    "shared_memory": "Remove or release shared memory that is done with, or ask for more memory{}.",
    "copy_on_write": "Use fewer workers. If they read a large list or dict of Python objects, keep "
    "it in NumPy or Arrow arrays instead.",
    None: "Make that allocation in pieces, or ask for more memory{}.",
}
_SUDDEN = Climb(sentence="The rest of the memory was taken at once, between two samples.")
_HIDDEN_LIMIT = "The host had room, so suspect a limit that is not visible here, such as a pod's."


class OomEvidence(ShortageEvidence):
    certain: bool
    rank: int | None
    limit: str | None
    limit_bytes: float | None
    last_used_bytes: float | None  # by all the node's ranks
    last_headroom_bytes: float | None
    last_rss_bytes: float | None
    oom_kills: int
    grew: str | None
    grew_pid: int | None


def find(case: Case) -> Drafts[OomEvidence]:
    """One finding is kept, so a fatal kill goes first."""
    kills = case.timeline.select(OutOfMemory, case)
    for event in sorted(kills, key=lambda event: not event.could_be_fatal):
        if event in case.timeline.incident_of:  # without a victim, only if nothing came before it
            yield _describe(case, event)


def _describe(case: Case, event: OutOfMemory) -> Draft[OomEvidence]:
    kill, victim = event.kill, event.victim
    used = kill.before.get("job.memory.used_bytes")
    used = used and used + case.held_by_other_ranks(kill.after)
    limit, room, source, origin = kill_limit(case, kill.before)
    is_hosts = source is LimitSource.HOST
    is_hosts |= bool(room) and room == kill.before.get("host.memory.available_bytes")
    is_sudden = room is not None and used is not None and room > used
    climb = _SUDDEN if is_sudden else what_grew(case, kill.after)
    last_phase = case.rollup.phase if event.could_be_fatal else None
    seen = OomEvidence(
        certain=bool(victim and victim.signal) and not kill.on_host,
        elapsed_seconds=(t := victim.t if victim else kill.t),
        step=victim.step if victim else None,
        phase=(victim.life.last_phase if victim else None) or last_phase,
        rank=victim.life.process.rank if victim else None,
        limit="host" if is_hosts else origin,
        limit_bytes=case.last("host.memory.total_bytes") if is_hosts else limit,
        last_used_bytes=used,
        last_headroom_bytes=room,
        last_rss_bytes=(rss := victim.life.last.get("rss_bytes") if victim else None),
        oom_kills=case.rollup.oom_kills,
        grew=climb.what,
        grew_pid=climb.pid,
    )
    explained = explain_shortage(case, climb, kill.after, seen)
    lives = [victim.life] if victim else []
    who = describe(lives) if victim else "A process too short-lived to be seen"
    where = limit_name(LimitSource.HOST) if is_hosts else f"{limit_name(source)} of {size(limit)}"
    summary = f"{who} was {'' if seen.certain else 'probably '}killed for running out of memory"
    readings = f"At the last sample before, the job held {size(used)}"
    readings += f" ({size(rss)} resident in that process)" if rss else ""
    readings += "." if room is None else f", with {size(room)} left."
    details = [
        f"The kernel counted {counted(kill.count, 'OOM kill')} "
        f"{'on the host' if kill.on_host else 'in its cgroup'} after {elapsed(case, t)}"
        f"{moment(seen.step, seen.phase)}.",
        None if used is None else readings,
        *explained.details,
        _HIDDEN_LIMIT if is_sudden and is_hosts else None,
        what_followed(victim) if case.timeline.cause is event else None,
        error_that_followed(victim),
    ]
    advice = explained.advice or _ADVICE[climb.what].format(by_setting(case, Setting.MEMORY))
    return Draft(case, True, f"{summary}, at {where}", details, advice, seen, lives, event)
