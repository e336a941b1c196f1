"""The recorder and the agent, through what a week on a shared machine does to them."""

import contextlib
import itertools
import json
import os
import random
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

import runvitals
from runvitals.recorder import recorder, watch
from runvitals.recorder.options import RecorderOptions
from runvitals.recording import packing, writer

from support import (
    MIB,
    PATIENCE_SECONDS,
    PROJECT,
    RUN,
    RUNVITALS,
    in_own_process,
    records,
    report,
    wait_for,
    warnings_in,
)
from support.clusters import get, start_agent, statuses
from support.damage import run
from support.hardware import Nvml, compile_library

DAY = 86400
NOBODY = 65534
SLEEPER = "os.posix_spawnp('sleep', ['sleep', '600'], os.environ)"


class Held(NamedTuple):
    descriptors: int
    threads: int
    memory_bytes: int


def held_by(pid):
    """The least of several looks, since a sample opens files for a moment."""
    process, looks = psutil.Process(pid), []
    for _ in range(30):
        memory = process.memory_info()
        looks.append((process.num_fds(), process.num_threads(), memory.rss - memory.shared))
        time.sleep(0.01)
    return Held(*map(min, zip(*looks, strict=True)))


def assert_flat(before, after):
    assert after.descriptors <= before.descriptors + 2
    assert after.threads <= before.threads
    assert after.memory_bytes <= before.memory_bytes + 2 * MIB


def recorder_pid():
    return wait_for(lambda: records(kind="header"))[-1]["recorder"]["pid"]


def latest_sample():
    """From the end of the newest file alone, since these recordings grow large."""
    with contextlib.suppress(ValueError, OSError), max(Path("out").glob("*.jsonl")).open("rb") as f:
        f.seek(max(0, f.seek(0, os.SEEK_END) - (1 << 18)))
        lines = f.read().split(b"\n")[:-1]
        return next((x for x in reversed(lines) if x.startswith(b'{"kind":"sample"')), None)


def next_sample():
    """One that was begun after this call."""
    seen = {latest_sample(), None}
    for _ in range(2):
        seen.add(sample := wait_for(lambda: (line := latest_sample()) not in seen and line))
    return json.loads(sample)


def state(agent):
    status, text = get(f"{agent.url}/state")
    assert status == 200
    return json.loads(text)


def next_state(agent):
    seen = {state(agent)["time"]}
    for _ in range(2):
        seen.add(wait_for(lambda: (taken := state(agent)["time"]) not in seen and taken))
    return state(agent)


def stop_agent(agent):
    """Its warnings."""
    agent.terminate()
    stderr = agent.stderr.read()
    assert (agent.wait(), stderr.splitlines()) == (0, warnings_in(stderr))
    return warnings_in(stderr)


def preload(monkeypatch, name):
    monkeypatch.setenv(
        "LD_PRELOAD", str(compile_library(f"{name}.c", Path(f"{name}.so").absolute()))
    )


@pytest.mark.alone
def test_thousands_of_short_lived_children_leave_nothing_behind(puppet, start):
    job, agent = puppet(*RUN), start_agent(start, "a", "--interval=0.1")
    pids = recorder_pid(), agent.pid

    def churn(rounds):
        for _ in range(rounds):
            job(f"pids = [{SLEEPER} for _ in range(140)]")
            job("pids += [fork(lambda: runvitals.mark(step=1)) for _ in range(10)]")
            job("for _ in range(30): subprocess.run('true')")  # mostly too brief to be seen
            next_sample()
            job("for pid in pids: end(pid)")
            for path in ("state", "metrics", "healthz") * 5:
                get(f"{agent.url}/{path}")
        next_sample()
        return list(map(held_by, pids))

    # Only once the roll-up is full can it stay flat.
    for before, after in zip(churn(15), churn(20), strict=True):
        assert_flat(before, after)
    assert (warnings_in(job.finish()), stop_agent(agent)) == ([], [])
    summary = report()
    assert len(summary["processes"]) + summary["processes_left_out"] > 35 * 150
    assert (summary["outcome"]["kind"], summary["step"]) == ("ok", 1)


