"""How often a real job is glanced at, and what is kept when that is seldom. The clock is ours."""

import os
import shutil
import signal
import statistics
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from runvitals.injob.probe.client import ask_for_stacks
from runvitals.recorder.births import Births
from runvitals.recorder.control import Listener
from runvitals.recorder.probed import ProbeFinder
from runvitals.sampling import glances, sampler, watchers
from runvitals.sources.devices import Card
from runvitals.sources.linux import own_process
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Job

from support import GIB, MIB, wait_for
from support.hardware import STAND_INS

RANK_COMMAND = [sys.executable, "-c", "import threading; threading.Event().wait()"]


def thread_states(pid):
    signs = {"futex": "on_lock", "nanosleep": "in_driver", "poll": "on_pipe", "select": "on_pipe"}
    tasks = sorted(Path(f"/proc/{pid}/task").iterdir(), key=lambda task: int(task.name))
    places = [(task / "wchan").read_text() for task in tasks]
    return [next((signs[s] for s in signs if s in place), "computes") for place in places]


class Watched:
    def __init__(self, job, monkeypatch, shm_bytes=64 * GIB, is_disk_tight=False, reaper=None):
        self.job, self.now = job, 0.0
        clock = SimpleNamespace(monotonic=lambda: self.now, thread_time=lambda: 0.0)
        for module in (glances, sampler, watchers):
            monkeypatch.setattr(module, "time", clock)
        # A real disk that others fill would keep the glances from resting.
        monkeypatch.setattr("runvitals.sampling.disks.watcher._is_tight", lambda _: is_disk_tight)
        others = frozenset(own_process.children()) - {job.pid}
        profile = sampler.Profile(
            Job(job.pid, reaper, others), pss=False, watchers=watchers.WATCHERS
        )
        self._sampler = sampler.open_sampler(profile)
        self.sources, self.schedule = self._sampler.sources, self._sampler.glances
        shm = dict.fromkeys(["host.shm.total_bytes", "host.shm.free_bytes"], shm_bytes)
        self.shm = shm | {"host.shm.used_bytes": 0}
        self.sources.shm.read = lambda: self.shm
        self.sample()

    def sample(self):
        self.latest = self._sampler.sample()
        return self.latest.processes

    def glances(self, count):
        """The mean pause."""
        pauses = []
        for _ in range(count):
            pauses.append(self.schedule.pause_seconds())
            self.now += pauses[-1]
            self.schedule.glance()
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
        self.glances(200)  # for longer than workers could take to exit
        return self.sample()[0]

    def start_a_rank(self):
        self.job("import os, sys; ranked = os.environ | {'RANK': '1'}")
        pid = self.job(f"os.posix_spawn(sys.executable, {RANK_COMMAND}, ranked)")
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


def test_glances_rest_only_after_two_steady_minutes_and_until_the_processes_change(watched):
    job = watched()
    job.now += 119
    assert not job.schedule.may_rest()
    job.now += 1000
    assert job.schedule.may_rest()
    job.schedule.rest()
    job.sample()
    assert job.glances(20) == pytest.approx(1, rel=0.1)
    job.job("import subprocess; subprocess.Popen(['sleep', '600'])")
    job.sample()
    assert not job.schedule.may_rest()
    assert job.glances(20) == pytest.approx(0.4, rel=0.1)


def test_a_glance_at_an_idle_job_waits_for_a_sample_that_is_near(watched):
    def pauses(seconds_to_sample):
        job.sample()
        return {job.schedule.pause_seconds(seconds_to_sample) for _ in range(5)}

    job = watched(reaper=os.getpid())
    job.now += 1000
    job.schedule.rest()
    wait_for(lambda: pauses(0.99) == {0.99})
    assert max(pauses(60)) < 1.5
    job.job("0")
    assert len(pauses(0.99)) == 5


def test_a_new_trainer_is_glanced_at_more_often_unless_nothing_runs(watched):
    job = watched(reaper=os.getpid())
    job.job(f"import sys; sys.path.append({str(STAND_INS)!r}); import trainer")
    workers = job.job("trainer.start_workers()")
    wait_for(lambda: all(thread_states(pid) == ["in_driver"] for pid in workers))
    wait_for(lambda: "pipe" in Path(f"/proc/{job.job.pid}/wchan").read_text())

    def pause():
        job.now += 1
        job.sample()
        return job.glances(10)

    assert [pause() for _ in range(3)][-1] == pytest.approx(0.1, rel=0.2)
    job.job("0")
    assert pause() == pytest.approx(0.1 / 3, rel=0.2)


