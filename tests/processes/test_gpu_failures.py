"""Real jobs and agents on the stand-in NVML, as cards fill up and fail."""

import json
import os

import pytest

from support import GIB, RUN, cli, report, wait_for, wait_for_samples
from support.clusters import get, layout, plan, start_agent
from support.gpus import TEXTS, torch_text
from support.hardware import BIG, LOST, NOT_SUPPORTED, SMALL, latest_device_figures

ILLEGAL = "raise RuntimeError('CUDA error: an illegal memory access was encountered')"


@pytest.fixture
def job(nvml, puppet):
    """It is seen on the first card, and its Xids are being counted."""
    job = puppet(*RUN)
    nvml.set(0, processes=f"{job.pid} {GIB}")
    wait_for(lambda: {"memory.job_bytes", "health.program_xids"} <= {*latest_device_figures()})
    return job


def fails(job, code):
    job.tell(code)
    summary = job.finish()
    problems = [each for each in report()["findings"] if each["severity"] == "problem"]
    assert len(problems) == 1, summary
    return problems[0]["kind"], problems[0]["evidence"], summary


def health(agent, index=0):
    devices = json.loads(get(f"{agent.url}/state")[1])["devices"]
    metrics = devices[index]["metrics"] if devices else {}
    return {name.removeprefix("health."): value for name, value in metrics.items()}


