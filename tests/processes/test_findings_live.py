"""Findings about real processes, and the warning before a kill."""

import os
import signal
import sys

import pytest

import runvitals
from runvitals.sampling.low_memory import LowMemory
from runvitals.sources.linux.exits import Exits
from runvitals.sources.presence import open_pidfd
from runvitals.sources.processes import Reading

from support import (
    GIB,
    MIB,
    RUN,
    assert_one_clear_line,
    cli,
    records,
    report,
    wait_for,
    wait_for_samples,
    warnings_in,
)


def findings():
    return [(each["severity"], each["kind"], *each["pids"]) for each in report()["findings"]]


def latest(name, pid):
    """A process's figure in the record."""
    frame = runvitals.load("out").to_pandas("processes")
    return frame[frame["pid"] == pid][name].max() if name in frame else 0


@pytest.fixture
def granted(monkeypatch, no_cgroup):
    """A limit that nothing enforces, which a job that holds 450 MiB has passed."""
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "400")


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV"])
def test_a_grandchild_that_dies_first_is_named(puppet, name):
    job = puppet(*RUN)
    job("import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))")
    job("reading, writing = os.pipe(); bystander = fork()")
    job("middle = fork(lambda: os.write(writing, b'%d' % fork()))")
    victim = job("int(os.read(reading, 99))")
    wait_for_samples()
    os.kill(victim, signal.Signals[name])
    wait_for(lambda: records(kind="death"))
    job.tell("[os.kill(pid, 15) for pid in (middle, bystander)]; os._exit(1)")
    summary = job.finish()
    assert findings() == [("problem", "killed", victim)]
    assert f"Problem    Worker (pid {victim}) died first, by {name}" in summary
    assert ("Not out of memory" in summary) == (name == "SIGKILL")


def test_a_worker_that_no_sample_saw_is_named(puppet):
    job = puppet(*RUN[:4], "--interval", "60", "--")
    wait_for(lambda: records(kind="sample"))
    victim = job("(victim := fork())")
    recorder = records(kind="header")[0]["recorder"]["pid"]
    folder = f"/proc/{recorder}/fdinfo"
    wait_for(lambda: any(f"Pid:\t{victim}\n" in _text(f"{folder}/{n}") for n in os.listdir(folder)))
    job.tell("end(victim, reap=False); os._exit(1)")
    job.finish()
    assert findings() == [("problem", "killed", victim)]


