"""This machine, or a job on it, read as the recorder reads it."""

import os
import time

from msgspec.structs import replace

from runvitals.core.errors import InputError
from runvitals.core.snapshot import ProcessId
from runvitals.recording.command import masked, title
from runvitals.sampling.sample import Sample
from runvitals.sampling.sampler import Profile, open_sampler
from runvitals.sampling.snapshot import find_process, publish
from runvitals.sources import launcher, presence
from runvitals.sources.processes import Job, Reading
from runvitals.views.top.account import FIGURES, Account
from runvitals.views.top.scene import NodeView, ProcessRow, Scene, Trail
from runvitals.views.top.trail import extended, point

_RATE_SECONDS = 0.3
_COMMAND_CHARACTERS = 400


class Sampled:
    def __init__(self, pid: int | None, interval_seconds: float, *, once: bool = False) -> None:
        """With `once` there will be no second reading, so the first waits for all it can get."""
        if pid == os.getpid():
            raise InputError(f"PID {pid} is this very command")
        self.interval_seconds = interval_seconds
        self._root = None if pid is None else presence.Liveness(find_process(pid).pid)
        job, interval = Job(pid or os.getpid()), None if once else interval_seconds
        self._sampler = open_sampler(Profile(job, interval, processes=pid is not None))
        self._trail = Trail(interval_seconds)
        self._accounts: dict[ProcessId, Account] = {}
        self._commands: dict[tuple[str, ...], list[str]] = {}
        self._node = launcher.node_name(os.environ)
        self._title = self._node
        if pid:
            name = title(masked(self._sampler.sources.tree.launch(pid).command))
            self._title = f"{name} (pid {pid}) on {self._node}"
        self._last: tuple[NodeView, float] | None = None
        if once:  # rates take two readings
            self._place(self._sampler.sample())
            self._trail = Trail(interval_seconds)
            time.sleep(_RATE_SECONDS)

    def read(self) -> Scene:
        sample = self._sampler.sample() if self._lives() else None
        if sample and self._lives():  # a job's cgroup may go with it, so ask afterwards too
            return Scene(self._title, [self._place(sample)])
        places = []
        if self._last:
            place, seen = self._last
            places = [place._replace(status="ended", age_seconds=time.monotonic() - seen)]
        return Scene(self._title, places, headline="The job has ended", has_ended=True)

    def _lives(self) -> bool:
        return self._root is None or self._root.lives()

    def _place(self, sample: Sample) -> NodeView:
        snapshot = publish(self._node, replace(sample, processes=[]))
        latest = point(sample.monotonic, snapshot, of_a_job=self._root is not None)
        self._trail = extended(self._trail, latest)
        place = NodeView(self._node, self._node, "ok", snapshot, self._trail)
        if self._root:
            self._accounts = {p.id: self._accounts.get(p.id) or Account() for p in sample.processes}
            commands = {tuple(process.command) for process in sample.processes}
            self._commands = {
                words: self._commands.get(words) or masked(list(words), _COMMAND_CHARACTERS)
                for words in commands
            }
            place = place._replace(
                members=[self._member(sample.monotonic, each) for each in sample.processes],
                pss_age_seconds=self._sampler.memory.pss_age_seconds,
            )
        self._last = place, sample.monotonic
        return place

    def _member(self, t: float, process: Reading) -> ProcessRow:
        account = self._accounts[process.id]
        figures = ((name, getattr(process, name)) for name in FIGURES)
        account.update(t, {name: value for name, value in figures if value is not None})
        command = [] if process.forked else self._commands[tuple(process.command)]
        labels = process.name, process.role, process.rank, command
        return ProcessRow(process.pid, process.parent_pid, *labels, account.figures)
