"""NVML through the real pynvml, against the stand-in library."""

import json
import os

import psutil
import pytest

from runvitals.core.device_catalogue import DEVICE_METRICS

from support import GIB, MIB, cli, cli_json, python_in_pid_namespace, warnings_in
from support.hardware import (
    BIG,
    BIG_BYTES,
    IMPORT_FAKE_TORCH,
    LOST,
    MISMATCH,
    NO_PERMISSION,
    NOT_LOADED,
    NOT_SUPPORTED,
    SMALL,
    SMALL_BYTES,
)

SLICES = ["MIG-cccc2222-2222-2222-2222-222222222222", "MIG-dddd3333-3333-3333-3333-333333333333"]


def devices(*flags):
    return cli_json("snapshot", *flags)["devices"]


def seen_with(job, value):
    """The index and id of each device. One job serves many values, since NVML ignores them."""
    job(f"os.environ['CUDA_VISIBLE_DEVICES'] = {value!r}")
    return [tuple(pair) for pair in job("[(d.index, d.id) for d in runvitals.snapshot().devices]")]


@pytest.mark.parametrize("driver", ["new", "old"])
def test_every_figure_in_its_unit(nvml, libraries, monkeypatch, driver):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries / driver))
    big, small = devices()
    assert {key: big[key] for key in ("id", "kind", "index", "name", "unified")} == {
        "id": BIG, "kind": "cuda", "index": 0, "name": "NVIDIA RTX 3090", "unified": False,
    }  # fmt: skip
    assert big["metrics"] == {
        "memory.total_bytes": BIG_BYTES,
        "memory.used_bytes": GIB if driver == "new" else GIB + GIB // 4,
        "memory.free_bytes": BIG_BYTES - GIB - GIB // 4,
        "memory.utilisation_ratio": 0.4,
        "utilisation_ratio": 0.87,
        "power_watts": 251.5,
        "power_limit_watts": 350,
        "energy_joules": 9000,
        "temperature_celsius": 61,
        **{f"throttled.{why}": 0 for why in ("power_cap", "thermal", "hardware", "setting")},
        **{f"health.{name}": 0 for name in ("lost", "reset_required", "reboot_required")},
        **{f"health.{name}": 0 for name in ("uncorrected_errors", "remap_pending", "remap_failed")},
    }
    assert sorted([*big["metrics"], *big["missing"]]) == sorted(DEVICE_METRICS)
    assert big["missing"]["memory.job_bytes"] == "no process of a job was read"
    assert (small["index"], small["metrics"]["memory.total_bytes"]) == (1, SMALL_BYTES)


@pytest.mark.parametrize("value", ["1", "1,0", SMALL[:9]])
def test_the_first_visible_device_is_cuda_0(nvml, monkeypatch, value):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    first = devices()[0]
    assert (first["index"], first["metrics"]["memory.total_bytes"]) == (0, SMALL_BYTES)


def test_every_form_of_visible_devices(nvml, puppet):
    twin = "GPU-bbbb2222-1111-1111-1111-111111111111"
    nvml.set(count=3)
    nvml.add(2, twin, "NVIDIA GTX 1080", SMALL_BYTES)
    job = puppet()
    expected = {
        "": [], "-1": [], "none": [], "3": [], "9" * 5000: [], "GPU-bbbb": [], "1,0,1": [],
        f"{SMALL},{SMALL[:9]}": [], " 2 , 0": [twin, BIG], "0,2,-1,1": [BIG, twin], "1,": [SMALL],
        "1,7,0": [SMALL], "1gpu2,2ampere": [SMALL, twin], f"{twin},{BIG[:6]}": [twin, BIG],
        f"{BIG},GPU-bbbb,{twin}": [BIG], f"{SMALL},0": [SMALL, BIG],
    }  # fmt: skip
    seen = {value: seen_with(job, value) for value in expected}
    assert seen == {value: list(enumerate(ids)) for value, ids in expected.items()}


def test_another_process_sees_by_its_own_variables(nvml, puppet):
    job = puppet(env=os.environ | {"CUDA_VISIBLE_DEVICES": "1"})
    assert [device["id"] for device in devices("--pid", job.pid)] == [SMALL]


def test_once_cuda_has_started_its_order_is_the_order(nvml, puppet):
    job = puppet()
    job(f"{IMPORT_FAKE_TORCH}; torch = fake_torch.install(uuids=fake_torch.UUIDS[::-1])")
    assert seen_with(job, "0,1") == [(0, BIG), (1, SMALL)]
    assert "another order" in job("runvitals.snapshot().sources['devices.nvidia'].notes")[0]
    assert job("torch.cuda.started or torch.mps.started or torch.xpu.started") is False
    job("torch.cuda.hold(5, 7)")
    assert seen_with(job, "0,1") == [(0, SMALL), (1, BIG)]
    assert job("runvitals.snapshot().devices[0].metrics['allocator.reserved_bytes']") == 7


