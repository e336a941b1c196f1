"""Whatever happens to the recorder or its disk, the job runs on and the record stays readable."""

import os
import re
import resource
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

import runvitals
from runvitals.injob.channel import Channel, remove_abandoned

from support import (
    MIB,
    PATIENCE_SECONDS,
    RUN,
    cli,
    records,
    report,
    wait_for,
    wait_for_samples,
    warnings_in,
)


def recorder():
    wait_for_samples(1)
    return psutil.Process(records(kind="header")[-1]["recorder"]["pid"])


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("kind", ["signal", "cut_off"], ids=["the job", "the recorder too"])
def test_sigkill_loses_nothing_that_was_sampled(puppet, kind):
    job = puppet(*RUN)
    job("held = hold(100); runvitals.mark(step=9)")
    process = recorder()
    wait_for_samples()
    fifo = job("os.environ['RUNVITALS_MARKS']")
    os.kill(job.pid if kind == "signal" else -job.process.pid, signal.SIGKILL)
    wait_for(lambda: has_ended(process))
    Path(fifo).unlink(missing_ok=True)
    summary = report()
    assert (summary["outcome"]["kind"], summary["step"]) == (kind, 9)
    assert summary["peak_memory_bytes"] > 100 * MIB
    assert summary["processes"][0]["peak_rss_bytes"] > 100 * MIB
    assert len(runvitals.load("out").to_pandas()) == len(records(kind="sample"))


def test_only_abandoned_fifos_are_removed():
    for name in ("runvitals-left", "runvitals-held", "runvitals-new", "other"):
        os.mkfifo(name)
    Path("runvitals-file").touch()
    for name in set(os.listdir()) - {"runvitals-new"}:
        os.utime(name, (0, 0))
    held = Channel("runvitals-held")
    remove_abandoned(".")
    assert sorted(os.listdir()) == ["other", "runvitals-file", "runvitals-held", "runvitals-new"]
    held.close()


def test_a_probes_folder_is_removed_once_its_fifo_is_gone():
    os.mkfifo("runvitals-new")
    for name in ("runvitals-new.probe", "runvitals-left.probe", "other.probe"):
        os.mkdir(name, 0o700)
        Path(name, "1.crash").touch()
    os.symlink("other.probe", "runvitals-link.probe")
    remove_abandoned(".")
    kept = ["other.probe", "runvitals-link.probe", "runvitals-new", "runvitals-new.probe"]
    assert sorted(os.listdir()) == kept
    assert os.listdir("other.probe") == os.listdir("runvitals-new.probe") == ["1.crash"]


def test_a_recorder_that_dies_costs_one_warning(puppet):
    job = puppet(*RUN)
    (process := recorder()).kill()
    wait_for(lambda: not process.is_running())
    job("signal.signal(signal.SIGPIPE, signal.SIG_DFL); runvitals.mark(step=1)")
    job.tell("os._exit(4)")
    [warning] = job.finish().splitlines()
    assert (job.process.returncode, report()["outcome"]["kind"]) == (4, "cut_off")
    assert "the recorder died (SIGKILL)" in warning


def test_a_recorder_that_hangs_does_not_hold_up_the_end(puppet):
    job = puppet(*RUN)
    (process := recorder()).suspend()
    [warning] = job.finish().splitlines()
    assert (job.process.returncode, process.is_running()) == (0, False)
    assert "the recorder hangs" in warning


def test_a_recorder_that_is_held_up_for_a_while_still_records_a_failure(puppet):
    job = puppet(*RUN)
    (process := recorder()).suspend()
    job.tell("os._exit(4)")
    time.sleep(2.5)
    process.resume()
    assert "ended with exit code 4" in job.finish()
    assert report()["outcome"] == {"kind": "failed", "exit_code": 4}


def test_a_full_stderr_does_not_hold_up_the_end(start):
    job = start(*RUN, "sh", "-c", "head -c 65536 /dev/zero >&2; exit 3")
    assert job.wait(PATIENCE_SECONDS) == 3
    assert report()["outcome"]["exit_code"] == 3


def test_a_job_that_clears_its_output_folder_keeps_its_summary(puppet):
    job = puppet(*RUN)
    job("spike(100)")
    wait_for_samples()
    job("__import__('shutil').rmtree('out')")
    assert "was deleted" in job.process.stderr.readline()
    assert not Path("out").exists()
    assert warnings_in(job.finish()) == []
    assert report()["peak_memory_bytes"] > 100 * MIB


def test_the_jobs_modules_do_not_shadow_the_standard_library_for_us():
    Path("resource.py").write_text("raise SystemExit('the job has one too')")
    result = cli("run", "--", "sh", "-c", "echo $PYTHONPATH", env=os.environ | {"PYTHONPATH": "."})
    assert (result.returncode, result.stdout, warnings_in(result.stderr)) == (0, ".\n", [])