@pytest.mark.parametrize("whom", ["the recorder", "the job too"])
def test_after_a_stop_the_record_goes_on_with_a_gap(puppet, whom):
    job, chance, stopped_seconds = puppet(*RUN), random.Random(1), 0
    pid = recorder_pid() if whom == "the recorder" else -job.process.pid
    next_sample()
    before = held_by(recorder_pid())
    for step, seconds in enumerate([3, *(chance.uniform(0, 0.2) for _ in range(20))]):
        os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: psutil.Process(recorder_pid()).status() == psutil.STATUS_STOPPED)
        job.tell(f"runvitals.mark(step={step})")
        time.sleep(seconds)
        stopped_seconds += seconds
        os.kill(pid, signal.SIGCONT)
        assert job.process.stdout.readline()
        next_sample()
    assert_flat(before, held_by(recorder_pid()))
    assert warnings_in(job.finish()) == []
    summary, times = report(), [sample["t"] for sample in records(kind="sample")]
    assert summary["outcome"]["kind"] == "ok"
    assert [record["step"] for record in records(kind="step")] == list(range(21))
    assert max(b - a for a, b in itertools.pairwise(times)) >= 3
    # The samples that were missed are not made up for.
    assert len(times) <= (times[-1] - stopped_seconds) / 0.05 + 2 * 21 + 2


def test_after_a_stop_the_agent_owns_up_to_its_age_and_recovers(start):
    agent = start_agent(start, "a", "--interval=0.1")
    next_state(agent)
    before = held_by(agent.pid)
    for _ in range(3):
        agent.send_signal(signal.SIGSTOP)
        assert list(statuses("--agent", agent.url, "--timeout=0.5").values()) == ["unreachable"]
        agent.send_signal(signal.SIGCONT)
        asked, snapshot = time.time(), state(agent)
        assert snapshot["time"] + snapshot["sources"]["host.memory"]["age_seconds"] > asked - 0.1
        wait_for(lambda: statuses("--agent", agent.url) == {"a": "ok"})
    assert_flat(before, held_by(agent.pid))
    assert stop_agent(agent) == []


def test_steps_of_the_wall_clock_change_no_duration_and_no_age(puppet, start, monkeypatch):
    started = time.monotonic()
    with monkeypatch.context() as stepped:
        preload(stepped, "clock")
        stepped.setenv("CLOCK_STEP", str(Path("step").absolute()))
        job, agent = puppet(*RUN), start_agent(start, "a", "--interval=0.1")
    for number, step in enumerate([DAY, -DAY, 400 * DAY, -50 * 365 * DAY, -3600]):
        os.symlink(str(step), "fresh")
        os.replace("fresh", "step")
        job(f"runvitals.mark(step={number})")
        for taken in (next_sample()["time"], next_state(agent)["time"]):
            assert taken == pytest.approx(time.time() + step, abs=1000)
        assert report()["outcome"]["kind"] == "running"
        wait_for(lambda: statuses("--agent", agent.url) == {"a": "ok"})
    stderr = job.finish()
    assert (warnings_in(stderr), stop_agent(agent)) == ([], [])
    summary, times = report(), [record["t"] for record in records(kind="sample")]
    assert (summary["outcome"]["kind"], summary["step"]) == ("ok", 4)
    assert "stalled" not in [finding["kind"] for finding in summary["findings"]]
    assert times == sorted(times)
    assert 0 < summary["duration_seconds"] < time.monotonic() - started


def test_a_disk_that_fills_and_frees_again_and_again(puppet):
    job = puppet(*RUN)
    process, unlimited = psutil.Process(recorder_pid()), resource.RLIM_INFINITY
    next_sample()
    before = held_by(process.pid)
    # Room for no new file, for part of its header, and for part of its roll-up.
    for step, room_bytes in enumerate([0, 50, 1000]):
        process.rlimit(resource.RLIMIT_FSIZE, (room_bytes, unlimited))
        retried = process.io_counters().write_count + 3  # writes that fail are counted too
        job(f"spike({100 + 50 * step}); runvitals.mark(step={step})")
        wait_for(lambda retried=retried: process.io_counters().write_count >= retried)
        process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
        next_sample()
        summary = report()
        assert (summary["outcome"]["kind"], summary["step"]) == ("running", step)
        assert summary["peak_memory_bytes"] > (100 + 50 * step) * MIB
    assert_flat(before, held_by(process.pid))
    [warning] = warnings_in(job.finish())
    assert "cannot record to out" in warning
    assert (report()["outcome"]["kind"], len([*Path("out").glob("*.jsonl")])) == ("ok", 4)


