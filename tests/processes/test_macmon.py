"""macmon as a real child process, played by a stand-in."""

import json
import os
import signal

import psutil
import pytest

from runvitals.sampling.poller import PENDING

from support import (
    GIB,
    PROJECT,
    RUN,
    cli,
    cli_json,
    records,
    report,
    wait_for,
    wait_for_samples,
    warnings_in,
)
from support.hardware import MAC_RAM, MACMON_LINE, sources_over_time

CAPTURES = PROJECT.parent / "shared" / "captures" / "macmon"
RAM = psutil.virtual_memory().total


def with_memory(**fields):
    return MACMON_LINE | {"memory": MACMON_LINE["memory"] | fields}


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for_sources(*turns):
    """Until macmon's first line, the next source stands in."""
    wait_for(lambda: sources_over_time("host.memory")[-len(turns) :] == list(turns))


def why_macmon_is_skipped():
    return records(kind="sources")[-1]["skipped"]["host.memory"][0]["reason"]


def test_every_figure(macmon):
    snapshot = cli_json("snapshot")
    metrics, gpu = snapshot["metrics"], snapshot["devices"][-1]
    assert {name: value for name, value in metrics.items() if ".chip." in name} == {
        "host.chip.efficiency_utilisation_ratio": 0.3,
        "host.chip.performance_utilisation_ratio": 0.7,
        "host.chip.cpu_power_watts": 3,
        "host.chip.cpu_temperature_celsius": 50.5,
        "host.chip.system_power_watts": 31,
    }
    assert (gpu["kind"], gpu["unified"]) == ("mps", True)
    assert gpu["metrics"] == {
        "memory.total_bytes": MAC_RAM,
        "memory.used_bytes": 6 * GIB,
        "memory.free_bytes": 30 * GIB,
        "utilisation_ratio": 0.8,
        "scaled_utilisation_ratio": 0.4,
        "power_watts": 20,
        "temperature_celsius": 60.5,
    }
    assert (metrics["host.memory.available_bytes"], metrics["host.swap.used_bytes"]) == (
        30 * GIB,
        0,
    )
    assert snapshot["sources"]["host.memory"]["source"] == "macmon"
    assert all(map(is_gone, macmon.starts()))
    assert "system power 31 W" in cli("snapshot").stdout


@pytest.mark.skipif(not CAPTURES.exists(), reason="../shared/captures is not there")
@pytest.mark.parametrize(
    ("name", "gpu", "efficiency"), [("pipe-v0.6", 0.0215, 0.0827), ("pipe-2026-08", 0.09, 0.18)]
)
def test_the_old_and_the_new_schema(macmon, name, gpu, efficiency):
    macmon.say((CAPTURES / f"{name}.jsonl").read_bytes())
    snapshot = cli_json("snapshot")
    metrics, device = snapshot["metrics"], snapshot["devices"][-1]["metrics"]
    assert metrics["host.memory.total_bytes"] == 25769803776
    assert metrics["host.memory.available_bytes"] == 25769803776 - 20985479168
    assert metrics["host.swap.used_bytes"] == 2602434560
    assert metrics["host.chip.efficiency_utilisation_ratio"] == efficiency
    assert (device["utilisation_ratio"], device["scaled_utilisation_ratio"]) == (gpu, 0.0215)
    assert (device["power_watts"], device["temperature_celsius"]) == (0.0175, 36.9517)


def test_a_bad_field_other_than_memory_fails_alone(macmon):
    bad = {"temp": {"cpu_temp_avg": 0, "gpu_temp_avg": 9000}, "sys_power": 0, "cpu_power": None}
    bad |= {"gpu_active_ratio": "x", "gpu_scaled_ratio": -1, "gpu_usage_ratio": 0.25, "new": [{}]}
    macmon.say(with_memory(swap_total=None) | bad | {"ecpu_active_ratio": True, "ecpu_usage": []})
    snapshot = cli_json("snapshot")
    metrics, gpu = snapshot["metrics"], snapshot["devices"][-1]
    assert [k for k in metrics if ".chip." in k] == ["host.chip.performance_utilisation_ratio"]
    assert (metrics["host.memory.total_bytes"], "host.swap.used_bytes" in metrics) == (
        MAC_RAM,
        False,
    )
    assert (gpu["metrics"]["utilisation_ratio"], "temperature_celsius" in gpu["missing"]) == (
        0.25,
        True,
    )


