import re
import subprocess

import msgspec
import pytest

from runvitals.core.codes import Reason
from runvitals.core.snapshot import Snapshot
from runvitals.doctor.hazards import find_hazards
from runvitals.doctor.ways_in import Trial, describe_ways_in
from runvitals.recorder.trial import try_ways_in

from support import GIB, MIB, assert_one_clear_line, cli, cli_json
from support.hardware import BIG_BYTES, LOST, MISMATCH, NO_PERMISSION, NOT_LOADED
from support.machine import Machine


def readings(*flags):
    return {each["topic"]: each for each in cli_json("doctor", *flags)["readings"]}


def warnings(*flags, **options):
    return [each["kind"] for each in cli_json("doctor", *flags, **options)["warnings"]]


def test_it_names_the_source_of_every_kind_of_reading(source):
    found = readings()
    assert found.keys() >= {"host.memory", "cgroup.memory", "processes", "devices.nvidia"}
    assert found["host.memory"]["source"] == found["processes"]["source"] == source
    assert found["job.memory.used"]["source"] == "pss"
    assert all(each["source"] or each["skipped"] for each in found.values())


def test_a_skipped_source_has_its_reason_and_its_fix(macmon, nvml):
    macmon.act("crash"), nvml.set(init=MISMATCH)
    result = cli("doctor")
    assert (result.returncode, result.stderr) == (0, "")
    for words in ["skipped macmon: exited with status 101", "fix: try `macmon pipe", "reboot"]:
        assert words in result.stdout
    memory = readings()["host.memory"]
    assert (memory["source"], memory["skipped"][0]["source"]) == ("procfs", "macmon")


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (MISMATCH, "version_mismatch", "reboot"),
        (NO_PERMISSION, "denied", "--gres"),
        (NOT_LOADED, "missing", "kernel module"),
        (LOST, "failed", "Xid"),
    ],
)
def test_a_drivers_failure_has_a_code_that_picks_its_fix(nvml, error, code, words):
    nvml.set(init=error)
    [skipped] = readings()["devices.nvidia"]["skipped"]
    assert skipped["code"] == code
    assert words in skipped["fix"]


def test_a_machine_without_a_disk_is_not_told_to_mend_its_proc():
    machine = Machine()
    machine.write("proc/diskstats", "")
    skipped = readings("--root", machine.root)["host.io"]["skipped"][0]
    assert skipped["reason"] == "no disk is visible" and "local disks" in skipped["fix"]


def test_the_words_of_a_reason_do_not_pick_its_fix(monkeypatch):
    monkeypatch.setenv("RUNVITALS_MACMON", "/only Linux has/macmon")
    assert "point RUNVITALS_MACMON" in readings()["host.memory"]["skipped"][0]["fix"]


def test_a_mac_is_told_how_to_get_macmon(mac):
    assert "brew install macmon" in readings()["host.memory"]["skipped"][0]["fix"]


def test_limits_come_with_their_origin():
    machine = Machine()
    machine.memory("/job", limit=8 * GIB, anon=7 * GIB + 900 * MIB)
    machine.memory("/job/task", anon=GIB)
    machine.write("sys/fs/cgroup/job/memory.high", 6 * GIB)
    machine.cpu("/job/task", cores=4)
    machine.write("proc/stat", "cpu  1 0 0 0 0 0 0\n" + "".join(f"cpu{n} 0\n" for n in range(64)))
    text = cli("doctor", "--root", machine.root).stdout
    for words in [
        "6.0 GiB, from cgroup v2 /job memory.high",
        "4, from cgroup quota",
        "OMP_NUM_THREADS=4",
    ]:
        assert words in text
    limits = cli_json("doctor", "--root", machine.root)["limits"]
    codes = {each["name"]: each.get("code") for each in limits}
    assert (codes["job.memory.limit_bytes"], codes["job.cpu.limit_cores"]) == (
        "memory_high",
        "cgroup",
    )
    assert warnings("--root", machine.root) == ["little_headroom", "memory_high", "cpu_quota"]