def test_the_record_names_the_neighbour_behind_an_error_without_figures(nvml, job):
    nvml.use(0, 23 * GIB + GIB // 4)
    nvml.set(0, processes=f"{job.pid} {GIB} {os.getpid()} {22 * GIB}")
    wait_for(lambda: latest_device_figures().get("memory.free_bytes", GIB) < GIB)
    kind, seen, summary = fails(job, f"raise RuntimeError({TEXTS['driver']!r})")
    assert (kind, seen["cause"], seen["device"]) == ("gpu_oom", "neighbour", BIG)
    assert "ran out of GPU memory on cuda:0: other processes held 22" in summary


def test_an_oom_that_the_job_catches_is_no_problem(job):
    job(f"try: raise RuntimeError({torch_text()!r})\nexcept RuntimeError: pass")
    job.finish()
    assert report()["findings"] == []


def test_an_xid_at_the_moment_of_death_is_in_the_record(nvml, job):
    log = str(nvml.folder / "xids")
    kind, seen, summary = fails(job, f"open({log!r}, 'a').write('0 31 0\\n0 45 0\\n'); {ILLEGAL}")
    assert (kind, seen["by"], seen["xids"], seen["device"]) == ("gpu_fault", "program", [31], BIG)
    assert "cuda:0 had Xid 31" in summary


def test_a_memory_error_with_no_xid_is_read_as_the_job_ends(nvml, job):
    nvml.set(0, ecc=3)
    kind, seen, _ = fails(job, ILLEGAL)
    assert (kind, seen["action"], seen["uncorrected_errors"]) == ("gpu_fault", "exclude_node", 3)


def test_a_card_that_falls_off_the_bus(nvml, job):
    nvml.xid(0, 79, 154), nvml.set(0, memory=LOST, processes=LOST, handle=LOST)
    wait_for(lambda: latest_device_figures().get("health.lost"))
    kind, seen, summary = fails(job, "os.abort()")
    assert (kind, seen["by"], seen["xids"]) == ("gpu_fault", "hardware", [79])
    assert "this node excluded" in " ".join(summary.split())


def test_another_card_and_an_earlier_xid_are_not_the_jobs(nvml, puppet):
    nvml.xid(0, 48), nvml.set(0, ecc=5)
    job = puppet(*RUN)
    nvml.set(0, processes=f"{job.pid} {GIB}")
    wait_for(lambda: {"memory.job_bytes", "health.program_xids"} <= {*latest_device_figures()})
    nvml.xid(1, 79), nvml.set(1, memory=LOST)
    wait_for_samples()
    job.finish()
    assert report()["findings"] == []


def test_an_xid_of_one_slice_is_not_its_neighbours(nvml, start):
    nvml.set(count=1), nvml.set(0, mig=1)
    for place in (0, 1):
        nvml.add(100 + place, f"MIG-{place}", "A slice", 5 * GIB)
        nvml.set(100 + place, instance=f"{place + 3} 0")
    agent = start_agent(start, "a", "--interval=0.1")
    wait_for(lambda: "program_xids" in health(agent))
    nvml.xid(0, 31, instance=4), nvml.xid(0, 74)
    wait_for(lambda: health(agent)["hardware_xids"])
    counts = [(health(agent, n)["program_xids"], health(agent, n)["hardware_xids"]) for n in (0, 1)]
    assert counts == [(0, 1), (1, 1)]


def test_a_driver_without_events_gives_no_count(nvml, puppet):
    nvml.set(0, events=NOT_SUPPORTED)
    job = puppet()
    job("runvitals.snapshot()")
    first, second = job(
        "[d.missing.get('health.program_xids') for d in runvitals.snapshot().devices]"
    )
    assert (first, second) == ("NVML: Not Supported", None)


def test_the_agent_makes_way_for_a_reset_and_comes_back(nvml, start):
    nvml.set(0, processes=f"{os.getpid()} {GIB}")
    agent = start_agent(start, "a", "--interval=0.1")
    wish = "--agent", agent.url, "--size=2GB", "--layers=2"
    wait_for(lambda: "hardware_xids" in health(agent))

    nvml.set(0, recovery=1), nvml.xid(0, 95, 45)
    wait_for(lambda: health(agent)["reset_required"])
    assert nvml.is_open_in(agent.pid)  # a process is still on the card
    assert layout(plan(*wish)) == [("a", "cuda:1", 2)]
    assert plan(*wish)["excluded"][0]["reason"] == "it needs a reset"

    nvml.set(0, processes="")
    wait_for(lambda: "memory.free_bytes" not in health(agent) and not nvml.is_open_in(agent.pid))
    labels = f'{{device="{BIG}",index="0",kind="cuda"}}'
    metrics = get(f"{agent.url}/metrics")[1]
    for name, value in {
        "reset_required": 1,
        "hardware_xids_total": 1,
        "last_hardware_xid": 95,
    }.items():
        assert f"runvitals_device_health_{name}{labels} {value}.0\n" in metrics
    shown = " ".join(cli("cluster", "--agent", agent.url).stdout.split())
    assert "a: cuda:0 needs a reset, and has had Xid 95" in shown

    # It looks again in the midst of the reset.
    nvml.set(count="hang")
    wait_for(lambda: nvml.is_open_in(agent.pid))
    nvml.set(count=LOST)
    wait_for(lambda: not nvml.is_open_in(agent.pid) and health(agent).get("reset_required"))

    nvml.set(0, recovery=0), nvml.set(count=2)
    wait_for(lambda: "memory.free_bytes" in health(agent))
    nvml.xid(0, 48)
    wait_for(lambda: health(agent)["hardware_xids"] == 2)
    assert (health(agent)["reset_required"], health(agent, 1)["hardware_xids"]) == (0, 0)
    assert layout(plan(*wish)) == [("a", "cuda:0", 2)]


def test_a_pending_remap_withholds_no_card(nvml, start):
    nvml.set(0, rows="0 1 1 0")
    agent = start_agent(start, "a", "--interval=0.1")
    wait_for(lambda: "hardware_xids" in health(agent))
    assert (health(agent)["remap_pending"], nvml.is_open_in(agent.pid)) == (1, True)
    assert layout(plan("--agent", agent.url, "--size=2GB", "--layers=2")) == [("a", "cuda:0", 2)]


def test_without_the_drivers_advice_an_xid_shows_that_a_reset_is_due(nvml, start):
    nvml.set(1, recovery=NOT_SUPPORTED)
    agent = start_agent(start, "a", "--interval=0.1")
    wait_for(lambda: "hardware_xids" in health(agent, 1))
    assert "reset_required" not in health(agent, 1)
    nvml.xid(1, 119)
    wait_for(lambda: health(agent, 1).get("reset_required") and not nvml.is_open_in(agent.pid))
    assert f"so that {SMALL} can be reset" in get(f"{agent.url}/state")[1]