FAULTS = {
    "was not found": lambda macmon: macmon.program.unlink(),
    "not an executable": lambda macmon: macmon.program.chmod(0o644),
    "Exec format error": lambda macmon: macmon.program.write_bytes(b"\xcf\xfa\xed\xfe"),
    "exited with status 101: thread 'main' panicked": lambda macmon: macmon.act("crash"),
    "does not answer": lambda macmon: macmon.act("hang"),
    "other than a JSON object": lambda macmon: macmon.say(b"\xff\x1b[2J rubbish"),
    "line without end": lambda macmon: macmon.say(b"[" * 300_000),
    "no RAM": lambda macmon: macmon.say({"memory": []}),
    "0 bytes of RAM": lambda macmon: macmon.say(with_memory(ram_total=0, ram_usage=0)),
    "36 bytes of RAM": lambda macmon: macmon.say(with_memory(ram_total=36, ram_usage=6)),
    "impossible amount": lambda macmon: macmon.say(with_memory(ram_usage=MAC_RAM + 1)),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_whatever_is_wrong_the_next_source_gives_the_true_total(macmon, reason):
    FAULTS[reason](macmon)
    result = cli("snapshot", "--json")
    snapshot, [warning] = json.loads(result.stdout), result.stderr.splitlines()
    assert (result.returncode, snapshot["metrics"]["host.memory.total_bytes"]) == (0, RAM)
    origin = snapshot["sources"]["host.memory"]
    [skipped] = origin["skipped"]
    assert (origin["source"], skipped["source"]) == ("procfs", "macmon")
    assert reason in skipped["reason"]
    assert reason in warning
    assert all(map(is_gone, macmon.starts()))


@pytest.mark.parametrize("fault", ["crash", "hang", "zero"])
def test_it_hands_over_and_takes_over_again(macmon, puppet, fault):
    job = puppet(*RUN)
    wait_for_sources("macmon")
    macmon.say(with_memory(ram_total=0)) if fault == "zero" else macmon.act(fault)
    wait_for_sources("macmon", "procfs")
    wait_for(lambda: why_macmon_is_skipped() != PENDING.reason)  # a late line is not yet a fault
    macmon.say(MACMON_LINE), macmon.act("ok")
    wait_for_sources("macmon", "procfs", "macmon")
    [warning] = warnings_in(job.finish())
    assert warning.endswith("using procfs")
    assert sources_over_time("host.memory").count("macmon") == 2
    column = records(kind="columns")[-1]["names"].index("host.memory.total_bytes")
    assert {sample["values"][column] for sample in records(kind="sample")} == {RAM, MAC_RAM}
    assert len(report()["processes"]) == 1
    assert all(map(is_gone, macmon.starts()))


def test_one_that_keeps_dying_after_three_lines_never_takes_turns(macmon, puppet):
    macmon.act(3)
    job = puppet(*RUN)
    wait_for(lambda: len(starts := macmon.starts()) == 3 and is_gone(starts[-1]))
    wait_for_samples()
    [warning] = warnings_in(job.finish())
    assert "exited with status 101" in warning
    turns = sources_over_time("host.memory")
    assert (turns.count("macmon") <= 1, turns[-1]) == (True, "procfs")


def test_one_that_stays_silent_is_ended_and_started_again(macmon, puppet):
    job = puppet(*RUN)
    wait_for_sources("macmon")
    macmon.act("hang")
    wait_for(lambda: len(macmon.starts()) == 2)
    assert is_gone(macmon.starts()[0])
    assert len(warnings_in(job.finish())) == 1


def test_even_a_hung_one_does_not_outlive_sigkill_of_us_or_linger_for_a_fork(macmon, puppet):
    job = puppet()
    job("runvitals.snapshot().time")
    macmon.act("hang")
    helpers = [child.pid for child in psutil.Process(job.pid).children()]
    assert macmon.starts()[0] in helpers
    job("os.fork() or signal.pause()")
    os.kill(job.pid, signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, helpers)))