def test_sources_that_hang_again_and_again_pile_nothing_up(puppet, start, monkeypatch):
    nvml, switch = Nvml(), Path("hangs").absolute()
    library = compile_library("nvml.c", Path("driver/libnvidia-ml.so.1").absolute())
    preload(monkeypatch, "mount")
    monkeypatch.setenv("MOUNT_HANGS", str(switch))
    monkeypatch.setenv("NVML_STAND_IN", str(nvml.folder))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    job, agent = puppet(*RUN), start_agent(start, "a", "--interval=0.1")

    def hanging():
        """Whether each of the two says so, of the mount and of the driver."""
        next_sample()
        snapshot, skipped = state(agent), records(kind="sources")[-1]["skipped"]
        assert "host.memory.available_bytes" in snapshot["metrics"]
        topics = "host.disk", "devices.nvidia"
        reasons = [skipped.get(each) for each in topics]
        reasons += [snapshot["sources"][each]["skipped"] for each in topics]
        return {"does not answer" in str(each) for each in reasons}

    def held():
        return held_by(recorder_pid()), held_by(agent.pid)

    def answers(watts):
        snapshot, rows = state(agent), records(kind="device_rows")
        served = [device["metrics"].get("power_watts") for device in snapshot["devices"]]
        return watts in served and rows and watts in rows[-1]["columns"]["power_watts"]

    wait_for(lambda: answers(251.5))
    first = held()
    for watts in (71, 72, 73):
        switch.touch(), nvml.set(0, power="hang")
        wait_for(lambda: hanging() == {True})
        for before, after in zip(first, held(), strict=True):
            assert_flat(before, after)
        switch.unlink(), nvml.set(0, power=watts * 1000)
        wait_for(lambda watts=watts: answers(watts) and hanging() == {False})
    assert (len(warnings_in(job.finish())), len(stop_agent(agent))) == (2, 2)
    assert report()["outcome"]["kind"] == "ok"


def record_until_killed(pid, folder, written, fatal_line):
    """In a fork. Every second sample starts a file, and `written` gets a byte for each."""

    class Writer(writer.Writer):
        def __init__(self, folder, stream):
            super().__init__(folder, stream, part_bytes=1000)

        def write(self, records):
            super().write(records)
            os.write(written, b".")

    def trace(frame, event, _):
        if event == "line":
            lines.append((frame.f_code.co_filename, frame.f_lineno))
            if len(set(lines)) > fatal_line or len(lines) > 300:  # by then it has run them all
                os.kill(os.getpid(), signal.SIGKILL)
        is_packing = frame.f_code is packing.pack_part.__code__
        return trace if is_packing or frame.f_code.co_filename == writer.__file__ else None

    lines, recorder.Writer = [], Writer
    watcher = watch.start_watching(pid, RecorderOptions("watch", folder, 0.01, pss=True))
    sys.settrace(None if fatal_line is None else trace)
    watcher.follow()


@in_own_process
def test_a_recorder_killed_at_any_moment_loses_no_sample(puppet):
    """Half are killed at a random time. Few times fall within a change of files, so the others are
    killed at one line of the writer after another."""
    job, chance, leftovers = puppet(), random.Random(200), set()
    job("held = hold(50)")
    for number in range(200):
        signal.alarm(PATIENCE_SECONDS)
        folder, (reading, writing) = f"out{number}", os.pipe()
        fatal_line, seconds = number // 2 if number % 2 else None, chance.uniform(0, 0.1)
        if (pid := os.fork()) == 0:
            try:
                record_until_killed(job.pid, folder, writing, fatal_line)
            finally:
                os._exit(1)
        os.close(writing)
        with open(reading, "rb") as written:
            assert written.read(1)
            if fatal_line is None:
                time.sleep(seconds)
                os.kill(pid, signal.SIGKILL)
            samples = 1 + len(written.read())
        assert os.waitpid(pid, 0)[1] == signal.SIGKILL

        summary = json.loads(run("report", folder, "--json"))
        assert (summary["outcome"]["kind"], summary["attempts"]) == ("cut_off", 1)
        assert summary["peak_memory_bytes"] > 50 * MIB
        assert run("report", folder)
        times = runvitals.load(folder).to_pandas()["elapsed_seconds"]
        assert len(times) in (samples, samples + 1)
        assert summary["duration_seconds"] == times.iloc[-1]
        for file in Path(folder).glob("*.jsonl*"):
            is_twice = Path(f"{file}.gz").exists()
            leftovers.add("twice" if is_twice else file.suffix if file.stat().st_size else "empty")
    assert leftovers == {".jsonl", ".gz", ".tmp", "twice", "empty"}
    job.finish()


