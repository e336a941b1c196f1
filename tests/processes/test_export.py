"""What `--export` does before and apart from any dashboard's own package."""

import os
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from runvitals.core.catalogue import METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.export import recorded, targets
from runvitals.export.names import dotted, for_mlflow, for_wandb
from runvitals.export.recorded import readings
from runvitals.recording import format
from runvitals.recording.cursor import follow
from runvitals.recording.stream import Stream
from runvitals.sources.devices import Card

from support import MIB, PROJECT, RUN, assert_one_clear_line, cli, report, wait_for, warnings_in
from support.streams import MadeUp


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" W&B ", [("wandb", None)]),
        ("TensorBoard: my runs,v2", [("tensorboard", "my runs,v2")]),
        ("mlflow=http://host:5000/?a=b", [("mlflow", "http://host:5000/?a=b")]),
        (
            "tb:C:\\runs, mlflow:,wandb,",
            [("tensorboard", "C:\\runs"), ("mlflow", None), ("wandb", None)],
        ),
    ],
)
def test_targets_as_people_type_them(text, expected, monkeypatch):
    monkeypatch.setattr(targets, "find_spec", lambda _: os.__spec__)
    assert targets.parse_targets(text) == expected


@pytest.mark.parametrize("name", ["comet", "", "wandb,comet"])
def test_an_unknown_dashboard_is_refused_before_the_job_starts(name):
    assert_one_clear_line(cli("run", "--export", name, "--", "touch", "ran"), "choose from wandb")
    assert os.listdir() == []


@pytest.mark.parametrize("target", ["otlp:localhost:4318", "otlp://localhost:4318", "otlp:http://"])
def test_an_otlp_endpoint_is_named_by_its_url(target):
    with pytest.raises(ValueError, match="as in otlp:http://HOST:4318"):
        targets.parse_targets(target)


def test_otlp_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http", None)
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.log_exporter", None)
    with pytest.raises(ValueError, match=r"runvitals\[otlp\]"):
        targets.parse_targets("otlp")


def test_a_folder_of_runs_is_not_taken_for_the_package(monkeypatch, tmp_path):
    Path("wandb").mkdir()
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "wandb", raising=False)
    with pytest.raises(ValueError, match="pip install wandb"):
        targets.parse_targets("wandb")


def test_the_manuals_names_are_the_real_ones():
    page = (PROJECT / "docs" / "reference" / "integrations.md").read_text().split("### Names")[1]
    rows = re.findall(r"^\| `(\S+)` \| `(\S+)` \| `(\S+)` \|$", page, re.MULTILINE)
    assert len(rows) == 10
    assert [(ours, for_wandb(ours)[0], for_mlflow(ours)[0]) for ours, _, _ in rows] == rows


@pytest.mark.parametrize(
    ("name", "wandb", "mlflow"),
    [
        (dotted("job_memory_used_bytes"), 1 / MIB, 1e-6),
        ("host.io.read_bytes_per_second", 1 / MIB, 1e-6),
        ("gpu.11.memory.used_bytes", 1, 1e-6),
        ("gpu.0.utilisation_ratio", 100, 100),
        (dotted("cpu_percent"), 1, 1),
    ],
)
def test_each_tool_gets_its_own_units(name, wandb, mlflow):
    assert (for_wandb(name)[1], for_mlflow(name)[1]) == (wandb, mlflow)


def test_what_is_charted_is_in_the_catalogue():
    assert set(recorded._CHARTED) <= METRICS.keys()
    assert set(recorded._OF_A_DEVICE) <= DEVICE_METRICS.keys()


def totals(followed, **options):
    header, frames = followed
    found = readings(Stream(header), frames, **{"speaks_for_node": True} | options)
    return [(each.step, each.figures.get("job.memory.used_bytes")) for each in found]


