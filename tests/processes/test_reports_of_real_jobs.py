"""The CSV, the checks and the HTML report of real jobs."""

import csv
import io
import json
from pathlib import Path

import pandas
import pytest

import runvitals

from support import MIB, RUN, cli, recorder_stopped, records, report, wait_for_samples, warnings_in
from support.pages import Page, highest


def rows(*flags):
    result = cli("report", "out", "--csv", "-", *flags)
    assert (result.returncode, result.stderr) == (0, "")
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_the_csv_of_a_real_job_is_its_recording(puppet):
    job = puppet(*RUN)
    job("runvitals.mark(step=3); held = hold(100)")
    wait_for_samples(3)
    job.finish()
    assert "ended with exit code 0" in cli("report", "out", "--csv", "out.csv").stdout
    written, recorded = pandas.read_csv("out.csv"), runvitals.load("out").to_pandas()
    assert written["job.memory.peak_bytes"].max() == report()["peak_memory_bytes"]
    assert (pandas.to_datetime(written["time"]) == recorded["time"]).all()
    for name in ("job.memory.used_bytes", "job.cpu.used_cores", "step"):
        expected = recorded[name].astype(float).tolist()
        assert written[name].tolist() == pytest.approx(expected, abs=1e-6, nan_ok=True)
    assert rows()[-1]["job.memory.used_bytes"] == ""
    assert {row["role"] for row in rows("--table", "processes")} == {"main"}
    assert [row["step"] for row in rows("--table", "marks")] == ["3"]


def test_a_limit_on_memory_counts_a_spike_but_not_a_mapped_dataset(puppet):
    Path("data").write_bytes(b"x" * 200 * MIB)
    job = puppet(*RUN)
    job("import zlib; data = mmap.mmap(os.open('data', os.O_RDONLY), 0, prot=mmap.PROT_READ)")
    job("zlib.crc32(data)")
    wait_for_samples()
    with recorder_stopped():
        job("spike(100)")
    wait_for_samples()
    job.finish()
    assert report()["peak_memory_bytes"] > 290 * MIB
    assert cli("report", "out", "--max-memory", "130MiB").returncode == 0
    result = cli("report", "out", "--max-memory", "90 MiB", "--json", "--csv", "out.csv")
    [line] = warnings_in(result.stderr)
    assert (result.returncode, line.endswith("over the 90.0 MiB allowed")) == (3, True)
    assert json.loads(result.stdout)["nodes"][0]["peak_unreclaimable_bytes"] > 100 * MIB
    assert Path("out.csv").exists()


@pytest.mark.parametrize("flags", [[], ["--no-pss"]], ids=["pss", "no pss"])
def test_the_layers_of_a_real_job_add_up_and_what_forks_share_is_their_parents(puppet, flags):
    job = puppet(*RUN[:-1], *flags, "--")
    job("shared = hold(120)")
    idle, busy = (f"worker, pid {pid}" for pid in job("fork(), fork(lambda: hold(60))"))
    wait_for_samples(5)
    settled = records(kind="sample")[-1]["t"]
    job.finish()
    page, summary = Page(), report()
    assert page.peak() == summary["peak_memory_bytes"]
    assert highest(page.curves()["limit"]) == summary["memory_limit_bytes"]

    layers = page.layers()
    samples = runvitals.load("out").to_pandas().set_index("elapsed_seconds")
    for moment in zip(*layers.values(), strict=True):
        if any(sizes := [size or 0 for _, size in moment]):
            used = samples["job.memory.used_bytes"][moment[0][0]]
            assert sum(sizes) == pytest.approx(used, abs=len(sizes))

    middle = [t for t, _ in layers[busy]].index(pytest.approx(settled, abs=0.001))
    mib = {label.partition(",")[0]: points[middle][1] / MIB for label, points in layers.items()}
    assert 120 < mib["main"] < 135
    assert 55 < layers[busy][middle][1] / MIB < 68
    assert layers[idle][middle][1] / MIB < 8
