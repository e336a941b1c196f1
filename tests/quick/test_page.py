"""What the HTML report holds. tests/slow/test_page_in_a_browser.py looks at what it draws."""

import html
import random
import re
import sys
from pathlib import Path

import pytest

import runvitals
from runvitals.analysis.phases import PhaseSummary
from runvitals.analysis.rules import RULES
from runvitals.recording import format
from runvitals.recording.events import Error, Phase
from runvitals.sources.devices import Card
from runvitals.views.attempt import Attempt
from runvitals.views.page.panels import PANELS
from runvitals.views.page.render import render_page

from support import GIB, MIB, PROJECT, assert_one_clear_line, cli, cli_process, report
from support.gpus import cuda_error, torch_text
from support.pages import Page, highest
from support.streams import START, MadeUp, reading


def worker(pid, parent=10, mib=100, **figures):
    sizes = dict.fromkeys(["rss_bytes", "anonymous_bytes", "peak_rss_bytes"], mib * MIB)
    return reading(pid, parent, **{"forked": parent != 1, "minor_faults": 0} | sizes | figures)


def test_thinning_keeps_every_peak_and_dip_and_gap():
    noise, job = random.Random(0), MadeUp()
    spikes = {t: 900 + t // 1000 for t in range(777, 30_000, 1500)}
    dips = {t + 300: 7 for t in spikes}
    for t in range(30_000):
        job.t = t
        if not (9000 <= t < 9600 or 20_003 <= t < 20_007):  # the second is within one stretch
            job.samples((spikes | dips).get(t, noise.randrange(400, 500)))
    job.end()
    page = Page()
    points = page.curves()["the job"]
    assert len(points) < 10_000
    assert set(spikes.items()) | set(dips.items()) <= set(points)
    assert set(spikes.items()) <= set(page.layers()["main, pid 10"])
    assert [t for t, _ in points[-100:]] == list(range(29_900, 30_000))
    for series in (points, page.layers()["main, pid 10"], page.curves()["limit"]):
        edges = [round(t) for t, y in series if y is None]
        assert sorted(set(edges)) == [8999, 9600, 20_002, 20_007]


def test_a_figure_that_goes_missing_is_a_gap_and_one_never_known_has_no_chart():
    job = MadeUp()
    for pressure in (0.5, 0.5, None, None, 0.25):
        known = {} if pressure is None else {"host.pressure.io_ratio": pressure}
        job.samples(100, metrics=known)
    job.end()
    page = Page()
    assert page.curves("Pressure") == {
        "I/O (host)": [(0, 0.5), (1, 0.5), (2, None), (3, None), (4, 0.25)]
    }
    assert [chart["title"] for chart in page.view()["charts"]] == ["Memory", "Pressure"]
    assert "No chart for: CPU (" in page.markup


@pytest.mark.parametrize(
    ("ranks", "workers", "labels"),
    [
        (0, 3, ["main, pid 10", *(f"worker, pid {pid}" for pid in (100, 101, 102))]),
        (0, 63, ["main, pid 10", "63 workers"]),
        (2, 8, ["main, pid 10", "rank 0, pid 20", "rank 1, pid 21", "8 workers of rank 0",
                "8 workers of rank 1"]),
        (8, 4, ["main, pid 10", *(f"rank {n}, pid {20 + n}" for n in range(8)), "32 workers"]),
        (16, 2, ["main, pid 10", "16 ranks", "32 workers"]),
    ],
)  # fmt: skip
def test_workers_are_grouped_when_there_are_many(ranks, workers, labels):
    tree = [worker(10, 1), *(worker(20 + n, role="rank", rank=n) for n in range(ranks))]
    for number in range(workers * max(ranks, 1)):
        tree.append(worker(100 + number, rank=number // workers if ranks else None))
    MadeUp().samples(GIB, GIB, processes=tree).end()
    assert list(Page().layers()) == labels


def test_a_death_its_finding_and_phases_are_marked_where_they_happened():
    job = MadeUp(time=START + 100)
    tree = [worker(10, 1), *(worker(pid) for pid in range(11, 31))]
    for t in range(20):
        job.writer.write([Phase(t + n / 100, 10, "train" * (n % 2)) for n in range(100)])
        job.samples(GIB, processes=tree)
    job.writer.write([Phase(20.25, 10, "save"), Phase(20.251, 10, "")])
    job.writer.write([format.DeathRecord(20.5, 17, "python", 10, cause="SIGSEGV")])
    job.t = 22
    job.samples(GIB, processes=[each for each in tree if each.pid != 17]).end(exit_code=1)
    page = Page()
    [finding], view = page.data["findings"], page.view()
    assert (finding["label"], finding["start"], finding["end"]) == ("death", 20.5, 20.5)
    assert report()["findings"][0]["start_time"] == START + 120.5
    death = view["deaths"][0]
    assert (death["t"], death["label"]) == (20.5, "Worker (pid 17) died by SIGSEGV")
    phases = dict(view["phases"])
    assert phases["save"] == [[20.25, 20.251]]
    assert (phases["train"][0][0], phases["train"][-1][1]) == (0.01, 20.25)
    assert {"worker, pid 17", "19 workers"} < page.layers().keys()
    assert page.markup.index("died first, by SIGSEGV") < page.markup.index('id="timeline"')


def test_nodes_are_compared_and_a_nodes_ranks_add_up():
    for rank in range(4):
        main = worker(10 + rank, 1, rank=rank, command=["train"])
        job = MadeUp(node="ab"[rank // 2], time=START + rank / 10, pid=main.pid, rank=rank)
        job.samples(*[100 + rank] * 5, processes=[main]).end()
    page = Page()
    assert [view["node"] for view in page.data["views"]] == [None, "a", "b"]
    compared = {label: highest(points) for label, points in page.curves().items()}
    assert compared == {"a": 201, "b": 205, "limit": 1000}
    assert [node["peak_memory_bytes"] for node in report()["nodes"]] == [201, 205]
    by_rank = {label: highest(points) for label, points in page.curves("Memory by rank").items()}
    assert by_rank == {f"rank {rank}": 100 + rank for rank in range(4)}
    assert [highest(points) for points in page.layers("b").values()] == [102, 103]


def test_a_rank_that_has_ended_adds_nothing_and_a_silent_one_makes_a_gap():
    first, second = (MadeUp(pid=10 + rank, rank=rank, time=START + rank / 2) for rank in (0, 1))
    first.samples(*[300] * 5)
    first.t = 12
    first.samples(300, 300, 300).end()
    second.samples(*[10] * 15, 400, 400).end()
    points = Page().curves()["the job"]
    assert {y for t, y in points if t > 1} == {310, None, 10, 400}
    assert all(y is None for t, y in points if 7.5 < t < 12)


def test_a_peak_that_is_learned_at_the_end_is_not_drawn_as_growth():
    job = MadeUp().samples(100, 100, 100).samples(20, metrics={"job.memory.peak_bytes": 900}).end()
    assert job.writer.stream.rollup.peak.bytes == 900
    curves = Page().curves()
    assert curves["the job"] == [(0, 100), (2, 100), (3, 20)]
    assert curves["peak, at a time unknown"] == [(3, 900)]


def test_a_trainer_under_a_shell_stands_out_from_small_commands_and_its_workers():
    job, shell = MadeUp(), worker(10, 1, 3)
    trainer = worker(11, role="other", name="trainer", command=["python"], forked=False)
    for n in range(12):
        small = worker(100 + n, mib=1, role="other", command=["sleep"], forked=False)
        job.samples(GIB, processes=[shell, trainer, small, worker(200 + n, 11, 101)])
    job.end()
    expected = ["main, pid 10", "trainer, pid 11", "12 workers, 1 at a time", "12 other processes"]
    assert list(Page().layers()) == expected
    assert "trainer" in cli("report", "out").stdout


def test_every_nodes_phases_are_shown_and_that_of_the_peak_keeps_its_lane():
    for node, names in [("a", [f"epoch {n}" for n in range(20)]), ("b", ["eval", "save"])]:
        job = MadeUp(node=node)
        for t, name in enumerate(names):
            job.writer.write([Phase(t - 0.5 * bool(t), 10, name)])
            job.samples(900 if name in ("save", "epoch 15") else 100)
        job.end()
    lanes = dict(Page().view()["phases"])
    assert (len(lanes), {"save", "epoch 15", "other phases"} < lanes.keys()) == (8, True)


def test_only_the_jobs_devices_are_charted():
    def card(index, used_by_job, **metrics):
        known = {name.replace("__", "."): value for name, value in metrics.items()}
        return Card(
            id=f"GPU-{index}", kind="cuda", index=index, name="H100", metrics=known,
            used_by_job=used_by_job,
        )  # fmt: skip

    job = MadeUp()
    for used in (10, 30):
        ours = card(0, True, memory__job_bytes=used, memory__total_bytes=80, utilisation_ratio=0.5)
        job.samples(100, devices=[ours, card(1, False, utilisation_ratio=1)])
    job.end()
    page = Page()
    assert page.curves("GPU memory") == {
        "cuda:0": [(0, 10), (1, 30)],
        "size": [(0, 80), (1, 80)],
    }
    assert list(page.curves("GPU utilisation")) == ["cuda:0"]


@pytest.mark.parametrize(("samples", "words"), [(0, "no samples"), (1, "only one sample")])
def test_too_little_gives_a_plain_page_that_says_so(samples, words):
    job = MadeUp()
    job.writer.open()
    job.samples(*[100] * samples).end()
    page = Page()
    assert f"This recording holds {words}" in page.text
    assert "python train.py" in page.text
    assert "<script" not in page.text


@pytest.mark.parametrize(
    ("totals", "words"), [([None, None], "no samples"), ([100, None], "only one sample")]
)
def test_a_job_that_was_gone_before_its_second_sample_says_why_it_has_no_chart(totals, words):
    host = {"job.memory.headroom_bytes": 500, "host.pressure.cpu_ratio": 0.5}
    MadeUp().samples(*totals, metrics=host).end()
    page = Page()
    assert f"{words} of the job, and a chart takes two. It covers 1.5 s" in page.text
    assert ("--interval" in page.text, page.data) == (bool(totals[0]), None)


def test_a_job_that_was_never_seen_keeps_the_hosts_charts_and_no_empty_one():
    host = {"job.memory.headroom_bytes": 500, "host.pressure.cpu_ratio": 0.5}
    MadeUp().samples(*[None] * 10, metrics=host).end()
    page = Page()
    assert [chart["title"] for chart in page.view()["charts"]] == ["Pressure"]
    assert "No chart for: Memory (no process was seen)" in page.markup


def test_estimates_are_told_from_measurements_even_on_a_level_line():
    job = MadeUp()
    for is_estimate in (0, 0, 0, 1, 1, 1, 1, 0):
        job.samples(100, metrics={"job.memory.estimated": is_estimate})
    job.end()
    page = Page()
    [total] = [curve for curve in page.chart()["curves"] if curve["style"] == "total"]
    series = page.data["series"][total["series"]]
    assert (series["t"], series["estimates"]) == ([0, 2, 3, 6, 7], [2, 3])
    assert sum("estimates" in each for each in page.data["series"]) == 1


def test_the_head_says_which_run_it_is_and_where_its_time_went():
    labels, folder = {"lr": "<3e-4>"}, "/home/ada/<llm>"
    job = MadeUp(name="wide", labels=labels, working_folder=folder, commit="3f9c2ab")
    job.samples(*[100] * 40).end()
    attempt = Attempt(runvitals.load("out"))
    attempt.report.steps_per_second = 1234.5
    attempt.report.phases = [PhaseSummary("train", 29.6, 3 * GIB), PhaseSummary("<save>", 4)]
    head = render_page(attempt).partition("<body>")[2].partition('id="timeline"')[0]
    words = " ".join(html.unescape(re.sub("<[^>]*>", " ", head)).split())
    for expected in [
        "lr= <3e-4>",
        "wide ended with exit code 0",
        "python train.py Started 2023-11-14 22:13:20 UTC Folder /home/ada/<llm> Commit 3f9c2ab",
        "Steps a second 1230",
        "train 30 s 75% 3.0 GiB <save> 4.0 s 10% -",
    ]:
        assert expected in words
    attempt.report.steps_per_second = 1 / 45
    assert "<dt>Time per step</dt> <dd>45 s</dd>" in render_page(attempt)


def test_a_recorder_that_started_late_is_the_reason_for_having_no_chart():
    text = Page(PROJECT / "tests/fixtures/released/ranks").text
    assert "a chart takes two. The recorder started 58 s late.<" in text


def test_a_record_cut_within_its_header_gives_a_plain_page():
    Path("out").mkdir()
    Path("out/a.0000.jsonl").write_text('{"kind":"hea')
    assert "The record was cut off before it held anything" in Page().text


def test_names_stay_text():
    markup = "</script><!--<img src=x>\x1b[31m\u202e"
    job = MadeUp(node=markup)
    job.header.command.append(markup)
    job.writer.write([Phase(0, 10, markup)])
    job.samples(100, 100, processes=[worker(10, 1), worker(11, role="other", name=markup)]).end()
    page = Page()
    ours = page.text.partition("<script>")[0]
    assert not re.search("<img|<!--|\x1b|\u202e", ours)
    assert ours.count("</script>") == 1
    spelled = "</script><!--<img src=x>\\x1b[31m\\u202e"
    assert f"python train.py '{spelled}'" in html.unescape(page.markup)
    assert page.view()["phases"][0][0] == page.view()["node"] == spelled


def test_a_notebook_shows_the_same_page():
    MadeUp().samples(100, 200).end()
    [inlined] = re.findall('srcdoc="([^"]*)"', runvitals.load("out").page()._repr_html_())
    assert html.unescape(inlined) == Page().text


def test_without_the_extra_one_line_says_what_to_install(monkeypatch):
    MadeUp().samples(100, 200).end()
    Path("plotly.py").write_text("raise ModuleNotFoundError(name='plotly')")
    monkeypatch.setenv("PYTHONPATH", ".")
    assert_one_clear_line(
        cli_process("report", "out", "--html", "x.html"), "runvitals[ui]", exit_code=1
    )
    assert not Path("x.html").exists()

    monkeypatch.delitem(sys.modules, "runvitals.views.page.render", raising=False)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    shown = runvitals.load("out").page()._repr_html_()
    assert "peak 200 B" in shown
    assert "runvitals[ui]" in shown


@pytest.mark.parametrize("title", ["GPU memory", "GPU memory of all processes"])
def test_a_gpu_that_ran_out_is_marked_on_the_chart_of_its_memory(title):
    name = "memory.job_bytes" if title == "GPU memory" else "memory.used_bytes"
    gpu = Card(id="GPU-0", kind="cuda", name="A GPU", index=0, metrics={name: 23 * GIB})
    job = MadeUp().samples(*[100] * 5, devices=[gpu])
    job.writer.write([Error(4.2, 10, "unhandled", [cuda_error(torch_text())])])
    job.end(exit_code=1)
    page = Page()
    assert [each["kind"] for each in report()["findings"]] == ["gpu_oom"]
    assert page.chart(title)["findings"] == [1]


def test_every_kind_of_finding_has_its_chart_or_is_known_to_have_none():
    charted = {kind for panel in PANELS for kind in panel.findings}
    without = {"exception", "stopped", "gpu_fault", "disk_full", "thread_growth"}
    assert charted == {rule.kind for rule in RULES} - without