@pytest.mark.parametrize("pace", [1, 7, 100])
def test_a_follower_gets_every_sample_once_across_compressed_parts(pace):
    job, left = MadeUp(part_bytes=2000).samples(0), list(range(1, 100))

    def write_more():
        job.samples(*left[:pace])
        del left[:pace]
        return bool(left)

    assert totals(follow("out", job.header.stream, write_more)) == [(n, n) for n in range(100)]
    assert len(list(Path("out").glob("*.jsonl.gz"))) > 2


def test_a_follower_waits_for_the_rest_of_a_line():
    job = MadeUp().samples(1, 2).end()
    [path] = Path("out").glob("*.jsonl")
    rest = list(path.read_bytes())
    path.unlink()

    def write_a_byte():
        with path.open("ab") as file:
            file.write(bytes([rest.pop(0)]))
        return bool(rest)

    header, frames = follow("out", job.header.stream, write_a_byte)
    frames = list(frames)
    assert (totals((header, frames)), type(frames[-1].events[-1])) == ([(0, 1), (1, 2)], format.End)


def test_a_follower_stays_with_a_part_while_the_next_is_empty():
    job = MadeUp().samples(1, 2).end()
    [path] = Path("out").glob("*.jsonl")
    first, *rest = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(first)
    (refused := Path(str(path).replace(".0000.", ".0001."))).touch()

    def go_on_in_the_first():
        refused.unlink()
        path.write_bytes(b"".join([first, *rest]))
        return False

    assert totals(follow("out", job.header.stream, go_on_in_the_first)) == [(0, 1), (1, 2)]


def test_unknown_figures_and_other_jobs_devices_are_left_out_and_a_node_counts_once():
    def card(index, used_by_job):
        metrics = {"memory.used_bytes": 5, "memory.total_bytes": 20}
        found = Card(id=f"GPU-{index}", kind="cuda", name="", unified=False, metrics=metrics)
        found.index, found.used_by_job = index, used_by_job
        return found

    job = MadeUp().samples(250, devices=[card(0, False), card(1, True)]).end()
    header, frames = follow("out", job.header.stream, lambda: False)
    frames = list(frames)
    [first], [other] = (
        list(readings(Stream(header), frames, speaks_for_node=each)) for each in (True, False)
    )
    assert first.figures.pop("job.memory.limit_bytes") == 1000
    assert first.figures == other.figures
    assert other.figures == {
        "job.memory.used_bytes": 250,
        "job.memory.peak_bytes": 250,
        "job.memory.used_ratio": 0.25,
        "job.elapsed_seconds": 0,
        "gpu.1.memory.used_bytes": 5,
        "gpu.1.memory.used_ratio": 0.25,
    }


@pytest.fixture
def export_through(puppet, tmp_path):
    """Runs a job whose exporter imports a package with the given fault."""

    def run(fault):
        Path("packages").mkdir()
        Path("packages/wandb.py").write_text(
            f"import os, time\nprint('banner'); os.symlink(str(os.getpid()), 'exporter')\n{fault}"
        )
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "packages")}
        job = puppet(*RUN[:-1], "--export=wandb", "--", env=environment)
        wait_for(Path("exporter").is_symlink)
        return job

    return run


@pytest.mark.parametrize(
    ("fault", "words"), [("1 / 0", "ZeroDivisionError"), ("os.abort()", "an exporter died")]
)
def test_an_exporter_that_fails_costs_one_warning(export_through, fault, words):
    job = export_through(fault)
    [warning] = warnings_in(stderr := job.finish())
    assert (words in warning, "banner" in stderr, job.process.returncode) == (True, False, 0)
    assert [process["pid"] for process in report()["processes"]] == [job.pid]


def test_ctrl_c_ends_the_wait_for_an_exporter_that_hangs(export_through):
    job = export_through("time.sleep(999)")
    exporter = psutil.Process(int(os.readlink("exporter")))
    try:
        assert Path(f"/proc/{exporter.pid}/oom_score_adj").read_text() == "1000\n"
        job.tell("os._exit(4)")
        assert "exit code 4" in job.process.stderr.readline() + job.process.stderr.readline()
        job.process.send_signal(signal.SIGINT)
        assert job.process.wait(20) == 4
    finally:
        exporter.kill()