@pytest.mark.alone
def test_a_thousand_processes_under_a_limit_of_256_open_files(puppet, start):
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))}
    job = puppet(RUNVITALS, "run", "-o", "out", "--interval=0.5", "--", **limit)
    job(f"pids = [{SLEEPER} for _ in range(1000)]")
    before = held_by(job.pid).descriptors
    job("tracker = runvitals.tracker('cpu')")
    for _ in range(3):
        job("tracker.get_stats(), tracker.reset()")
        tags = job("[item.tag for item in runvitals.log_items(extended=True)]")
        assert len(tags) > 1000
        assert job("runvitals.snapshot().metrics['job.processes']") == 1001
        next_sample()
    assert held_by(job.pid).descriptors - before <= 256 / 10
    other = start(RUNVITALS, "snapshot", "--json", "--pid", job.pid, **limit)
    stdout, stderr = other.communicate()
    assert (len(json.loads(stdout)["processes"]), stderr) == (1001, "")
    job("for pid in pids: end(pid)")
    assert warnings_in(job.finish()) == []
    assert {record["sources"]["processes"] for record in records(kind="sources")} == {"procfs"}
    summary = report()
    assert (summary["outcome"]["kind"], len(summary["processes"])) == ("ok", 1001)
    assert all(process["peak_rss_bytes"] for process in summary["processes"])


@pytest.fixture
def nobody(start, monkeypatch, clean_surroundings):
    """Starts a verb as that user, in a working folder that is theirs."""
    if os.geteuid() != 0:
        pytest.skip("it takes root to become another user")
    script = PROJECT / "tests" / "support" / "as_nobody.py"
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("PATH", os.defpath)
        yield lambda *arguments, **options: start(sys.executable, script, *arguments, **options)


def test_run_without_privileges(nobody):
    job = nobody(*RUN[1:], "sh", "-c", "id -u; cat; exit 3")
    assert job.stdout.readline() == f"{NOBODY}\n"
    assert psutil.Process(recorder_pid()).uids() == (NOBODY,) * 3
    wait_for(lambda: len(report()["processes"]) >= 2 and "peak_memory_bytes" in report())
    wait_for(lambda: "peak_pss_bytes" in report()["processes"][0])
    stderr = job.communicate()[1]
    assert (job.returncode, warnings_in(stderr)) == (3, [])
    assert "sh ended with exit code 3" in stderr


def test_another_users_job_without_privileges(nobody, puppet):
    job = puppet()
    job("held = hold(100); worker = fork()")
    looks = [nobody(verb, "--pid", job.pid) for verb in ("snapshot", "doctor")]
    looks.append(nobody("snapshot", "--json", "--pid", job.pid))
    for look in looks:
        stdout, stderr = look.communicate()
        assert (look.returncode, stderr) == (0, "")
    snapshot = json.loads(stdout)
    assert [process.get("pss_bytes") for process in snapshot["processes"]] == [None, None]
    assert "job.memory.used_bytes" in snapshot["missing"]

    watcher = nobody("watch", job.pid, "-o", "out", "--interval=0.05")
    next_sample()
    job("end(worker)")
    job.finish()
    stdout, stderr = watcher.communicate()
    assert (watcher.returncode, report()["outcome"]["kind"]) == (0, "ended")
    assert "cannot" not in stderr
    assert "peak about" in stdout
    assert report()["peak_memory_bytes"] > 100 * MIB


def test_the_agent_without_privileges(nobody):
    agent = start_agent(lambda _, *arguments: nobody(*arguments), "a")
    assert psutil.Process(agent.pid).uids() == (NOBODY,) * 3
    assert state(agent)["metrics"].keys() >= {"job.memory.limit_bytes", "job.memory.headroom_bytes"}
    assert "runvitals_job_memory_headroom_bytes" in get(f"{agent.url}/metrics")[1]
    assert stop_agent(agent) == []
