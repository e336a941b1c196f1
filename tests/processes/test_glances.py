"""How often a real job is glanced at, and what is kept when that is seldom. The clock is ours."""

import os
import signal
import statistics
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from runvitals.sampling import glances, sampler, watchers
from runvitals.sources.devices import Card
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Job

from support import GIB, MIB, wait_for
from support.hardware import STAND_INS

A_WAITING_RANK = "import threading; threading.Event().wait()"


def thread_states(pid):
    signs = {"futex": "on_lock", "nanosleep": "in_driver", "poll": "on_pipe", "select": "on_pipe"}
    tasks = sorted(Path(f"/proc/{pid}/task").iterdir(), key=lambda task: int(task.name))
    places = [(task / "wchan").read_text() for task in tasks]
    return [next((signs[s] for s in signs if s in place), "computes") for place in places]


class Watched:
    def __init__(self, job, monkeypatch, shm_bytes=64 * GIB):
        self.job, self.now = job, 0.0
        clock = SimpleNamespace(monotonic=lambda: self.now, thread_time=lambda: 0.0)
        for module in (glances, sampler, watchers):
            monkeypatch.setattr(module, "time", clock)
        profile = sampler.Profile(Job(job.pid), pss=False, watchers=watchers.WATCHERS)
        self._sampler = sampler.open_sampler(profile)
        self.sources = self._sampler.sources
        shm = dict.fromkeys(["host.shm.total_bytes", "host.shm.free_bytes"], shm_bytes)
        self.sources.shm.read = lambda: shm | {"host.shm.used_bytes": 0}
        self.sample()

    def sample(self):
        self.latest = self._sampler.sample()
        return self.latest.processes

    def glances(self, count):
        """The mean pause."""
        pauses = []
        for _ in range(count):
            pauses.append(self._sampler.glances.pause_seconds())
            self.now += pauses[-1]
            self._sampler.glances.glance()
        return statistics.mean(pauses)

    def train(self, main, **threads):
        """The trainer's figures, after some seconds with its threads in these states."""
        self.job(f"import sys; sys.path.append({str(STAND_INS)!r}); import trainer")
        self.job("trainer.start_workers()")
        self.sample()
        self.job.tell("trainer.take_first_batch()")
        wait_for(lambda: thread_states(self.job.pid) == ["on_pipe"] and Path("began").exists())
        self.glances(1)
        os.kill(self.job.pid, signal.SIGUSR1)
        wait_for(lambda: thread_states(self.job.pid) == ["in_driver"])
        self.glances(1)
        os.kill(self.job.pid, signal.SIGUSR1)
        self.job.tell(f"trainer.hold({main!r}, **{threads})")
        wait_for(Path("held").exists)
        states = [main, *threads.values()]
        wait_for(lambda: thread_states(self.job.pid) == states)
        self.sample()
        self.glances(100)
        return self.sample()[0]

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
    for count in (1, 5, 1):
        [rank] = [process for process in job.sample() if process.pid == pid]
        assert rank.lock_wait_seconds == pytest.approx(job.now - since, abs=0.051)
        job.glances(count)
        job.now += 0.4


def test_a_small_shm_is_looked_at_often_for_good_but_nothing_else_is(watched):
    job = watched(shm_bytes=64 * MIB)
    job.now += 1000
    with (
        mock.patch.object(job.sources.shm, "read", wraps=job.sources.shm.read) as shm,
        mock.patch.object(watchers, "read_cpu_clock", wraps=watchers.read_cpu_clock) as process,
    ):
        assert job.glances(100) == pytest.approx(0.1, rel=0.1)
    assert shm.call_count == 100
    assert 20 <= process.call_count <= 34


@pytest.mark.parametrize(
    ("main", "threads", "share"),
    [
        ("on_lock", {"pt_data_pin": "on_pipe", "pt_autograd_0": "computes"}, 0),
        ("on_lock", {"pt_data_pin": "on_pipe", "pt_autograd_0": "in_driver"}, 0),
        ("on_lock", {"executor": "computes"}, 0),
        ("on_lock", {"pt_data_pin": "on_pipe", "pt_autograd_0": "on_lock"}, 1),
        ("on_lock", {"pt_autograd_0": "on_lock", "pt_data_pin": "computes"}, 1),
        ("on_pipe", {"pt_autograd_0": "on_lock"}, 1),
    ],
    ids=["backward", "backward in driver", "thread", "starved", "pinning", "not pinned"],
)
def test_a_wait_for_a_thread_at_work_is_no_wait_for_input(watched, main, threads, share):
    trainer = watched().train(main, **threads)
    assert trainer.watched_seconds > 3
    assert trainer.input_wait_seconds / trainer.watched_seconds == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("utilisation", "others", "share"), [(0.98, {}, 0), (0.3, {}, 1), (0.98, {1: GIB}, 1)]
)
def test_a_trainer_that_keeps_its_own_gpu_busy_is_not_starved(watched, utilisation, others, share):
    job = watched()
    card = Card(id="a", kind="cuda", name="GPU", processes={job.job.pid: GIB} | others)
    card.metrics["utilisation_ratio"] = utilisation
    job._sampler.slow.add_devices = lambda sample, _: sample.devices.append(card)
    trainer = job.train("on_lock", pt_data_pin="on_pipe")
    assert trainer.input_wait_seconds / trainer.watched_seconds == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(("autograd", "is_waiting"), [("computes", False), ("on_lock", True)])
def test_backward_is_no_wait_for_peers(watched, monkeypatch, autograd, is_waiting):
    monkeypatch.setenv("RANK", "0")
    rank = watched().train("on_lock", pt_autograd_0=autograd)
    assert rank.lock_wait_seconds > 3 if is_waiting else rank.lock_wait_seconds == 0


def test_waits_are_unknown_where_wchan_is_always_0(watched, monkeypatch):
    optional = Files.optional

    def without_wchan(files, path, **options):
        return b"0" if path.endswith("/wchan") else optional(files, path, **options)

    monkeypatch.setattr(Files, "optional", without_wchan)
    monkeypatch.setenv("RANK", "0")
    job = watched()
    rank = job.train("on_pipe")
    assert rank.rank == 0
    assert rank.watched_seconds is rank.input_wait_seconds is rank.lock_wait_seconds is None
    assert job.latest.sources["waits"].skipped[0].source == "wchan"
