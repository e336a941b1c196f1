"""Device figures in recordings, reports and summaries."""

import os

import pytest

import runvitals
from runvitals.recording import format
from runvitals.sources.devices import Card

from support import GIB, MIB, RUN, cli, records, report, wait_for, wait_for_samples, warnings_in
from support.hardware import BIG, BIG_BYTES, IMPORT_FAKE_TORCH, SMALL, latest_device_figures
from support.pages import Page
from support.streams import MadeUp


def card(used_by_job=True, id=BIG, **metrics):
    metrics = {name.replace("__", "."): value for name, value in metrics.items()}
    return Card(id=id, kind="cuda", name="A", index=0, used_by_job=used_by_job, metrics=metrics)


def reported():
    return report()["nodes"][0].get("devices", [])


def torch_job(puppet, **options):
    job = puppet(*RUN)
    job(f"{IMPORT_FAKE_TORCH}; torch = fake_torch.install(**{options!r})")
    return job


def test_the_summary_has_the_jobs_device_and_not_its_neighbours(nvml, puppet):
    nvml.set(1, processes=f"{os.getpid()} {GIB}")
    job = puppet(*RUN)
    wait_for(latest_device_figures)
    nvml.use(0, 12 * GIB)
    nvml.set(0, processes=f"{job.pid} {10 * GIB}", energy=9_000_000 + 7_200_000, reasons=0x20)
    wait_for(
        lambda: (
            len(records(kind="device_rows")) > 20 and "memory.job_bytes" in latest_device_figures()
        )
    )
    wait_for_samples(5)
    nvml.use(0, GIB), nvml.set(0, processes="")
    wait_for_samples()
    summary = job.finish()
    [device] = reported()
    assert (device["id"], device["memory_total_bytes"]) == (BIG, BIG_BYTES)
    assert (device["peak_job_memory_bytes"], device["peak_memory_bytes"]) == (10 * GIB, 12 * GIB)
    assert (device["mean_utilisation_ratio"], device["energy_joules"]) == (0.87, 7200)
    assert report()["processes"][0]["peak_device_memory_bytes"] == 10 * GIB
    for words in [
        "cuda:0, NVIDIA RTX 3090\n",
        "peak 10.0 GiB of 23.7 GiB",
        "87% utilised",
        "2.0 Wh",
    ]:
        assert words in summary
    assert ("GTX 1080" in summary, "1 visible device" in summary) == (False, True)
    frame = runvitals.load("out").to_pandas("devices")
    assert frame.groupby("id")["memory.used_bytes"].max().to_dict() == {BIG: 12 * GIB, SMALL: GIB}