def test_the_job_and_its_record_outlive_the_supervisor(puppet):
    job = puppet(*RUN)
    wait_for_samples()
    job.process.kill()
    job("runvitals.mark(step=5)")
    wait_for_samples()
    job.finish()
    assert (report()["outcome"], report()["step"]) == ({"kind": "ended"}, 5)


@pytest.mark.parametrize("folder", ["/proc/nowhere", "file", "file/under"])
def test_a_folder_that_cannot_be_written_costs_one_warning(folder):
    Path("file").write_text("mine")
    result = cli("run", "-o", folder, "--interval", "0.05", "--", "sh", "-c", "sleep 0.5; exit 3")
    [warning] = warnings_in(result.stderr)
    assert f"cannot record to {folder}" in warning
    assert (result.returncode, Path("file").read_text()) == (3, "mine")
    assert "sh ended with exit code 3" in result.stderr
    assert "not saved" in result.stderr


def test_a_working_folder_that_cannot_be_written_costs_one_warning():
    result = cli("run", "--", "true", cwd="/proc")
    assert (result.returncode, len(warnings_in(result.stderr))) == (0, 1)


def test_record_into_a_folder_that_cannot_be_written(puppet):
    job = puppet()
    job("with runvitals.record('/proc/nowhere') as folder: runvitals.mark(step=1)")
    assert job("folder") is None
    [warning] = job.finish().splitlines()
    assert "cannot record to /proc/nowhere" in warning


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGALRM, signal.SIGRTMIN])
def test_the_recorder_of_a_block_outlasts_a_signal_sent_to_every_process(puppet, number):
    job = puppet()
    job("block = runvitals.record('out', interval=0.05); block.__enter__()")
    recorder().send_signal(number)
    job("block.__exit__(None, None, None)")
    assert (job.finish(), report()["outcome"]) == ("", {"kind": "ok"})


def test_record_survives_its_recorder(puppet):
    job = puppet()
    job("signal.signal(signal.SIGPIPE, signal.SIG_DFL)")
    job("block = runvitals.record('out', interval=0.05); block.__enter__()")
    (process := recorder()).kill()
    wait_for(lambda: has_ended(process))
    job("runvitals.mark(step=1); block.__exit__(None, None, None)")
    [warning] = job.finish().splitlines()
    assert (job.process.returncode, "the recorder died" in warning) == (0, True)


def test_a_disk_that_fills_and_frees_costs_one_warning_and_no_peak(puppet):
    job = puppet(*RUN)
    process = recorder()
    [file] = Path("out").glob("*.jsonl")
    unlimited = resource.RLIM_INFINITY
    process.rlimit(resource.RLIMIT_FSIZE, (file.stat().st_size + 2000, unlimited))
    assert "cannot record to out" in job.process.stderr.readline()
    job("spike(100)")
    process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert warnings_in(job.finish()) == []
    summary = report()
    assert summary["outcome"]["kind"] == "ok"
    assert summary["peak_memory_bytes"] > 100 * MIB
    assert len(runvitals.load("out").to_pandas()) >= 1


@pytest.mark.parametrize(
    "broken",
    [
        "sampling.sampler.Sampler.sample",
        "recorder.recorder.Recorder.__init__",
        "recording.writer.Writer.write",
        "supervisor.signal_listener.SignalListener.__init__",
    ],
)
def test_a_bug_of_ours_costs_one_warning(start, broken):
    module, owner, method = broken.rsplit(".", 2)
    script = f"""
import sys, runvitals.{module} as module, runvitals.cli.main
module.{owner}.{method} = lambda *_: 1 / 0
sys.exit(runvitals.cli.main.main())
"""
    job = start(sys.executable, "-c", script, *RUN[1:], "sh", "-c", "sleep 0.3; echo done; exit 6")
    stdout, stderr = job.communicate()
    [warning] = warnings_in(stderr)
    assert (job.returncode, stdout) == (6, "done\n")
    assert "ZeroDivisionError" in warning
    assert "Traceback" not in stderr


@pytest.mark.parametrize("use", ["tracker().get_stats()", "on_low_memory(print)"])
def test_a_job_that_ends_with_no_descriptor_left_keeps_its_exit_status(puppet, use):
    job = puppet()
    job("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))")
    job(f"runvitals.{use}")
    # Long enough for each of our threads to wake while Python exits.
    job("class Teardown:\n def __del__(self, sleep=time.sleep): sleep(1.5)")
    job("import sys; sys.teardown = Teardown()")
    job("held = use_up_descriptors()")
    job.finish()
    assert job.process.returncode == 0


def test_a_large_tree_under_a_small_open_file_limit(puppet):
    job = puppet(*RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)))
    job("children = [fork() for _ in range(100)]")
    wait_for_samples()
    job("for child in children: end(child)")
    stderr = job.finish()
    assert warnings_in(stderr) == []
    assert len(report()["processes"]) == 101
    shown = re.findall(r"(\d+) (?:workers?|more|alike)\b", stderr)
    assert sum(map(int, shown)) == 100