def test_glances_beside_a_disk_that_is_about_to_fill_never_rest(watched):
    job = watched(is_disk_tight=True)
    job.now += 1000
    assert not job.schedule.may_rest()


def test_glances_at_a_rank_never_rest(watched):
    job = watched()
    job.start_a_rank()
    job.now += 1000
    assert not job.schedule.may_rest()


@pytest.mark.parametrize(("used", "pause"), [(0, 1), (4096, 0.1)])
def test_a_small_shm_that_has_ever_been_used_is_looked_at_often_at_rest(watched, used, pause):
    job = watched(shm_bytes=64 * MIB)
    job.shm["host.shm.used_bytes"] = used
    job.glances(1)
    job.shm["host.shm.used_bytes"] = 0
    job.now += 1000
    job.schedule.rest()
    assert job.glances(20) == pytest.approx(pause, rel=0.1)


@pytest.fixture
def resting(watched, monkeypatch, tmp_path):
    """A job whose glances rest, and what wakes them."""
    (folder := tmp_path / "marks.probe").mkdir(mode=0o700)
    monkeypatch.setenv("RUNVITALS_MARKS", str(tmp_path / "marks"))
    job, listener = watched(shm_bytes=64 * MIB), Listener(os.pipe()[0])
    births, handler = Births(str(folder), listener, job.schedule), signal.getsignal(signal.SIGWINCH)
    job.now += 1000
    births.check(processes := job.sample())
    assert not job.schedule.is_resting  # as far as we know, it has no probe
    ProbeFinder([str(folder)]).mark(processes)
    births.check(processes)
    assert job.schedule.is_resting
    yield job, listener, births, folder
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGWINCH, handler or signal.SIG_DFL)


def test_resting_takes_none_of_the_users_inotify_instances(resting):
    targets = [os.path.realpath(each) for each in Path("/proc/self/fd").iterdir()]
    assert not [target for target in targets if "inotify" in target]


def test_glances_never_rest_once_the_probes_folder_is_gone(resting):
    job, listener, births, folder = resting
    processes = job.latest.processes
    shutil.rmtree(folder)
    listener.listen(60)
    assert births.have_come() and not job.schedule.is_resting
    job.now += 1000
    births.check(processes)
    assert not job.schedule.is_resting


@pytest.mark.parametrize("birth", ["fork(lambda: None)", f"subprocess.Popen({RANK_COMMAND}).pid"])
def test_a_new_python_process_ends_the_rest_at_once(resting, birth):
    job, listener, births, folder = resting
    assert ask_for_stacks([job.job.pid], [str(folder)], 60)
    listener.listen(60)
    assert not births.have_come() and job.schedule.is_resting
    listener.listen(0)
    assert not listener.was_woken  # or the recorder would never sleep

    job.job("import subprocess")
    pid = job.job(birth)
    listener.listen(60)
    assert births.have_come() and not job.schedule.is_resting
    job.schedule.glance()
    assert job.glances(10) == pytest.approx(0.02, rel=0.2)  # its batches may fill /dev/shm
    os.kill(pid, signal.SIGKILL)
    endings = wait_for(lambda: job.sample() and job.latest.endings)
    assert [(each.process.pid, each.status) for each in endings] == [(pid, signal.SIGKILL)]


def test_only_the_busiest_process_of_a_rank_has_its_waits_and_old_samples_keep_theirs(
    watched, monkeypatch
):
    monkeypatch.setenv("RANK", "0")
    job = watched()
    job.job("import subprocess")
    [first] = wait_for(lambda: [p for p in job.sample() if p.lock_wait_seconds is not None])
    code = "import time\nwhile time.process_time() < 2: pass\ntime.sleep(600)"
    child = job.job(f"subprocess.Popen([{sys.executable!r}, '-c', {code!r}]).pid")
    wait_for(lambda: [p.pid for p in job.sample() if p.lock_wait_seconds is not None] == [child])
    assert first.lock_wait_seconds is not None


def test_a_small_shm_is_looked_at_often_but_nothing_else_is(watched):
    job = watched(shm_bytes=64 * MIB)
    job.now += 1000
    with (
        mock.patch.object(job.sources.shm, "read", wraps=job.sources.shm.read) as shm,
        mock.patch.object(watchers, "read_cpu_clocks", wraps=watchers.read_cpu_clocks) as process,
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
