"""This machine, or a job on it, read as the recorder reads it."""

import os
import time
from functools import partial

from msgspec.structs import replace

from runvitals.core.errors import InputError
from runvitals.core.snapshot import Metrics, ProcessId
from runvitals.recording.command import masked, title
from runvitals.sampling.sample import Sample
from runvitals.sampling.sampler import Profile, open_sampler
from runvitals.sampling.snapshot import find_process, publish
from runvitals.sources import launcher, presence
from runvitals.sources.processes import Job, Reading
from runvitals.views.top.history import RecentHistory, history_point
from runvitals.views.top.model import NodeView, ProcessRow, ScreenData
from runvitals.views.top.process_figures import process_figures

_RATE_SECONDS = 0.3
_COMMAND_CHARACTERS = 400


class MachineSource:
    def __init__(self, pid: int | None, interval_seconds: float, *, once: bool = False) -> None:
        """With `once` there will be no second reading, so the first waits for all it can get."""
        if pid == os.getpid():
            raise InputError(f"PID {pid} is this very command")
        self.interval_seconds = interval_seconds
        self._root = None if pid is None else presence.Liveness(find_process(pid).pid)
        job, interval = Job(pid or os.getpid()), None if once else interval_seconds
        self._sampler = open_sampler(Profile(job, interval, processes=pid is not None))
        self._history = RecentHistory(interval_seconds)
        self._figures: dict[ProcessId, Metrics] = {}
        self._commands: dict[tuple[str, ...], list[str]] = {}
        self._node = launcher.node_name(os.environ)
        self._title = self._node
        if pid:
            name = title(masked(self._sampler.sources.tree.launch(pid).command))
            self._title = f"{name} (pid {pid}) on {self._node}"
        self._last: tuple[NodeView, float] | None = None
        if once:  # rates take two readings
            self._node_view(self._sampler.sample())
            self._history = RecentHistory(interval_seconds)
            time.sleep(_RATE_SECONDS)

    def read(self) -> ScreenData:
        sample = self._sampler.sample() if self._lives() else None
        if sample and self._lives():  # a job's cgroup may go with it, so ask afterwards too
            return ScreenData(self._title, [self._node_view(sample)])
        nodes = []
        if self._last:
            view, seen = self._last
            nodes = [view._replace(status="ended", age_seconds=time.monotonic() - seen)]
        return ScreenData(self._title, nodes, headline="The job has ended", has_ended=True)

    def _lives(self) -> bool:
        return self._root is None or self._root.lives()

    def _node_view(self, sample: Sample) -> NodeView:
        snapshot = publish(self._node, replace(sample, processes=[]))
        latest = history_point(sample.monotonic, snapshot, of_a_job=self._root is not None)
        self._history = self._history.extended(latest)
        view = NodeView(self._node, self._node, "ok", snapshot, self._history)
        if self._root:
            self._figures = {p.id: self._figures.get(p.id, {}) for p in sample.processes}
            commands = {tuple(process.command) for process in sample.processes}
            self._commands = {
                words: self._commands.get(words) or masked(list(words), _COMMAND_CHARACTERS)
                for words in commands
            }
            view = view._replace(
                processes=[self._process_row(sample.monotonic, each) for each in sample.processes],
                pss_age_seconds=self._sampler.memory.pss_age_seconds,
            )
        self._last = view, sample.monotonic
        return view

    def _process_row(self, t: float, process: Reading) -> ProcessRow:
        figures = process_figures(self._figures[process.id], t, partial(getattr, process))
        self._figures[process.id] = figures
        command = [] if process.forked else self._commands[tuple(process.command)]
        labels = process.name, process.role, process.rank, command
        return ProcessRow(process.pid, process.parent_pid, *labels, figures)