@pytest.mark.parametrize("ending", ["sys.exit()", "os.kill(os.getpid(), 9)"])
def test_nor_does_one_behind_a_wrapper_with_a_group_of_its_own(macmon, puppet, monkeypatch, ending):
    wrapper = macmon.folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\nexec timeout 100 "{macmon.program}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("RUNVITALS_MACMON", str(wrapper))
    job = puppet()
    job("import sys; runvitals.snapshot()")
    macmon.act("hang")
    assert len(job("runvitals.snapshot().processes")) == 1
    job.tell(ending)
    wait_for(lambda: is_gone(macmon.starts()[0]))


def test_a_snapshot_inside_a_job_leaves_the_job_as_it_was(macmon, puppet, source):
    job = puppet(*RUN)
    job("import atexit; atexit.register(lambda: (time.sleep(0.1), runvitals.snapshot()))")
    job("reading, writing = os.pipe(); os.set_inheritable(writing, True)")
    job("runvitals.snapshot(); os.close(writing); os.set_blocking(reading, False)")
    assert job("os.read(reading, 1) == b''")
    assert len(cli_json("snapshot", "--pid", job.pid)["processes"]) == 1
    assert warnings_in(job.finish()) == []


def test_snapshots_share_one_macmon_which_is_no_part_of_the_job(macmon, puppet, source):
    job = puppet()
    for _ in range(3):
        assert job("len(runvitals.snapshot().processes)") == 1
    assert not job("[item.tag for item in runvitals.log_items() if 'worker' in item.tag]")
    assert len(macmon.starts()) == 1


def test_a_training_loop_never_starts_it(macmon, puppet):
    job = puppet()
    job("runvitals.tracker('mps').get_stats(); runvitals.log_items(extended=True)")
    assert (job.finish(), macmon.starts()) == ("", [])


def test_a_mac_without_macmon_reports_its_memory_and_its_gpu(mac):
    result = cli("snapshot", "--json")
    snapshot, [warning] = json.loads(result.stdout), warnings_in(result.stderr)
    assert "macmon was not found on PATH); using psutil" in warning
    gpu = snapshot["devices"][-1]
    assert (gpu["name"], gpu["unified"]) == ("Apple M3 Pro", True)
    assert gpu["metrics"]["memory.total_bytes"] == snapshot["metrics"]["host.memory.total_bytes"]
    assert gpu["metrics"]["memory.limit_bytes"] == 19069665280
    assert "macmon was not found" in gpu["missing"]["utilisation_ratio"]
    assert "macmon" not in gpu["missing"]["energy_joules"]


def test_a_mac_finds_macmon_on_its_path_and_heeds_a_raised_limit(mac, macmon, monkeypatch):
    monkeypatch.delenv("RUNVITALS_MACMON")
    monkeypatch.setenv("PATH", str(macmon.folder), prepend=os.pathsep)
    monkeypatch.setenv("MAC_WIRED_LIMIT_MB", "30720")
    metrics = cli_json("snapshot")["devices"][-1]["metrics"]
    assert (metrics["memory.limit_bytes"], metrics["power_watts"]) == (30 * GIB, 20)


def test_a_metal_that_does_not_answer_leaves_only_the_limit_unknown(mac, macmon, monkeypatch):
    monkeypatch.delenv("MAC_WORKING_SET")
    gpu = json.loads(cli("snapshot", "--json").stdout)["devices"][-1]
    assert "Metal has no device" in gpu["missing"]["memory.limit_bytes"]
    assert gpu["metrics"]["memory.total_bytes"] == MAC_RAM


def test_on_a_mac_a_jobs_memory_is_its_footprint(mac, macmon, puppet, monkeypatch):
    monkeypatch.setenv("MAC_FOOTPRINT", str(3 * GIB))
    job = puppet(*RUN)
    job("os.fork() or signal.pause()")
    snapshot = cli_json("snapshot", "--pid", job.pid)
    assert [process["footprint_bytes"] for process in snapshot["processes"]] == [3 * GIB] * 2
    assert snapshot["metrics"]["job.memory.used_bytes"] == 6 * GIB
    wait_for(lambda: len(records(kind="process")) == 2 and len(records(kind="device_rows")) > 1)
    [node] = report()["nodes"]
    assert (node["peak_memory_bytes"], node["peak_memory_basis"]) == (6 * GIB, "footprint")
    summary = cli("report", "out").stdout
    assert "peak footprint" in summary
    assert "it shares the host's memory" in summary