def test_a_mig_slice_has_its_own_figures(nvml, puppet):
    nvml.set(0, mig=1, memory=NO_PERMISSION, processes=NO_PERMISSION, utilisation=NOT_SUPPORTED)
    for number, uuid, instance in [(100, SLICES[0], "7 0"), (103, SLICES[1], "9 0")]:
        nvml.set(number, handle="", uuid=uuid, name="A100 MIG 1g.5gb", instance=instance)
        nvml.use(number, 100 * MIB, total=4864 * MIB, reserved=0)
    first, second, whole = devices()
    assert [first["id"], second["id"], whole["id"]] == [*SLICES, SMALL]
    assert first["metrics"]["memory.total_bytes"] == 4864 * MIB
    assert first["metrics"]["temperature_celsius"] == 61
    assert first["missing"]["utilisation_ratio"] == "NVML: Not Supported"
    assert "energy_joules" in first["missing"]  # or two slices would count it twice
    job = puppet()
    expected = {SLICES[1]: SLICES[1], SLICES[1][:8]: SLICES[1], f"MIG-{BIG}/9/0": SLICES[1]}
    expected |= {"0": SLICES[0], BIG: SLICES[0], "1": SMALL}
    seen = {value: seen_with(job, value) for value in expected}
    assert seen == {value: [(0, uuid)] for value, uuid in expected.items()}


@pytest.mark.parametrize(
    ("query", "lost"),
    [
        ("power", ["power_watts"]),
        ("energy", ["energy_joules"]),
        ("temperature", ["temperature_celsius"]),
        ("memory", ["memory.total_bytes", "memory.used_bytes", "memory.free_bytes"]),
        ("utilisation", ["memory.utilisation_ratio", "utilisation_ratio"]),
    ],
)
def test_each_query_fails_alone(nvml, query, lost):
    nvml.set(0, **{query: NOT_SUPPORTED})
    broken, sound = devices()
    assert [name for name in sound["metrics"] if name not in broken["metrics"]] == lost
    assert all(broken["missing"][name].startswith("NVML: ") for name in lost)
    assert not broken["unified"]


def test_throttle_reasons(nvml, puppet):
    job = puppet()
    expected = {0x1: [], 0x1000: [], 0x4: ["power_cap"], 0x48: ["thermal", "hardware"]}
    expected |= {0x20: ["thermal"], 0x80: ["hardware"], 0x2: ["setting"]}
    for bits, causes in expected.items():
        nvml.set(0, reasons=bits)
        metrics = job("runvitals.snapshot().devices[0].metrics")
        assert [k[10:] for k, on in metrics.items() if k.startswith("throttled.") and on] == causes


RAM = psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("name", "memory"),
    [
        ("NVIDIA GB10", NOT_SUPPORTED),
        ("NVIDIA GB10", "0 0 0 0"),
        ("Orin (nvgpu)", NOT_SUPPORTED),
        ("A chip to come", f"{RAM} 0 5 {RAM - 5}"),
    ],
)
def test_a_gpu_that_shares_ram_shows_the_hosts_one_pool(nvml, name, memory):
    nvml.set(0, name=name, memory=memory)
    snapshot = cli_json("snapshot")
    host, (shared, discrete) = snapshot["metrics"], snapshot["devices"]
    assert (shared["unified"], discrete["unified"]) == (True, False)
    assert shared["metrics"]["memory.total_bytes"] == host["host.memory.total_bytes"] == RAM
    assert shared["metrics"]["memory.free_bytes"] == host["host.memory.available_bytes"]
    assert shared["metrics"]["utilisation_ratio"] == 0.87


@pytest.mark.parametrize("memory", [LOST, "0 0 0 0", "100 0 200 0", f"{2**64 - 1} 0 0 0"])
def test_a_discrete_card_whose_query_fails_stays_unknown(nvml, memory):
    nvml.set(0, memory=memory)
    card = devices()[0]
    assert not card["unified"]
    assert {"memory.total_bytes", "memory.free_bytes"} <= card["missing"].keys()


def test_a_discrete_card_of_nearly_the_hosts_size_is_not_the_host(nvml):
    nvml.use(0, GIB, total=RAM + 16 * MIB)
    assert not devices()[0]["unified"]


def test_a_closed_board_is_not_counted_and_a_lost_one_is(nvml):
    nvml.set(0, handle=NO_PERMISSION)
    assert [(device["index"], device["id"]) for device in devices()] == [(0, SMALL)]
    nvml.set(0, handle=LOST)
    lost, sound = devices()
    assert (lost["metrics"], sound["index"]) == ({"health.lost": 1}, 1)
    assert lost["missing"]["memory.total_bytes"] == "NVML: GPU is lost"


