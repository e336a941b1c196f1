"""This machine, or a job on it, read as the recorder reads it."""

import os
import time
from functools import lru_cache, partial

from msgspec.structs import replace

from runvitals.core.errors import InputError
from runvitals.core.snapshot import Metrics, ProcessId
from runvitals.recording.command import masked
from runvitals.recording.naming import run_name
from runvitals.sampling.sample import Sample
from runvitals.sampling.sampler import Profile, open_sampler
from runvitals.sampling.snapshot import find_process, publish
from runvitals.sources import launcher, presence
from runvitals.sources.processes import Job, Reading
from runvitals.views.top.figures import node_figures, process_figures
from runvitals.views.top.history import RecentHistory
from runvitals.views.top.model import NodeView, ProcessRow, ScreenData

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
        self._title = self._node = launcher.node_name(os.environ)
        if pid:
            name = run_name(None, masked(self._sampler.sources.tree.launch(pid).command))
            self._title = f"{name} (pid {pid}) on {self._node}"
        self._last: NodeView | None = None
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
            age = time.monotonic() - self._last.history.points[-1][0]
            nodes = [self._last._replace(status="ended", age_seconds=age)]
        return ScreenData(self._title, nodes, "The job has ended", state="ENDED")

    def _lives(self) -> bool:
        return self._root is None or self._root.lives()

    def _node_view(self, sample: Sample) -> NodeView:
        snapshot = publish(self._node, replace(sample, processes=[]))
        figures = node_figures(snapshot, of_a_job=self._root is not None)
        self._history = self._history.extended(sample.monotonic, figures)
        view = NodeView(self._node, self._node, "ok", self._history, snapshot, figures)
        if self._root:
            rows = {each.id: self._process_row(sample.monotonic, each) for each in sample.processes}
            self._figures = {key: row.figures for key, row in rows.items()}
            age = self._sampler.memory.pss_age_seconds
            view = view._replace(processes=list(rows.values()), pss_age_seconds=age)
        self._last = view
        return view

    def _process_row(self, t: float, process: Reading) -> ProcessRow:
        figures = process_figures(self._figures.get(process.id, {}), t, partial(getattr, process))
        command = [] if process.forked else _masked(tuple(process.command))
        labels = process.name, process.role, process.rank, command
        return ProcessRow(process.pid, process.parent_pid, *labels, figures)


@lru_cache(maxsize=4096)
def _masked(command: tuple[str, ...]) -> list[str]:
    return masked(list(command), _COMMAND_CHARACTERS)