def test_deaths_are_seen_on_a_python_that_was_built_without_pidfds(start, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    child, exits = start("sleep", 99), Exits(at_most=1)
    exits.follow(Reading(pid=child.pid, parent_pid=os.getpid(), started_seconds=0, name="sleep"))
    child.kill()
    [ending] = wait_for(exits.take)
    assert (ending.process.pid, ending.status) == (child.pid, signal.SIGKILL)
    child.wait()
    with pytest.raises(ProcessLookupError):
        open_pidfd(child.pid)


def _text(path):
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


@pytest.mark.parametrize("code", [0, 1])
def test_workers_that_their_parent_stops_are_no_finding(puppet, code):
    job = puppet(*RUN)
    job("workers = [fork() for _ in range(3)]")
    wait_for_samples()
    job.tell(
        f"[os.kill(pid, 15) for pid in workers]; [os.wait() for _ in workers]; os._exit({code})"
    )
    job.finish()
    assert findings() == []


@pytest.mark.parametrize("pss", [[], ["--no-pss"]])
@pytest.mark.parametrize("action", ["touch(data)", "hold(80)"], ids=["copies", "allocates"])
def test_copying_is_told_from_allocating(puppet, pss, action):
    job = puppet(*RUN[:-1], *pss, "--")
    job("data = hold(80); reading, writing = os.pipe(); done, did = os.pipe()")
    job(f"work = lambda: (os.read(reading, 1), {action}, os.write(did, b'.'), signal.pause())")
    workers = job("[os.fork() or work() for _ in range(2)]")
    wait_for_samples()
    job("os.write(writing, b'..'); os.read(done, 1), os.read(done, 1)")
    if action == "touch(data)":
        wait_for(lambda: ("problem", "copy_on_write", *workers) in findings())
    else:
        wait_for_samples(5)
        assert "copy_on_write" not in [kind for _, kind, *_ in findings()]


@pytest.mark.parametrize(
    "worker", ["time.sleep(999)", "select.select([], [], [], 999)", "os.read(os.pipe()[0], 1)"]
)
def test_a_wait_counts_only_while_a_worker_is_busy(puppet, worker):
    job = puppet(*RUN)
    job(f"import select; os.fork() or {worker}")

    def after_a_step(name):  # between steps the puppet waits on its pipe
        job("time.sleep(0.2)")
        wait_for_samples(4)
        return latest(name, job.pid)

    if "pipe" in worker:
        wait_for(lambda: after_a_step("watched_seconds") > 1.5)
        assert latest("input_wait_seconds", job.pid) == 0
    else:
        wait_for(lambda: after_a_step("input_wait_seconds") > 0.5)
        assert latest("input_wait_seconds", job.pid) < latest("watched_seconds", job.pid)


def test_a_dip_between_samples_is_in_the_floor(puppet):
    job = puppet(*RUN[:4], "--interval", "1.5", "--")
    job("held = hold(100)")
    wait_for_samples(1)

    def deepest_dip():  # tried again if a sample fell into the dip, or no glance did
        job("del held; time.sleep(0.6); held = hold(100)")
        wait_for_samples(1)
        frame = runvitals.load("out").to_pandas()
        return (frame["job.memory.unreclaimable_bytes"] - frame["job.memory.floor_bytes"]).max()

    wait_for(lambda: deepest_dip() == pytest.approx(100 * MIB, rel=0.1))


@pytest.mark.parametrize(
    ("rooms", "expected"),
    [
        ([9], 0),
        ([11] * 20, None),
        (range(99, 0, -5), 14),
        (range(99, 34, -10), None),
        ([90, 90, 90, 20, 20, 20, 20, 20], None),
        ([28, 20, 12] * 8, None),
    ],
    ids=["low", "steady", "a leak", "a model loads", "a step", "a sawtooth"],
)
def test_when_memory_counts_as_low(rooms, expected):
    memory = LowMemory()
    alarms = (t for t, room in enumerate(rooms) if memory.check(t, room * MIB, 100 * MIB))
    assert next(alarms, None) == expected


def test_a_tenth_of_a_terabyte_is_not_low():
    assert LowMemory().check(0, 50 * GIB, 1024 * GIB) is None


def test_one_warning_and_one_signal_to_those_that_handle_it(granted, puppet):
    job = puppet(*RUN[:-1], "--signal-on-low-memory", "usr1", "--")
    job("import subprocess, sys; got = []; signal.signal(signal.SIGUSR1, lambda *_: got.append(1))")
    job("worker = fork(lambda: signal.signal(signal.SIGUSR1, lambda *_: os._exit(9)))")
    job("rank = spawn(RANK='1')")
    wait_for_samples()
    job("held = hold(450)")
    assert "of memory is left" in (warning := job.process.stderr.readline())
    assert warning.endswith(f"sent SIGUSR1 to PID {job.pid}\n")
    wait_for_samples(5)
    assert job("got") == [1]
    assert job("[os.waitpid(pid, os.WNOHANG)[0] for pid in (worker, rank)]") == [0, 0]
    assert warnings_in(job.finish()) == []


def test_a_job_without_a_handler_is_warned_and_signalled_once_it_has_one(granted, puppet):
    job = puppet(*RUN[:-1], "--signal-on-low-memory", "SIGUSR1", "--")
    job("held = hold(450)")
    assert "SIGUSR1 was not sent" in job.process.stderr.readline()
    job("got = []; signal.signal(signal.SIGUSR1, lambda *_: got.append(1))")
    wait_for_samples(5)
    assert job("got") == [1]
    assert warnings_in(job.finish()) == []
    assert job.process.returncode == 0


@pytest.mark.parametrize("name", ["KILL", "19", "USR3", "", "0"])
def test_a_signal_that_cannot_serve_is_refused(name):
    result = cli("run", "--signal-on-low-memory", name, "--", sys.executable, "-c", "print(1)")
    assert_one_clear_line(result, "--signal-on-low-memory")


def test_the_callback_comes_once_on_our_thread_without_a_recording(granted, puppet):
    job = puppet()
    job("import threading; calls = []")
    job("runvitals.on_low_memory(lambda: calls.append(threading.current_thread().name))")
    job("runvitals.on_low_memory(lambda: 1 / 0)")
    assert job("time.sleep(0.3) or calls") == []
    job("held = hold(450)")
    assert "ZeroDivisionError" in job.process.stderr.readline()
    wait_for(lambda: job("'runvitals-low' not in [each.name for each in threading.enumerate()]"))
    assert (job("calls"), job.finish()) == (["runvitals-low"], "")


def test_a_callback_must_be_callable():
    with pytest.raises(runvitals.InputError):
        runvitals.on_low_memory("save")
