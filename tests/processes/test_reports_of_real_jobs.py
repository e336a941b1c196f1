"""The CSV, the checks and the HTML report of real jobs."""

import csv
import io
import json
from pathlib import Path

import pandas
import pytest

import runvitals

from support import MIB, cli, report, run_python, warnings_in
from support.pages import Page, highest


def rows(*flags):
    result = cli("report", "out", "--csv", "-", *flags)
    assert (result.returncode, result.stderr) == (0, "")
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_the_csv_of_a_real_job_is_its_recording():
    script = "import runvitals, time; runvitals.mark(step=3); x = b'x' * 10**8; time.sleep(0.6)"
    run_python(script, "--interval", "0.1")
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


def test_a_limit_on_memory_counts_a_spike_but_not_a_mapped_dataset():
    Path("data").write_bytes(b"x" * 200 * MIB)
    script = """
import mmap, time, zlib
with open("data", "rb") as file:
    zlib.crc32(data := mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
time.sleep(0.7)
len(b"x" * (100 << 20))
time.sleep(0.7)
"""
    run_python(script, "--interval", "0.2")
    assert report()["peak_memory_bytes"] > 290 * MIB
    assert cli("report", "out", "--max-memory", "130MiB").returncode == 0
    result = cli("report", "out", "--max-memory", "90 MiB", "--json", "--csv", "out.csv")
    [line] = warnings_in(result.stderr)
    assert (result.returncode, line.endswith("over the 90.0 MiB allowed")) == (3, True)
    assert json.loads(result.stdout)["nodes"][0]["peak_unreclaimable_bytes"] > 100 * MIB
    assert Path("out.csv").exists()


FORKS = """
import os, time
from pathlib import Path
shared = b"x" * (120 << 20)
for own in (0, 60 << 20):
    if os.fork() == 0:
        kept = b"y" * own
        Path(f"ready-{own}").write_text(str(os.getpid()))
        time.sleep(1.5)
        os._exit(0)
os.wait(), os.wait()
"""


@pytest.mark.parametrize("flags", [[], ["--no-pss"]], ids=["pss", "no pss"])
def test_the_layers_of_a_real_job_add_up_and_what_forks_share_is_their_parents(flags):
    run_python(FORKS, "--interval", "0.1", *flags)
    page, summary = Page(), report()
    assert page.peak() == summary["peak_memory_bytes"]
    assert highest(page.curves()["limit"]) == summary["memory_limit_bytes"]

    layers = page.layers()
    samples = runvitals.load("out").to_pandas().set_index("elapsed_seconds")
    for moment in zip(*layers.values(), strict=True):
        if any(sizes := [size or 0 for _, size in moment]):
            used = samples["job.memory.used_bytes"][moment[0][0]]
            assert sum(sizes) == pytest.approx(used, abs=len(sizes))

    idle, busy = (f"worker, pid {Path(f'ready-{own}').read_text()}" for own in (0, 60 << 20))
    together = [index for index, (_, size) in enumerate(layers[busy]) if size]
    middle = together[len(together) * 2 // 3]
    mib = {label.partition(",")[0]: points[middle][1] / MIB for label, points in layers.items()}
    assert 120 < mib["main"] < 135
    assert 55 < layers[busy][middle][1] / MIB < 68
    assert layers[idle][middle][1] / MIB < 8
