"""What each process is to its job: main, rank, worker or other."""

from operator import attrgetter
from typing import NamedTuple

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.changes import Changes
from runvitals.sampling.sources import Sources
from runvitals.sources import launcher
from runvitals.sources.processes import Reading

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "fish", "csh", "tcsh"}
_TORCH = "torch.distributed"
_image = attrgetter("image", "forked", "name")


class _Known(NamedTuple):
    image: tuple[int, bool, str] | None  # None calls for a new description
    command: list[str]
    given: launcher.Rank | None  # by its variables
    rank: launcher.Rank | None
    role: str


class Roles:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._known: dict[ProcessId, _Known] = {}
        self._declared: dict[int, int] = {}
        self._is_a_launcher = False
        self._outer: launcher.Rank | None = None
        self._changes = Changes("image", "forked", "name")

    def declare(self, ranks: dict[int, int]) -> None:
        """Take the ranks, by PID, that processes have from torch itself."""
        if ranks:
            self._declared |= ranks
            # Every process, since their children inherit them.
            self._known = {key: each._replace(image=None) for key, each in self._known.items()}
            self._sources.proc_tree.renew()  # or the idle ones would be skipped

    def assign(self, processes: list[Reading]) -> None:
        """Fill in `role`, `rank` and `command`. They are read again only after an exec."""
        changed = self._changes.among(processes)
        if changed is None or not all(self._known[process.id].command for process in changed):
            self._follow(changed := processes)
        for process in changed:
            known = self._known[process.id]
            process.role, process.command = known.role, known.command
            process.rank = known.rank.number if known.rank and known.rank != self._outer else None

    def _follow(self, processes: list[Reading]) -> None:
        by_pid: dict[int, _Known] = {}
        by_id: dict[ProcessId, _Known] = {}
        for process in processes:
            known = self._known.get(key := process.id)
            outdated = known is None or not known.command or known.image != _image(process)
            if known is None or (outdated and process.rss_bytes is not None):
                anew = self._describe(process, by_pid.get(process.parent_pid))
                # A dying process shows no command or variables, though its threads hold memory.
                if known is None or anew.command or not known.command:
                    known = anew
                    self._is_a_launcher |= known.role == "rank"
            by_pid[process.pid] = by_id[key] = known
        # Under `srun torchrun`, Slurm numbers the launchers, which are no ranks of the job.
        self._outer = launcher.rank(self._sources.environment) if self._is_a_launcher else None
        self._known = by_id
        self._declared = {pid: rank for pid, rank in self._declared.items() if pid in by_pid}

    def _describe(self, process: Reading, parent: _Known | None) -> _Known:
        command, environment = self._sources.tree.launch(process.pid)
        is_main = process.pid == self._sources.job.pid
        of_the_job = launcher.rank(self._sources.environment)
        handed_down, inherited = (parent.given, parent.rank) if parent else (of_the_job, of_the_job)
        given = launcher.rank(environment)
        if is_main:
            given = of_the_job or given
        elif process.forked:  # /proc shows only the variables that an exec gave
            given = handed_down
        rank = inherited if given == handed_down else given
        declared = self._declared.get(process.pid)
        if declared is not None and process.name != "pt_data_worker":
            rank = launcher.Rank(_TORCH, declared, None)
        if is_main:
            role = "main"
        elif rank and rank != inherited:
            role = "rank"
        else:
            role = "worker" if _is_worker(process, command) else "other"
        return _Known(_image(process), command, given, rank, role)


def _is_worker(process: Reading, command: list[str]) -> bool:
    if process.name == "pt_data_worker" or "--multiprocessing-fork" in command:
        return True
    program = command[0].rpartition("/")[2].lstrip("-") if command else process.name
    return process.forked and program not in _SHELLS
