"""The page reads by columns, on every core. That must give what frames give, one at a time."""

import gzip
import os
import random
from pathlib import Path

import pytest

import runvitals
from runvitals.core.catalogue import METRICS
from runvitals.recording import batches
from runvitals.recording.blocks import Entry
from runvitals.recording.events import Phase, Step
from runvitals.sources.devices import Card
from runvitals.views import forks
from runvitals.views.attempt import Attempt
from runvitals.views.page import tracks
from runvitals.views.page.charts import build_charts

from support import GIB, MIB
from support.streams import START, MadeUp, reading

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
COUNTERS = "job.cpu.used_seconds", "cgroup.cpu.periods", "cgroup.cpu.throttled_periods"


def eventful(folder="out", part_bytes=30_000, seed=0, **header):
    """With silences, samples in quick succession, resets, and figures that come and go."""
    noise, counts = random.Random(seed), dict.fromkeys(COUNTERS, 0)
    job = MadeUp(folder, part_bytes=part_bytes, **header)
    for step in range(300):
        counts = {k: (x + noise.randrange(8)) * (noise.random() > 0.02) for k, x in counts.items()}
        metrics = counts | {"host.cpu.total_cores": 4, "job.memory.anonymous_bytes": GIB // 2}
        metrics |= {"host.pressure.io_ratio": noise.randrange(9) / 8} if step > 70 else {}
        tree = [reading(job.header.pid, rss_bytes=MIB)]
        for pid in 20, 21, 100 + step // 40:
            figures = {"rss_bytes": noise.randrange(99) * MIB, "private_bytes": step // 25 * MIB}
            figures |= {"cpu_seconds": step / 2, "minor_faults": step * pid, "forked": pid > 21}
            role = "worker" if pid > 21 else "rank"
            tree.append(reading(pid, job.header.pid, role=role, rank=pid % 2, **figures))
        power = {"power_watts": noise.randrange(700)}
        card = Card(id="GPU-0", kind="cuda", index=0, name="A", metrics=power, used_by_job=True)
        job.writer.write([Step(job.t, 20, step, thread=7 * (step // 90 % 2))])
        if step % 3 == 0:  # of two threads, which take turns at marking the steps
            main, other = "eval" * (step % 50 < 9), "data" * (step % 20 < 15)
            job.writer.write([Phase(job.t, 20, main), Phase(job.t, 20, other, thread=7)])
        known = {name: value for name, value in metrics.items() if noise.random() > 0.05}
        job.samples(GIB + noise.randrange(MIB), processes=tree, metrics=known, devices=[card])
        job.t += noise.choice([0] * 20 + [-0.875, 6])
    job.end()


def charts(folder="out", *, may_fork=False):
    drawn = build_charts(Attempt(runvitals.load(folder)), may_fork=may_fork)
    return drawn | {"series": [(each.t, each.y, each.estimates) for each in drawn["series"]]}


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    monkeypatch.setattr(tracks, "_SAMPLES_WORTH_FORKS", 0)
    monkeypatch.setattr(tracks, "_MOST_STRETCHES", 20)
    monkeypatch.setattr(forks, "_cores", lambda: 2)


@pytest.mark.parametrize("read_ahead", [None, forks.in_forks])
@pytest.mark.parametrize("has_lost_a_context", [False, True])
def test_batches_hold_what_frames_do(read_ahead, has_lost_a_context):
    eventful()
    recording = runvitals.load("out")
    [[stream]] = recording.attempts
    paths = recording.paths(stream)
    text = gzip.decompress(Path(paths[2]).read_bytes())
    assert b'"kind":"block"' in text
    if has_lost_a_context:
        Path(paths[2]).write_bytes(gzip.compress(text.replace(b'"context",', b'"context",,')))
    frames, expected = [], []
    for frame in recording.replay(1, stream).frames:
        if frame.time is not None:
            frames.append(frame)
            facts = {"time": frame.time, "step": frame.context.step, "phase": frame.context.phase}
            known = {name: value for name, value in facts.items() if value is not None}
            expected.append((frame.t, frame.metrics | frame.rates | known))
    wanted = {*METRICS, "rss_bytes", "power_watts", "time", "step", "phase"}
    samples, others = [], []
    for t, metrics, its_others in batches.batches(stream.header, paths, wanted, read_ahead):
        others += [(len(samples) + index, record) for index, record in its_others]
        for index, time in enumerate(t):
            samples.append(
                (time, {k: x[index] for k, x in metrics.items() if x[index] is not None})
            )
    assert samples == expected

    def column(kind, name):
        rows = [(n, x) for n, x in others if isinstance(x, Entry) and x.table.of == kind]
        return [(n, x.ids, x.table.columns[name][x.start : x.end]) for n, x in rows]

    assert column("rows", "rss_bytes") == [
        (n, x.ids, x.columns["rss_bytes"]) for n, each in enumerate(frames) for x, _ in each.rows
    ]
    power = [(n, values) for n, _, values in column("device_rows", "power_watts")]
    assert power == [(n, [each.devices[0][1]["power_watts"]]) for n, each in enumerate(frames)]


@pytest.mark.parametrize("nodes", ["a", "abb"])
def test_parts_batches_and_forks_do_not_change_the_page(nodes, monkeypatch):
    for seed, node in enumerate(nodes):
        header = {"node": node, "seed": seed, "pid": 10 + seed, "time": START + seed / 4}
        eventful("plain", 1 << 30, **header)
        eventful("packed", **header)
    expected = charts("plain")
    titles = {chart["title"] for chart in expected["views"][0]["charts"]}
    assert {"Memory by rank", "CPU by rank", "Throttling", "GPU power", "Step"} < titles
    assert charts("packed", may_fork=True) == expected
    monkeypatch.setattr(batches, "_MOST_SAMPLES", 1)
    assert charts("packed") == expected


def test_a_notebook_never_forks(monkeypatch):
    eventful()
    eventful(node="b")
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("it forked"))
    assert "Compare all nodes" in runvitals.load("out").page()._repr_html_()
