"""What each process is to its job: main, rank, worker or other."""

from typing import NamedTuple

from runvitals.model.snapshot import ProcessId
from runvitals.sampling.sources import Sources
from runvitals.sources import launcher
from runvitals.sources.processes import Reading

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "fish", "csh", "tcsh"}


class _Known(NamedTuple):
    image: tuple[int, bool, str]
    command: list[str]
    rank: launcher.Rank | None
    role: str


class Roles:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._known: dict[ProcessId, _Known] = {}

    def assign(self, processes: list[Reading]) -> None:
        """Fill in `role`, `rank` and `command`. They are read again only after an exec."""
        by_pid: dict[int, _Known] = {}
        for process in processes:
            known = self._known.get(process.id)
            outdated = known is None or not known.command or known.image != _image(process)
            if known is None or (outdated and process.rss_bytes is not None):
                known = self._describe(process, by_pid.get(process.parent_pid))
            by_pid[process.pid] = known
            process.role, process.command = known.role, known.command
            process.rank = known.rank.number if known.rank else None
        self._known = {process.id: by_pid[process.pid] for process in processes}

    def _describe(self, process: Reading, parent: _Known | None) -> _Known:
        command, environment = self._sources.tree.launch(process.pid)
        is_main = process.pid == self._sources.job.pid
        rank = launcher.rank(environment)
        if is_main:
            rank = launcher.rank(self._sources.environment) or rank
        inherited = parent.rank if parent else launcher.rank(self._sources.environment)
        if process.forked and not is_main:  # /proc shows only the variables that an exec gave
            rank = inherited
        if is_main:
            role = "main"
        elif rank and rank != inherited:
            role = "rank"
        else:
            role = "worker" if _is_worker(process, command) else "other"
        return _Known(_image(process), command, rank, role)


def _is_worker(process: Reading, command: list[str]) -> bool:
    if process.name == "pt_data_worker" or "--multiprocessing-fork" in command:
        return True
    program = command[0].rpartition("/")[2].lstrip("-") if command else process.name
    return process.forked and program not in _SHELLS


def _image(process: Reading) -> tuple[int, bool, str]:
    return process.image, process.forked, process.name