@pytest.mark.parametrize(
    ("total", "used", "disk", "expected"),
    [
        (64 * MIB, 0, GIB, ["small_shm"]),
        (8 * GIB, 7.5 * GIB, 0, ["shm_full", "little_disk"]),
        (8 * GIB, 4 * GIB, GIB, []),
    ],
)
def test_shm_and_disk(total, used, disk, expected):
    metrics = {"job.memory.limit_bytes": GIB, "host.disk.free_bytes": disk}
    metrics |= {"host.shm.total_bytes": total, "host.shm.used_bytes": used}
    snapshot = Snapshot(
        node="a", time=0, metrics=metrics, processes=[], devices=[], missing={}, sources={}
    )
    assert [each.kind for each in find_hazards(snapshot)] == expected


def test_devices_that_are_full_hot_lost_or_hidden(nvml, monkeypatch):
    def of_devices():
        return [kind for kind in warnings() if kind.startswith("device_")]

    assert of_devices() == []
    nvml.use(0, BIG_BYTES - GIB)
    nvml.set(0, reasons=0x40, name="[red]\x1b[2J"), nvml.set(1, memory=LOST)
    assert of_devices() == ["device_full", "device_throttled", "device_memory_unknown"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0;1,oops")
    text = cli("doctor").stdout
    assert "hides 1 of 2 devices: 'oops' is not one device" in text
    assert ("[red]\\x1b[2J" in text, "\x1b" in text) == (True, False)


def test_a_machine_with_nothing_to_read_is_still_examined(tmp_path):
    (tmp_path / "proc").mkdir()
    assert warnings("--root", tmp_path) == ["memory_unknown"]
    assert cli("doctor", "--root", tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("facts", "way", "is_open", "fix"),
    [
        ({"has_folder": False}, 0, False, "/dev/shm"),
        ({"probe_loads": False}, 0, False, "install runvitals"),
        ({"probe_answers": False}, 0, True, "ulimit -v"),
        ({"py_spy_failure": (Reason.NOT_INSTALLED, "")}, 1, False, "pip install py-spy"),
        ({"py_spy_failure": (Reason.FAILED, "")}, 1, False, "upgrade"),
        ({"py_spy_failure": (Reason.DENIED, "")}, 1, False, "SYS_PTRACE"),
        ({"py_spy_failure": (Reason.DENIED, ""), "yama_scope": 2}, 1, False, "ptrace_scope=1"),
        ({"py_spy_failure": (Reason.DENIED, ""), "platform": "darwin"}, 1, False, "sudo"),
        ({"stderr_is_file": False}, 2, False, "2>job.err"),
    ],
)
def test_a_way_in_that_is_not_fully_open_has_its_fix(facts, way, is_open, fix):
    all_open = Trial("python", "linux", 0, True, True, True, True)
    ways = describe_ways_in(msgspec.structs.replace(all_open, **facts))
    assert [each.fix is not None for each in ways] == [index == way for index in range(3)]
    assert ways[way].open == is_open and fix in ways[way].fix


def test_ways_in_are_unknown_where_no_python_can_be_started(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path))
    probe, py_spy, _ = describe_ways_in(try_ways_in())
    assert (probe.open, py_spy.open) == (None, None)
    assert probe.detail.endswith("could not be started: Permission denied")


def test_the_ways_in_are_tried(tmp_path):
    with open(tmp_path / "err", "w") as file:
        shown = cli("doctor", capture_output=False, stdout=subprocess.PIPE, stderr=file).stdout
    assert re.search(r"probe +open: in .* too\s+py-spy .*\s+stderr +open", shown, re.DOTALL)


def test_a_wrong_pid_is_one_clear_line():
    assert_one_clear_line(cli("doctor", "--pid", 2**31 - 5), "no running process")


def test_a_card_without_faults_is_not_said_to_lack_its_last_xid(nvml):
    text = cli("doctor").stdout
    assert "cuda:0" in text and "health.last_" not in text
