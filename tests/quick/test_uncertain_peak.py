"""What the report and its checks make of bounds, and of estimates that a reading disproves."""

import json

import pytest

from support import MIB, cli
from support.streams import MadeUp, reading

WORKERS = [reading(pid, 10, forked=True, minor_faults=10**6) for pid in (11, 12)]


def sample(job, used, *, bounds=None, copied=0, disproved=0, workers=WORKERS, count=1):
    """In MiB. Without bounds it is a PSS reading."""
    lower, upper = bounds or (used, used)
    sizes = {"unreclaimable": used, "copied": copied, "disproved": disproved, "limit": 64_000}
    sizes |= {"lower_bound": lower, "upper_bound": upper}
    metrics = {f"job.memory.{name}_bytes": mib * MIB for name, mib in sizes.items()}
    metrics["job.memory.estimated"] = int(bounds is not None)
    job.samples(*[used * MIB] * count, processes=[reading(), *workers], metrics=metrics)


def report(job):
    job.end()
    return json.loads(cli("report", "out", "--json").stdout)


def peak_and_bounds(summary):
    node = summary["nodes"][0]
    return tuple(node[f"peak_memory{x}_bytes"] / MIB for x in ("_lower_bound", "", "_upper_bound"))


@pytest.fixture(params=[1 << 20, 1], ids=["one part", "many parts"])
def job(request):
    job = MadeUp(part_bytes=request.param)
    sample(job, 1000, count=5)
    return job


def test_a_disproved_estimate_leaves_the_peak_the_request_and_the_findings(job):
    sample(job, 2000, bounds=(2000, 2000), copied=1000, count=10)
    sample(job, 1000, disproved=1000)
    summary = report(job)
    assert peak_and_bounds(summary) == (1000, 1000, 1000)
    assert summary["request"]["memory_bytes"] == 1536 * MIB
    assert summary["findings"] == []
    assert summary["nodes"][0]["memory_is_flat"]
    assert cli("report", "out", "--max-memory", "1100MiB").returncode == 0


def test_an_estimate_that_is_not_disproved_stays_though_the_memory_has_gone(job):
    sample(job, 2000, bounds=(2000, 2000), copied=1000, count=10)
    sample(job, 1000, workers=[])
    summary = report(job)
    assert peak_and_bounds(summary) == (2000, 2000, 2000)
    assert [finding["kind"] for finding in summary["findings"]] == ["copy_on_write"]


def test_a_real_spike_among_disproved_estimates_stays(job):
    sample(job, 1600, bounds=(1600, 1600))
    sample(job, 2000, bounds=(2000, 2000), copied=1000, count=3)
    sample(job, 1000, disproved=1000)
    assert peak_and_bounds(report(job)) == (1600, 1600, 1600)


def test_a_reading_settles_the_doubt_before_it(job):
    sample(job, 1000, bounds=(1000, 3000), count=3)
    sample(job, 1000)
    summary = report(job)
    assert peak_and_bounds(summary) == (1000, 1000, 1000)
    assert "peak_memory_is_uncertain" not in summary["nodes"][0]
    assert "uncertain" not in cli("report", "out").stdout


def test_a_spike_may_have_stood_on_copies_that_were_found_later(job):
    sample(job, 2000, bounds=(2000, 4000))
    sample(job, 1500, copied=500)
    assert peak_and_bounds(report(job)) == (2000, 2000, 2500)


def test_doubt_about_workers_that_have_exited_stays_and_is_told(job):
    sample(job, 1100, bounds=(1000, 3000), count=3)
    sample(job, 900, workers=[])
    summary = report(job)
    assert peak_and_bounds(summary) == (1000, 1100, 3000)
    assert summary["nodes"][0]["peak_memory_is_uncertain"]
    assert summary["request"]["memory_bytes"] == 3072 * MIB
    text = cli("report", "out").stdout
    assert "uncertain: between 1000 MiB and 2.9 GiB" in text
    assert "flat" not in text


@pytest.mark.parametrize(("mib", "status"), [(990, 3), (1050, 1), (2990, 1), (3000, 0)])
def test_a_limit_between_the_bounds_cannot_be_checked(job, mib, status):
    sample(job, 1100, bounds=(1000, 3000))
    job.end()
    result = cli("report", "out", "--max-memory", f"{mib}MiB")
    assert result.returncode == status
    assert ("may or may not be over" in result.stderr) == (status == 1)


def test_a_recording_without_bounds_is_checked_by_its_peak():
    job = MadeUp().samples(500 * MIB, 900 * MIB, metrics={"job.memory.estimated": 1})
    assert not [key for key in report(job)["nodes"][0] if "bound" in key or "uncertain" in key]
    assert cli("report", "out", "--max-memory", "900MiB").returncode == 0
    assert cli("report", "out", "--max-memory", "899MiB").returncode == 3