@pytest.mark.parametrize("driver", ["new", "old"])
def test_the_jobs_share_is_that_of_its_processes(nvml, puppet, libraries, monkeypatch, driver):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries / driver))
    job = puppet()
    worker = job("os.fork() or signal.pause()")
    nvml.set(0, processes=f"{job.pid} {300 * MIB} {worker} {200 * MIB} {os.getpid()} {GIB}")
    nvml.set(1, processes=f"{job.pid} {50 * MIB}")
    snapshot = cli_json("snapshot", "--pid", job.pid)
    shares = [device["metrics"]["memory.job_bytes"] for device in snapshot["devices"]]
    assert shares == [500 * MIB, 50 * MIB]
    assert [each["device_memory_bytes"] for each in snapshot["processes"]] == [350 * MIB, 200 * MIB]
    assert "350 MiB" in cli("snapshot", "--pid", job.pid).stdout


@pytest.mark.parametrize("size", [0, 2**64 - 1])
def test_a_share_that_the_driver_withholds_is_unknown(nvml, puppet, size):
    job = puppet()
    nvml.set(0, processes=f"{job.pid} {size}")
    device = devices("--pid", job.pid)[0]
    assert (device["used_by_job"], "memory.job_bytes" in device["missing"]) == (True, True)


@pytest.mark.parametrize(
    ("listed", "share"),
    [("28290 700", None), ("28290 700 1 900", None), ("1 700", 700)],
    ids=["the host's PID", "and a host PID that equals ours", "our own PID"],
)
def test_in_a_pid_namespace_the_hosts_pids_are_never_taken_for_ours(nvml, listed, share):
    if share and os.path.exists("/dev/nvidiactl"):
        pytest.skip("beside a real driver, a listed process must really hold a device")
    nvml.set(0, processes=listed)
    script = (
        "import runvitals; print(runvitals.snapshot().devices[0].metrics.get('memory.job_bytes'))"
    )
    assert python_in_pid_namespace("-c", script) == f"{share}\n"


def test_a_board_that_gives_nothing_is_the_reason_for_no_devices(nvml, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", BIG)
    nvml.set(0, mig=1)
    assert "MIG mode" in cli_json("snapshot")["missing"]["devices"]
    nvml.set(0, handle=LOST)
    assert "GPU is lost" in cli_json("snapshot")["missing"]["devices"]


def test_what_was_learnt_of_a_device_outlasts_a_failed_query(nvml, puppet):
    job = puppet()
    job("verdict = lambda: [(d.unified, d.used_by_job) for d in runvitals.snapshot().devices][0]")
    nvml.set(0, memory=f"{RAM} 0 5 {RAM - 5}", processes=f"{os.getpid()} 5")
    assert job("verdict()") == [True, False]
    nvml.set(0, memory=LOST, processes="")
    assert job("verdict()") == [True, False]
    nvml.set(0, processes=f"{2**30} 5")  # now it could be the job
    assert job("verdict()") == [True, None]


def test_a_fork_starts_nvml_anew(nvml, puppet):
    job = puppet()
    job("total = lambda: runvitals.snapshot(pid=parent).devices[0].metrics['memory.total_bytes']")
    job("parent = os.getpid(); total()")
    job(f"child = os.fork() or os._exit(total() == {BIG_BYTES})")
    assert job("os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])") == 1
    assert job.finish() == ""


def test_a_library_without_a_driver_is_no_fault(nvml):
    nvml.set(init=NOT_LOADED)
    snapshot = cli_json("snapshot")
    assert (snapshot["devices"], snapshot["missing"]["devices"]) == ([], "no device found")


@pytest.mark.parametrize(("init", "reason"), [(MISMATCH, "mismatch"), ("hang", "does not answer")])
def test_a_broken_driver_costs_one_warning_and_nothing_else(nvml, init, reason):
    nvml.set(init=init)
    result = cli("snapshot", "--json")
    snapshot, [warning] = json.loads(result.stdout), warnings_in(result.stderr)
    assert reason in warning
    assert reason in snapshot["missing"]["devices"]
    assert (snapshot["devices"], snapshot["metrics"]["host.memory.total_bytes"]) == ([], RAM)


def test_a_copy_of_a_machine_has_none_of_this_ones_devices(nvml, macmon):
    os.makedirs("copy/proc")
    assert (devices("--root", "copy"), macmon.starts()) == ([], [])


def test_without_a_gpu_the_binding_is_not_even_imported(puppet):
    job = puppet()
    if job("len(runvitals.snapshot().devices)"):
        pytest.skip("this machine has a GPU")
    assert job("'pynvml' in __import__('sys').modules") is False
