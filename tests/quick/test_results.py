"""What a loaded recording and a snapshot give a program, and show in a notebook."""

import re
import shutil
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import msgspec
import pytest

import runvitals
from runvitals.core.snapshot import Process
from runvitals.recorder.recorded_folder import RecordedFolder

from support import PROJECT, cli, report
from support.streams import MadeUp

MARKUP = "<img src=x>&"


def parsed(shown):
    return ElementTree.fromstring(f"<body>{shown._repr_html_()}</body>")


def test_the_results_are_those_of_the_report():
    MadeUp().samples(100, 990, 995).end("signalled", signal=9, cause="SIGKILL")
    loaded, told = runvitals.load("out"), report()
    assert loaded.summary == str(loaded) == cli("report", "out").stdout
    assert loaded.peak_memory_bytes == told["peak_memory_bytes"] == 995
    assert msgspec.to_builtins(loaded.findings) == told["findings"] != []


def test_they_follow_a_recording_that_grows_and_an_unknown_peak_is_none():
    job = MadeUp().samples(None)
    loaded = runvitals.load("out")
    assert (loaded.peak_memory_bytes, parsed(loaded).find(".//svg")) == (None, None)
    job.samples(100, 300).end()
    assert (loaded.peak_memory_bytes, loaded.findings) == (300, [])


def test_they_stay_with_their_folder_when_the_working_folder_changes(monkeypatch):
    MadeUp().samples(100).end()
    MadeUp("other/out").samples(200).end()
    loaded = runvitals.load("out")
    monkeypatch.chdir("other")
    [[stream]] = loaded.attempts
    assert (loaded.peak_memory_bytes, stream.rollup.end is not None) == (100, True)


def test_a_block_whose_folder_has_gone_is_shown_as_a_path():
    folder, lines = RecordedFolder("out"), []
    folder.stream = MadeUp().samples(100).end().writer.stream.header.stream
    assert "100 B" in folder._repr_html_()
    shutil.rmtree(folder)
    folder._repr_pretty_(SimpleNamespace(text=lines.append), False)
    assert (folder._repr_html_(), lines) == (None, ["PosixPath('out')"])


def test_released_recordings_are_shown():
    released = PROJECT / "tests" / "fixtures" / "released"
    folders = {path.parent for path in released.rglob("*.jsonl*")}
    assert folders
    for loaded in map(runvitals.load, folders):
        assert parsed(loaded).findtext(".//pre") == loaded.summary


@pytest.mark.parametrize(("peak", "top"), [(400, "400 B"), (800, "limit 1000 B")])
def test_the_chart_has_a_limit_only_if_it_is_near(peak, top):
    MadeUp().samples(peak // 4, peak, peak // 2).end()
    chart = parsed(runvitals.load("out")).find(".//svg")
    assert [*chart.itertext()] == ["Memory", top, "0 s", "2.5 s"]
    floor, *levels = map(
        float, re.findall(r"V([\d.]+)", chart.findall(".//path")[1].get("d"))[::-1]
    )
    assert [1 - level / floor for level in levels] == pytest.approx(
        [share * peak / int(top.split()[-2]) for share in (0.5, 1, 0.25)]
    )


def test_a_long_run_on_many_nodes_stays_small_and_keeps_its_spike():
    for node in range(64):
        MadeUp(node=f"gpu-{node}", run="one").samples(100, 100).end()
    MadeUp(node="long", run="one").samples(*[100] * 700, 400, *[101] * 300).end()
    shown = runvitals.load("out")._repr_html_()
    assert len(shown) < 20_000
    assert ("Memory on long, the largest" in shown, "400 B</text>" in shown) == (True, True)


def test_a_users_text_stays_text():
    for node, total in ((MARKUP, 300), ("other", 100)):
        MadeUp(node=node, name=MARKUP, run="one").samples(100, total).end()
    snapshot = runvitals.snapshot()
    snapshot.node = MARKUP
    snapshot.processes = [Process(pid=1, parent_pid=0, started_seconds=0, name=MARKUP, role="main")]
    for shown in (runvitals.load("out"), snapshot):
        assert "".join(parsed(shown).itertext()).count(MARKUP) >= 2
        assert MARKUP in str(shown)


def test_recording_a_block_imports_neither_ipython_nor_the_analysis():
    script = "import sys, runvitals; runvitals.record, runvitals.snapshot; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"IPython", "rich", "runvitals.analysis"}.isdisjoint(modules)
