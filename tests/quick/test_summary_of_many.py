"""The summary of many nodes fits a screen, and names those that stand out."""

import functools

import pytest

from runvitals.views.runs import run_summary
from runvitals.views.spread import spread_lines

from support import cli, report
from support.large_jobs import JOBS, job
from support.streams import MadeUp


@functools.cache
def text(name):
    first, *others = job(64, 8, **JOBS[name])
    return run_summary(first.report(*others), "out", is_later=True)


@pytest.mark.parametrize("name", JOBS)
def test_it_fits_80_by_24_with_the_prompt(name):
    assert sum(max(1, -(-len(line) // 80)) for line in text(name).splitlines()) < 24


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("healthy", "peak 31.3 GiB to 31.8 GiB, median 31.5 GiB"),
        ("outliers", "outliers: gpu-007 (156 GiB), gpu-030 (810 MiB)"),
        ("outliers", "outliers: gpu-021 (0.38)"),
        ("GPUs", "outliers: gpu-009 (22.0 GiB)"),
        ("leaks", "63 more of this kind, on gpu-062, gpu-061, gpu-060 and 60 more"),
        ("one raises", "Rank 0 (gpu-000, pid 11) raised KeyError: 'fox'"),
        ("all are killed", "The kernel counted 1 OOM kill in its cgroup after 3.1 s, at step 2."),
    ],
)
def test_what_it_says(name, line):
    assert line in [each[11:].strip() for each in text(name).splitlines()]


@pytest.mark.parametrize("name", ["healthy", "scattered"])
def test_no_node_stands_out_of_an_even_spread(name):
    assert "outliers" not in text(name)


def test_an_unknown_figure_is_counted_and_not_taken_for_zero():
    figures = [("a", 5), ("b", 5), ("c", 5), ("d", None)]
    assert spread_lines("peak", figures, "{:g}".format, 0) == ["peak 5; unknown for 1"]


def test_json_keeps_every_node():
    for n in range(20):
        MadeUp(node=f"n{n}").samples(100, 100).end()
    assert "\nNodes      20\n" in cli("report", "out").stdout
    assert len(report()["nodes"]) == 20
