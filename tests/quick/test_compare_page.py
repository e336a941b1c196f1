"""What `compare --html` gives its charts."""

import json
import re
from pathlib import Path

import pytest

from support import GIB, MIB, PROJECT, cli
from support.pairs import train
from support.streams import MadeUp


def page(*runs):
    """Its markup, its data, and the points of each run in each chart."""
    assert cli("compare", *(runs or "ab"), "--html", "pair.html").returncode == 0
    text = Path("pair.html").read_text("utf-8")
    inlined = re.search('<script type="application/json" id="data">(.*?)</script>', text)
    data = json.loads(inlined[1]) if inlined else {"views": []}
    curves = {
        (chart["title"], curve["label"]): data["series"][curve["series"]]
        for view in data["views"]
        for chart in view["charts"]
        for curve in chart["curves"]
    }
    return text.partition("<script")[0], data, curves


def test_a_spike_is_at_the_same_step_of_a_run_that_is_slower():
    for folder, seconds in [("a", 0.1), ("b", 0.5)]:
        train(
            folder,
            seconds=seconds,
            first=5000,
            mib=lambda step: 900 if 5100 <= step < 5112 else 500,
        )
    markup, data, curves = page()
    assert "The charts are by step" in markup
    for side, seconds in [("before", 0.1), ("after", 0.5)]:
        memory = curves["Memory", side]
        step = data["first_step"] + memory["t"][memory["y"].index(900 * MIB)]
        assert (step, None in memory["y"]) == (pytest.approx(5105, abs=10), False)
        assert max(curves["Time per step", side]["y"]) == pytest.approx(seconds)


def test_estimated_memory_is_marked_as_on_a_runs_own_page():
    for folder, pattern in [("a", (0, 0, 1, 1, 0, 1)), ("b", (0,) * 6)]:
        job = MadeUp(folder)
        for is_estimate in pattern:
            job.samples(100 + job.t, metrics={"job.memory.estimated": is_estimate})
        job.end()
    _, _, curves = page()
    memory = curves["Memory", "before"]
    assert [memory["y"][index] for index in memory["estimates"]] == [102, 103, 105]
    assert "estimates" not in curves["Memory", "after"]


def test_a_resumed_run_lies_over_the_one_before_it():
    train("a")
    train("b", first=5000)
    markup, data, curves = page()
    assert ("counted from the first" in markup, data["first_step"]) == (True, 0)
    assert curves["Memory", "before"]["t"] == curves["Memory", "after"]["t"]


def test_without_steps_it_is_by_time_and_a_missing_gpu_has_no_curve():
    train("a", mark=None)
    train("b", gpu={"memory.job_bytes": GIB})
    markup, data, curves = page()
    assert ("The charts are by time" in markup, data["first_step"]) == (True, None)
    assert set(curves["Memory", "before"]["y"][1:]) == {1000 * MIB}
    assert [key for key in curves if key[0] not in ("Memory", "CPU")] == [("GPU memory", "after")]


def test_names_stay_text():
    train("a", 20)
    train("b", 20, name="<b>x", labels={"k": "</script><i>", "j": "`a -> b`"}, phases={"<u>": 1})
    markup = page()[0]
    assert ("&lt;b&gt;x" in markup, re.search("<[biu]>", markup)) == (True, None)
    assert "`a -&gt; b`" in markup


def test_stored_and_empty_runs_have_pages():
    released = PROJECT / "tests" / "fixtures" / "released"
    assert {("Memory", "before"), ("Memory", "after")} <= set(
        page(released / "oom", released / "ranks")[2]
    )
    MadeUp("a").end()
    assert "nothing to chart" in page("a", "a")[0]
