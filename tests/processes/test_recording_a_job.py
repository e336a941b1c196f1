"""What `run`, `watch` and `record()` say of real jobs."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

import runvitals

from support import (
    EXAMPLES,
    MIB,
    RUN,
    RUNVITALS,
    cli,
    cli_json,
    records,
    report,
    run_python,
    summed,
    wait_for,
    wait_for_samples,
    warnings_in,
)

ONLY_LATER = ("Command ", "Started ")  # `run` does not repeat what was just typed


def peak_mib():
    return report()["peak_memory_bytes"] / MIB


def steady(*flags):
    """`run` with one sample at the start and none until the end."""
    return (RUNVITALS, "run", "-o", "out", "--interval", "3600", *flags, "--")


def watch(start, job, *flags):
    watcher = start(RUNVITALS, "watch", job.pid, "-o", "out", "--interval", "0.05", *flags)
    wait_for_samples()
    return watcher


def test_the_peak_counts_shared_pages_once(puppet, source):
    job = puppet(*RUN)
    job("held = hold(150)")
    pids = [job.pid, *job("[fork(), fork(), fork(lambda: touch(held))]")]
    truth = summed("Pss", pids)
    wait_for(lambda: report()["peak_memory_bytes"] > 0.95 * truth)
    job(f"[end(pid) for pid in {pids[1:]}]")
    stderr = job.finish()
    summary = report()
    assert summary["peak_memory_bytes"] == pytest.approx(truth, rel=0.05)
    assert summary["memory_limit_bytes"] == runvitals.snapshot().metrics["job.memory.limit_bytes"]
    assert [(p["pid"], p["role"]) for p in summary["processes"]] == [
        (pid, "worker" if index else "main") for index, pid in enumerate(pids)
    ]
    assert all(process["peak_rss_bytes"] > 150 * MIB for process in summary["processes"])
    assert all(finding["pids"] == pids[-1:] for finding in summary["findings"])  # it did copy
    later = cli("report", "out").stdout.splitlines()
    assert stderr.strip().splitlines() == [x for x in later if not x.startswith(ONLY_LATER)]


def test_without_pss_the_total_is_an_estimate_and_says_so(puppet):
    job = puppet(*RUN[:-1], "--no-pss", "--")
    job("held = hold(150); workers = [fork(), fork()]")
    wait_for_samples()
    job("[end(pid) for pid in workers]")
    assert "peak about 1" in job.finish()
    assert 150 < peak_mib() < 180
    recording = runvitals.load("out")
    assert set(recording.to_pandas()["job.memory.estimated"].dropna()) == {1}
    assert "pss_bytes" not in recording.to_pandas("processes")


@pytest.mark.parametrize("flags", [[], ["--child"]], ids=["main", "unseen child"])
def test_a_spike_between_samples_is_in_the_peak(start, flags):
    command = [
        sys.executable,
        EXAMPLES / "spike.py",
        "--mib=200",
        "--at=0.6",
        "--seconds=0",
        *flags,
    ]
    start(*steady(), *command).communicate()
    assert 295 < peak_mib() < 325


def test_a_workers_spike_between_samples_adds_to_the_rest_of_the_job(puppet):
    job = puppet(*RUN)
    job("signal.signal(signal.SIGUSR1, lambda *_: (spike(100), open('done', 'w')))")
    worker = job("fork()")
    job("held = hold(200)")
    wait_for_samples()
    recorder = records(kind="header")[0]["recorder"]["pid"]
    os.kill(recorder, signal.SIGSTOP)
    os.kill(worker, signal.SIGUSR1)
    wait_for(Path("done").exists)
    os.kill(recorder, signal.SIGCONT)
    wait_for_samples()
    assert 300 < peak_mib() < 330


def test_a_peak_that_a_tracker_clears_still_reaches_the_recording(puppet):
    job = puppet(*steady())
    wait_for(lambda: records(kind="sample"))
    job("tracker = runvitals.tracker('cpu'); spike(200); tracker.reset()")
    job.finish()
    assert 200 < peak_mib() < 235


def test_a_command_too_short_to_be_seen_has_no_made_up_peak():
    result = cli("run", "-o", "out", "--", "true")
    summary = report()
    assert "peak_memory_bytes" not in summary
    assert [(p["name"], p["role"]) for p in summary["processes"]] == [("true", "main")]
    assert "not measured" in result.stderr


def test_cpu_time_includes_children_and_orphans_that_were_never_sampled(puppet, source):
    job = puppet(*steady())
    job("fork_and_wait(lambda: burn(0.3))")
    job("fork_and_wait(lambda: open('pid', 'w', 1).write(f'{fork(lambda: burn(0.3))}\\n'))")
    orphan = psutil.Process(int(Path("pid").read_text()))
    orphan.kill()
    wait_for(lambda: not orphan.is_running())
    own = job("time.process_time()")
    job.finish()
    assert report()["nodes"][0]["cpu_seconds"] == pytest.approx(own + 0.6, abs=0.12)


def test_steps_and_phases_come_from_any_process_of_the_job(puppet):
    job = puppet(*RUN)
    job("with runvitals.phase('train'), runvitals.phase('sa\\x1bve'): runvitals.mark(step=7)")
    job("fork_and_wait(lambda: runvitals.mark(step=8))")
    job("evaluating = runvitals.phase('évaluer'); evaluating.__enter__()")
    wait_for_samples()
    os.kill(job.pid, signal.SIGKILL)
    assert "at step 8, in phase évaluer" in job.finish()
    recording = runvitals.load("out")
    marks = recording.to_pandas("marks")
    assert list(marks["phase"].dropna()) == ["train", "sa\x1bve", "train", "", "évaluer"]
    assert list(marks["step"].dropna()) == [7, 8]
    assert marks["pid"].nunique() == 2
    assert list(recording.to_pandas().iloc[-1][["step", "phase"]]) == [8, "évaluer"]


@pytest.mark.parametrize(
    ("ending", "phase"),
    [("raise", "save"), ("runvitals.mark(step=2); exit(1)", None), ("pass", None)],
    ids=["fatal", "handled", "handled, and the job succeeds"],
)
def test_a_job_that_fails_of_an_exception_names_the_phase_it_came_from(ending, phase):
    run_python(f"""