def test_granted_gpus_that_stood_idle_are_counted(nvml, puppet, monkeypatch):
    for name, value in {"JOB_ID": "7", "GPUS_ON_NODE": "2", "MEM_PER_GPU": "1024"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    nvml.set(1, utilisation="0 0")
    job = puppet(*RUN)
    nvml.set(0, processes=f"{job.pid} {GIB}")
    wait_for(lambda: "memory.job_bytes" in latest_device_figures())
    summary = job.finish()
    assert "Granted    2.0 GiB of memory" in summary
    assert "2 GPUs (1 used, 1 idle)" in summary
    assert "#SBATCH --mem-per-gpu=" in summary
    assert f"<code>{report()['request']['line']}</code>" in Page().markup


def test_where_pids_say_nothing_the_visible_devices_are_shown_as_such(nvml, puppet, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    nvml.set(1, processes=f"{2**30} {GIB}")
    job = puppet(*RUN)
    wait_for(latest_device_figures)
    summary = job.finish()
    [device] = reported()
    assert (device["id"], device["index"], "peak_job_memory_bytes" in device) == (SMALL, 0, False)
    assert "peak 1.0 GiB of 7.9 GiB, by all processes" in summary


def test_a_hidden_device_that_the_job_turns_out_to_use_is_recorded(nvml, puppet, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    job = puppet(*RUN)
    nvml.set(1, processes=f"{job.pid} {GIB}")
    wait_for(lambda: "power_watts" in latest_device_figures())
    assert f"{SMALL[:12]}, NVIDIA GTX 1080" in job.finish()
    assert [(device["id"], device.get("index")) for device in reported()] == [(SMALL, None)]


def test_marks_carry_torchs_figures_to_the_device_with_that_uuid(nvml, puppet):
    job = torch_job(puppet, uuids=[SMALL[4:], BIG[4:]])
    job("runvitals.mark(step=0)")
    assert job("torch.cuda.started or torch.xpu.started or torch.mps.started") is False
    wait_for(latest_device_figures)
    job(f"torch.cuda.hold({3 * GIB}, {4 * GIB}); torch.cuda.hold(1, 4, 1, num_alloc_retries=2)")
    job("runvitals.tracker('cuda:0').reset(); runvitals.mark()")  # the reset must not lose the peak
    job.tell("with runvitals.phase('step'): torch.cuda.hold(1, 4, num_ooms=1); raise MemoryError")
    summary = job.finish()
    [device] = reported()
    assert (device["id"], device["index"], device["used_by_job"]) == (SMALL, 1, True)
    assert (device["peak_active_bytes"], device["peak_reserved_bytes"]) == (3 * GIB, 4 * GIB)
    assert "4.0 GiB reserved; cache emptied 2 times to find room; 1 allocation failed" in summary


@pytest.mark.parametrize("entry", ["1", SMALL[:9]])
def test_without_a_uuid_torchs_device_is_found_by_the_scripts_own_variable(nvml, puppet, entry):
    job = torch_job(puppet, uuids=[None, None])
    wait_for(latest_device_figures)
    job(f"os.environ['CUDA_VISIBLE_DEVICES'] = {entry!r}; torch.cuda.hold(5, 7); runvitals.mark()")
    job.finish()
    assert [(each["id"], each["peak_reserved_bytes"]) for each in reported()] == [(SMALL, 7)]


@pytest.mark.parametrize("named", ["board", "slice"])
def test_torchs_figures_reach_the_right_slice_once(nvml, puppet, named):
    nvml.set(0, mig=1)
    for number in (100, 101):
        nvml.add(number, f"MIG-{number}", "A100 MIG", 4864 * MIB)
    if named == "slice":  # and torch is heard before the driver
        nvml.set(init="hang")
    job = torch_job(puppet, uuids=[BIG[4:] if named == "board" else "101", None])
    wait_for(latest_device_figures) if named == "board" else wait_for_samples()
    job("os.environ['CUDA_VISIBLE_DEVICES'] = 'MIG-101'; torch.cuda.hold(5, 7); runvitals.mark()")
    wait_for_samples()
    nvml.set(init="")
    wait_for(lambda: "temperature_celsius" in latest_device_figures())
    job.finish()
    assert [(each["id"], each["peak_reserved_bytes"]) for each in reported()] == [("MIG-101", 7)]


def test_marks_that_come_thick_skip_torch_but_the_last_step_is_never_lost(puppet):
    job = torch_job(puppet)
    job("read, reads = torch.cuda.memory_stats_as_nested_dict, []; torch.cuda.hold(1, 1)")
    job("torch.cuda.memory_stats_as_nested_dict = lambda n: reads.append(n) or read(n)")
    job("for step in range(20_000): runvitals.mark(step=step)")
    assert job("reads.count(0)") < 10_000
    wait_for_samples()  # so many marks may have filled the channel, which then drops what follows
    job.tell("torch.cuda.hold(900, 900, num_ooms=1); raise MemoryError")
    job.finish()
    [device] = reported()
    assert (device["peak_active_bytes"], device["allocation_ooms"]) == (900, 1)


def test_a_recorded_block_leaves_out_what_torch_saw_before_it(puppet):
    job = puppet()
    job(f"{IMPORT_FAKE_TORCH}; torch = fake_torch.install()")
    job("torch.cuda.hold(900, 950, num_ooms=3); torch.cuda.hold(100, 950)")
    job("with runvitals.record('out'): torch.cuda.hold(200, 990, num_ooms=4); runvitals.mark()")
    [device] = reported()
    names = "peak_active_bytes", "peak_reserved_bytes", "allocation_ooms"
    assert [device[name] for name in names] == [200, 990, 1]


def test_processes_that_follow_each_other_add_their_counts_but_not_their_peaks(puppet):
    job = puppet(*RUN[:4], "--interval", "60", "--")
    job(f"{IMPORT_FAKE_TORCH}; torch = fake_torch.install()")
    job("work = lambda: (torch.cuda.hold(500, 600, num_ooms=1), runvitals.mark(), os._exit(0))")
    wait_for(lambda: records(kind="sample"))
    job("for _ in range(3): os.waitpid(os.fork() or work(), 0)")
    job.finish()
    [device] = reported()
    assert (device["peak_reserved_bytes"], device["allocation_ooms"]) == (600, 3)


def test_processes_on_one_device_add_up(puppet):
    job = torch_job(puppet)
    job("report = lambda size: (torch.xpu.hold(size, size, device=1), runvitals.mark(step=1))")
    job("os.fork() or (report(500), signal.pause())")
    wait_for(latest_device_figures)
    wait_for_samples()
    job("report(200)")
    wait_for(lambda: latest_device_figures().get("allocator.active_bytes") == 700)
    [device] = reported()
    assert (device["kind"], device["index"], device["memory_total_bytes"]) == ("xpu", 1, 8 * GIB)


@pytest.mark.parametrize("started", [0, 1])
def test_mps_is_read_only_if_the_job_has_started_metal(mac, macmon, puppet, monkeypatch, started):
    monkeypatch.setenv("MAC_METAL_STARTED", str(started))
    job = torch_job(puppet)
    job(f"torch.mps.tensors, torch.mps.driver = {1500 * MIB}, {11323 * MIB}; runvitals.mark()")
    assert job("torch.mps.started") == started
    assert ("peak 1.5 GiB in tensors, 11.1 GiB reserved" in job.finish()) == started
    assert [device["kind"] for device in reported()] == ["mps"]


def test_an_allocator_that_raises_costs_one_warning_and_no_step(puppet):
    job = torch_job(puppet)
    job("torch.cuda.hold(1, 1); torch.cuda.stats.clear(); [runvitals.mark(step=n) for n in (1, 2)]")
    assert len(warnings_in(job.finish())) == 1
    assert report()["step"] == 2


def test_without_a_device_only_the_json_says_so():
    summary = cli(*RUN[1:], "true").stderr
    if reported():
        pytest.skip("this machine has a GPU")
    assert "GPU" not in summary
    assert report()["nodes"][0]["why_no_devices"] == "no device found"


@pytest.mark.parametrize("part_bytes", [1 << 20, 1], ids=["one file", "a file for each sample"])
def test_energy_survives_a_reset_and_the_mean_skips_gaps(part_bytes):
    stream = MadeUp(part_bytes=part_bytes)
    for energy, busy in [(500, 0), (600, 1), (None, None), (800, 0.5), (5, 0), (55, 0.5)]:
        figures = {} if energy is None else {"energy_joules": energy, "utilisation_ratio": busy}
        stream.samples(1, devices=[card(**figures)])
    stream.end()
    [device] = reported()
    assert (device["energy_joules"], device["mean_utilisation_ratio"]) == (350, 0.5)


def test_without_a_counter_energy_comes_from_power():
    MadeUp().samples(*[1] * 37, devices=[card(power_watts=200)]).end()
    [device] = reported()
    assert (device["energy_joules"], device["energy_basis"]) == (7200, "power")
    assert "about 2.0 Wh" in cli("report", "out").stdout


def test_a_long_gap_in_the_readings_is_stated():
    stream = MadeUp().samples(*[1] * 5, devices=[card(power_watts=20)])
    stream.samples(*[1] * 18, devices=[card()]).end()
    assert "at least 80 J; it could not be read for 18 s" in cli("report", "out").stdout


def test_ranks_that_share_a_device_count_its_energy_once():
    for rank in range(2):
        shared = card(power_watts=100, memory__job_bytes=300, memory__used_bytes=700)
        devices = [shared, card(used_by_job=bool(rank), id=SMALL, power_watts=50)]
        MadeUp(pid=10 + rank, rank=rank).samples(1, 1, 1, devices=devices).end()
    shared, other = reported()
    assert (shared["energy_joules"], other["energy_joules"]) == (200, 100)
    assert (shared["peak_job_memory_bytes"], shared["peak_memory_bytes"]) == (600, 700)
    assert f"cuda:0 ({SMALL[:12]})" in cli("report", "out").stdout


def test_damaged_device_records_spoil_no_label():
    stream = MadeUp().samples(1, devices=[card(power_watts=1)])
    stream.writer.write([format.DeviceRows(1, [0], {"index": [0.5], "attempt": [9]})])
    stream.writer.write([format.DeviceRecord(1, 0, BIG, "cuda", "A", index=2**64)])
    stream.samples(1, devices=[card(power_watts=1)]).end()
    frame = runvitals.load("out").to_pandas("devices")
    assert (set(frame["index"]), set(frame["attempt"]), report()["torn_lines"]) == ({0}, {1}, 1)


def test_a_device_that_only_others_used_is_not_the_jobs():
    MadeUp().samples(1, 1, devices=[card(used_by_job=False, power_watts=300)]).end()
    assert reported() == []
    assert "not seen in use by the job: 1 visible device" in cli("report", "out").stdout
