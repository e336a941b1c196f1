"""How each process of a job ended, from its `death` record, its `exit` record or the ending."""

from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.recording import format
from runvitals.recording.rollup import Life, OomKill

_DYING_SECONDS = 10  # the kernel counts a kill first, and a large process takes time to go
_TOGETHER_SECONDS = 0.25
_AFTERMATH_SECONDS = 60


class Death(NamedTuple):
    t: float
    life: Life
    cause: str | None  # the signal's name
    exit_code: int | None
    step: int | None

    @property
    def is_unexplained(self) -> bool:
        return self.cause is None and self.exit_code is None

    @property
    def role(self) -> str:
        return self.life.process.role


def list_deaths(case: Case) -> list[Death]:
    """In order, without those known to have exited with 0."""
    by_pid: dict[int, list[Life]] = {}
    for life in case.lives:
        by_pid.setdefault(life.process.pid, []).append(life)
    deaths = []
    for fate in case.history.fates:
        record = fate.death
        life = _life_of(record, by_pid, case.interval_seconds)
        deaths.append(Death(record.t, life, record.cause, record.exit_code, fate.step))
    if "deaths" not in case.rollup.sources:  # then we know only by which sample each had gone
        gone = (life for life in case.lives if life.exit_t and life.process.role != "main")
        deaths += [Death(life.exit_t or 0, life, None, None, None) for life in gone]
    end, main = case.rollup.end, next(iter(by_pid.get(case.stream.header.pid, [])), None)
    if end and main and end.how in ("exited", "signalled"):
        # Its own record has the time that can be compared with the others'.
        t = next((death.t for death in deaths if death.life is main), end.t)
        place = next((n for n, death in enumerate(deaths) if death.life is main), len(deaths))
        ending = Death(t, main, end.cause, end.exit_code, case.rollup.step)
        deaths[place : place + 1] = [ending] if end.exit_code != 0 else []
    return sorted(deaths, key=lambda death: death.t)


def oom_victims(deaths: list[Death], kill: OomKill, interval_seconds: float) -> list[Death]:
    """Those that a rise in the kernel's count stands for."""
    since = kill.after - _TOGETHER_SECONDS
    killed = [d for d in deaths if d.cause == "SIGKILL" and since <= d.t <= kill.t + _DYING_SECONDS]
    # A parent may kill the others as it goes, and the OOM killer takes the largest.
    unseen = [
        d for d in deaths if d.is_unexplained and since <= d.t <= kill.t + interval_seconds * 2
    ]
    if unseen and (not killed or _size(max(unseen, key=_size)) > _size(killed[0])):
        return [max(unseen, key=_size)]
    together = [death for death in killed if death.t <= killed[0].t + _TOGETHER_SECONDS]
    return [*sorted(together, key=_size, reverse=True), *killed[len(together) :]][: kill.count]


def siblings_of(case: Case, death: Death) -> list[Life]:
    """The others of its parent and role that lived when it died."""
    process = death.life.process
    return [
        life
        for life in case.lives
        if life is not death.life
        and (life.process.parent_pid, life.process.role) == (process.parent_pid, process.role)
        and life.process.t <= death.t + case.interval_seconds
        and (life.exit_t is None or life.exit_t >= death.t - _TOGETHER_SECONDS)
    ]


def is_one_of_a_sweep(case: Case, death: Death, deaths: list[Death]) -> bool:
    """Whether its siblings all went the same way at once, as when their parent stops them."""
    alike = {
        id(other.life)
        for other in deaths
        if (other.cause, other.exit_code) == (death.cause, death.exit_code)
        and abs(other.t - death.t) <= _TOGETHER_SECONDS
    }
    siblings = siblings_of(case, death)
    return bool(siblings) and all(id(life) in alike for life in siblings)


def what_followed(case: Case, death: Death) -> str | None:
    later = [
        life
        for life in case.lives
        if life is not death.life and life.exit_t and life.exit_t >= death.t
    ]
    is_long_before = death.role != "rank" and case.end_t - death.t > _AFTERMATH_SECONDS
    if not later or not case.has_failed or death.role == "main" or is_long_before:
        return None
    if len(later) == 1:
        return "The other exit followed from it."
    return f"The other {len(later)} exits followed from it."


def _size(death: Death) -> float:
    return death.life.last.get("rss_bytes", 0)


def _life_of(death: format.DeathRecord, by_pid: dict[int, list[Life]], interval: float) -> Life:
    for life in reversed(by_pid.get(death.pid, [])):
        if life.process.t - interval <= death.t <= (life.exit_t or death.t) + interval:
            return life
    # It came and went between two samples.
    parent = by_pid.get(death.parent_pid, [])[-1:]
    is_worker = death.name == "pt_data_worker" or any(death.name == p.process.name for p in parent)
    role = "worker" if is_worker else "other"
    return Life(format.ProcessRecord(death.t, -1, death.pid, death.name, role, death.parent_pid))