import runvitals
try:
    with runvitals.phase("train"), runvitals.phase("save"): raise MemoryError
except MemoryError: {ending}
""")
    assert report().get("phase") == phase


def test_a_forked_child_does_not_return_to_its_parents_phase(puppet):
    job = puppet(*RUN)
    job("with runvitals.phase('load'): fork_and_wait(runvitals.phase('decode')(lambda: None))")
    wait_for_samples()
    assert "phase" not in report()


def test_marks_do_nothing_without_a_recording(caplog):
    with runvitals.phase("train"):
        assert runvitals.mark(step=1) is None
    assert (os.listdir(), caplog.messages) == ([], [])


def test_a_bad_step_costs_one_warning():
    result = run_python(
        "import runvitals\nfor s in (3, 'x', float('nan'), 2**70): runvitals.mark(s)"
    )
    assert (result.returncode, len(warnings_in(result.stderr)), report()["step"]) == (0, 1, 3)


def test_a_full_channel_drops_and_counts_but_never_blocks(puppet):
    job = puppet(*RUN)
    wait_for_samples()
    recorder = records(kind="header")[0]["recorder"]["pid"]
    os.kill(recorder, signal.SIGSTOP)
    job("for step in range(60_000): runvitals.mark(step=step)")
    os.kill(recorder, signal.SIGCONT)
    wait_for_samples()
    delivered = report()["step"] + 1
    job("runvitals.mark(step=60_000)")
    assert "dropped" in job.finish()
    assert (report()["step"], report()["dropped_marks"]) == (60_000, 60_000 - delivered)


def test_a_variable_that_names_an_ordinary_file_does_not_get_it_written(monkeypatch):
    Path("weights").write_text("precious")
    monkeypatch.setenv("RUNVITALS_MARKS", "weights:/no/such/fifo")
    runvitals.mark(step=1)
    assert Path("weights").read_text() == "precious"


def test_watch_records_a_running_job_without_its_past(puppet, start, source):
    job = puppet()
    job("spike(300); burn(1)")
    watcher = watch(start, job)
    job("held = hold(50)")
    wait_for_samples()
    assert report()["outcome"] == {"kind": "running"}
    job.finish()
    stdout, stderr = watcher.communicate()
    assert (watcher.returncode, len(stderr.splitlines())) == (0, 1)
    assert stdout.startswith("puppet.py ended after")
    summary = report()
    assert summary["outcome"] == {"kind": "ended"}
    assert 50 < peak_mib() < 80
    assert summary["processes"][0]["peak_rss_bytes"] < 80 * MIB
    assert summary["nodes"][0]["cpu_seconds"] < 0.9


def test_interrupting_watch_stops_only_the_recording(puppet, start):
    job = puppet()
    watcher = watch(start, job)
    watcher.terminate()
    assert "was still running" in watcher.communicate()[0]
    assert (watcher.returncode, job("1 + 1")) == (0, 2)
    assert report()["outcome"] == {"kind": "ended", "detached": True}


def test_record_watches_the_block_from_outside(puppet, source):
    job = puppet()
    job("spike(300); runvitals.record; before = dict(os.environ), os.listdir('/proc/self/fd')")
    job("block = runvitals.record('out', interval=0.05); folder = block.__enter__()")
    assert psutil.Process(job.pid).children() == []
    assert job("len(os.listdir('/proc/self/task'))") == 2  # with the probe's
    job("held = hold(50); runvitals.mark(step=4); block.__exit__(None, None, None)")
    assert job("before == (dict(os.environ), os.listdir('/proc/self/fd'))")
    summary = report(job("folder"))
    assert (summary["outcome"], summary["step"]) == ({"kind": "ok"}, 4)
    assert [process["pid"] for process in summary["processes"]] == [job.pid]
    assert 50 < peak_mib() < 85
    assert job.finish() == ""


@pytest.mark.parametrize(
    ("body", "code", "outcome"),
    [
        ("raise KeyError", 1, {"kind": "failed", "exception": "KeyError"}),
        ("raise SystemExit", 0, {"kind": "ok", "exit_code": 0}),
        ("raise SystemExit(5)", 5, {"kind": "failed", "exit_code": 5}),
        ("os.kill(os.getpid(), 9)", -9, {"kind": "ended"}),
        ("os.fork() or exit(3); os.wait()", 0, {"kind": "ok"}),
    ],
)
def test_how_a_recorded_block_ends(start, body, code, outcome):
    Path("msgspec.py").write_text("raise SystemExit('a file of the job, not for the recorder')")
    job = start(sys.executable, "-c", f"import os, runvitals\nwith runvitals.record('out'): {body}")
    job.communicate()
    assert (job.returncode, report()["outcome"]) == (code, outcome)


def test_record_under_run_feeds_both_and_counts_the_job_once(puppet):
    job = puppet(*RUN)
    job("held = hold(100)")
    job("with runvitals.record('inner'), runvitals.record('out'): runvitals.mark(step=3)")
    job.finish()
    assert report()["step"] == report("inner")["step"] == 3
    assert 100 < peak_mib() < 150
    assert [process["role"] for process in report()["processes"]].count("main") == 1


def test_watching_a_run_into_its_own_folder_counts_the_job_once(puppet, start):
    job = puppet(*RUN)
    job("held = hold(100)")
    watcher = start(RUNVITALS, "watch", job.process.pid, "-o", "out", "--interval", "0.05")
    wait_for(lambda: len(records(kind="columns")) >= 2 and len(records(kind="header")) == 2)
    job.finish(), watcher.communicate()
    assert report()["outcome"]["kind"] == "ok"
    assert 100 < peak_mib() < 130


def test_two_commands_of_one_batch_script_each_print_their_own_summary(puppet):
    batch = os.environ | {"SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
    failing, healthy = puppet(*RUN, env=batch), puppet(*RUN, env=batch)
    failing.tell("os._exit(3)")
    assert "exit code 3" in failing.finish()
    assert "exit code 0" in healthy.finish()


def test_a_rank_that_fails_after_the_nodes_summary_speaks_up(puppet):
    ranks = [puppet(*RUN, env=os.environ | {"RANK": n, "LOCAL_RANK": n}) for n in "01"]
    wait_for(lambda: len(records(kind="header")) == 2)
    assert "has been running" in ranks[0].finish()
    ranks[1].tell("os._exit(3)")
    assert "exit code 3" in ranks[1].finish()


def test_running_again_adds_an_attempt_and_overwrites_nothing():
    cli("run", "-o", "out", "--", "false")
    [first] = Path("out").glob("*.jsonl")
    content = first.read_bytes()
    cli("run", "-o", "out", "--", "true")
    assert first.read_bytes() == content
    assert [report()[key] for key in ("attempt", "attempts", "command")] == [2, 2, ["true"]]
    assert report("out", "--attempt", 1)["outcome"]["kind"] == "failed"
    assert set(runvitals.load("out").to_pandas()["attempt"]) == {1, 2}


def test_the_nodes_of_a_slurm_job_meet_in_one_folder(puppet):
    run = (*RUN[:2], "--interval", "0.05", "--")
    jobs = [
        puppet(*run, env=os.environ | {"SLURM_JOB_ID": "42", "SLURMD_NODENAME": node})
        for node in ("a", "b")
    ]
    jobs[0]("held = hold(100)")
    jobs[1].tell("os._exit(7)")
    jobs[1].process.wait()
    jobs[0].finish()
    summary = report(".runvitals/slurm-42")
    assert (summary["node"], summary["outcome"]["exit_code"]) == ("b", 7)
    assert [node["node"] for node in summary["nodes"]] == ["a", "b"]
    assert summary["peak_memory_bytes"] == summary["nodes"][0]["peak_memory_bytes"] > 100 * MIB


def test_ranks_that_each_have_a_run_print_one_summary_for_the_node(puppet):
    ranks = [puppet(*RUN, env=os.environ | {"RANK": n, "LOCAL_RANK": n}) for n in "01"]
    for rank in ranks:
        rank("held = hold(100)")
    wait_for(lambda: len(records(kind="header")) == 2 and peak_mib() > 200)
    assert ranks[1].finish() == ""
    stderr = ranks[0].finish()
    assert "main (ranks 0-1)" in stderr
    assert 200 < peak_mib() < 240


def test_the_default_folder_is_new_each_time_and_kept_out_of_git():
    Path("train.py").write_text("import sys; sys.exit(int(sys.argv[1]))")
    for code in (1, 2):
        cli("run", "--", sys.executable, "train.py", code)
    assert Path(".runvitals/.gitignore").read_text() == "*\n"
    assert len(list(Path(".runvitals").glob("*-train*"))) == 2
    assert "train.py ended with exit code 2" in cli("report").stdout
    assert report(".runvitals")["outcome"]["exit_code"] == 2


def test_no_secret_and_no_environment_reaches_the_record(start):
    script = "cat; :"
    child = f"sh -c '{script}' sh --password hunter2 --db https://me:s3cret@example.com/x; :"
    environment = os.environ | {"MY_SETTING": "from-the-environment"}
    command = ["sh", "-c", child, "sh", "--api-key", "k3y-value", "hf_" + "Zq" * 17]
    job = start(RUNVITALS, "run", "--interval", "0.05", "--", *command, env=environment)
    [file] = wait_for(lambda: list(Path(".runvitals").glob("*/*.jsonl")))
    wait_for(lambda: any(each["name"] == "cat" for each in records(file.parent, "process")))
    kept = job.communicate()[1] + str(file) + file.read_text()
    assert kept.count("example.com") >= 2
    for secret in ("hunter2", "s3cret", "k3y-value", "ZqZq", "MY_SETTING", "from-the-environment"):
        assert secret not in kept


def test_a_limit_is_stored_with_the_code_of_its_source(puppet, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    live = cli_json("snapshot")["sources"]["job.memory.limit"]
    puppet(*RUN)
    wait_for_samples()
    assert live["code"] in ("slurm", "cgroup")  # a cgroup's limit, if there is one, comes first
    assert records(kind="sources")[-1]["codes"]["job.memory.limit"] == live["code"]
    assert report()["nodes"][0]["memory_limit_code"] == live["code"]
