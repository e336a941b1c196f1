"""How often a real job is glanced at, and what is kept when that is seldom. The clock is ours."""

import statistics
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from runvitals.core.snapshot import Origin
from runvitals.sampling import watchers as lookout
from runvitals.sampling.roles import Roles
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Job

from support import GIB, MIB, wait_for

A_WAITING_RANK = "import threading; threading.Event().wait()"


class Watched:
    def __init__(self, job, monkeypatch, shm_bytes=64 * GIB):
        self.job, self.now, self._shm_bytes = job, 0.0, shm_bytes
        clock = SimpleNamespace(monotonic=lambda: self.now, thread_time=lambda: 0.0)
        monkeypatch.setattr(lookout, "time", clock)
        self.sources = Sources(Job(job.pid), Files())
        self._lookout = lookout.Watchers(self.sources, from_start=False)
        self.sample()

    def sample(self):
        processes = self.sources.processes.read()
        Roles(self.sources).assign(processes)
        shm = dict.fromkeys(["host.shm.total_bytes", "host.shm.free_bytes"], self._shm_bytes)
        metrics, origins = shm | {"host.shm.used_bytes": 0}, {"processes": Origin("procfs", 0, [])}
        self._lookout.add_to(Sample(self.now, metrics, processes, {}, origins, []))
        return processes

    def glances(self, count):
        """The mean pause."""
        pauses = []
        for _ in range(count):
            pauses.append(self._lookout.pause_seconds())
            self.now += pauses[-1]
            self._lookout.glance()
        return statistics.mean(pauses)

    def start_a_rank(self):
        command = [sys.executable, "-c", A_WAITING_RANK]
        self.job("import os, sys")
        pid = self.job(f"os.posix_spawn(sys.executable, {command}, os.environ | {{'RANK': '1'}})")
        wait_for(lambda: "futex" in Path(f"/proc/{pid}/wchan").read_text())
        self.sample()
        return pid


@pytest.fixture
def watched(puppet, monkeypatch):
    return lambda **options: Watched(puppet(), monkeypatch, **options)


def test_glances_slow_down_and_a_new_rank_starts_them_over(watched):
    job = watched()
    assert job.glances(20) == pytest.approx(0.1, rel=0.1)
    job.now += 1000
    assert job.glances(20) == pytest.approx(0.4, rel=0.1)
    job.start_a_rank()
    assert job.glances(20) == pytest.approx(0.1, rel=0.1)
    job.now += 1000
    job.sample()
    assert job.glances(20) == pytest.approx(0.4, rel=0.1)


def test_a_blocked_rank_has_waited_up_to_the_sample_however_old_the_last_glance(watched):
    job = watched()
    pid = job.start_a_rank()
    job.glances(1)
    since, job.now = job.now, job.now + 0.6
    for glances in (1, 5, 1):
        [rank] = [process for process in job.sample() if process.pid == pid]
        assert rank.lock_wait_seconds == pytest.approx(job.now - since, abs=0.051)
        job.glances(glances)
        job.now += 0.4


def test_a_small_shm_is_looked_at_often_for_good_but_nothing_else_is(watched):
    job = watched(shm_bytes=64 * MIB)
    job.now += 1000
    with (
        mock.patch.object(job.sources.shm, "read", wraps=job.sources.shm.read) as shm,
        mock.patch.object(lookout, "read_anonymous", wraps=lookout.read_anonymous) as memory,
    ):
        assert job.glances(100) == pytest.approx(0.1, rel=0.1)
    assert shm.call_count == 100
    assert 20 <= memory.call_count <= 34
