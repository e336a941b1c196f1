"""A healthy run's summary is short, and one that went wrong keeps what differs."""

import time

import pytest

from runvitals.recording.events import Phase, Step
from runvitals.views.summary import summary

from support import GIB, cli
from support.cases import Recording, process
from support.gpus import card
from support.streams import START, MadeUp

WORKERS = [process(20 + n, mib=300 + n, private_bytes=n << 20) for n in range(8)]


def rows(report):
    return [" ".join(line.split()) for line in summary(report, "out").splitlines() if line]


def row(report, label):
    return next(each for each in rows(report) if each.startswith(label)).removeprefix(f"{label} ")


def test_a_healthy_run_takes_five_lines():
    report = Recording().sample(process(), count=20).end().report()
    labels = [each.split()[0] for each in rows(report)]
    assert labels == ["train.py", "Memory", "CPU", "Request", "Record"]


def test_the_time_has_the_pace_and_each_phase_with_its_peak():
    job = Recording()
    for t in range(19):
        name, mib = ("train", 100) if t < 15 else ("save", 400)
        job.add(Phase(t, 10, name), Step(t, 10, t * 4)).sample(process(mib=mib))
    job.add(Phase(19, 10, "log"), Phase(19.01, 10, ""))
    expected = "4 steps/s, train 75% (peak 100 MiB), save 20% (peak 400 MiB), log <1%"
    assert row(job.end().report(), "Time") == expected


def test_equal_workers_share_a_few_words_and_a_small_helper_has_none():
    shell = process(9, mib=2, role="child", name="sh")
    report = Recording().sample(process(mib=500), shell, *WORKERS, count=5).end().report()
    expected = "peak RSS: main 500 MiB; 8 workers 307 MiB each (7.0 MiB private); and 1 more"
    assert row(report, "Processes") == expected


def test_after_a_failure_the_one_at_fault_and_a_larger_one_have_rows_of_their_own():
    job = Recording().sample(process(), *WORKERS, process(30, mib=900), count=5)
    report = job.dies(23, "SIGKILL").end(1).report()
    table = rows(report)[-5:-1]
    assert [each.partition(" python")[0] for each in table] == [
        "10 main", "7 alike worker", "23 worker", "30 worker",
    ]  # fmt: skip


def nodes(odd_mib=1000, **figures):
    sizes = [odd_mib if rank == 4 else 1000 + rank for rank in range(12)]
    return [
        Recording(node=f"gpu-{n:02}").sample(process(mib=mib, rank=n), count=3, **figures).end()
        for n, mib in enumerate(sizes)
    ]


def test_twelve_equal_nodes_take_one_line_and_so_do_their_ranks_and_devices():
    first, *others = nodes(devices=[card(0), card(1)])
    report = first.report(*others)
    assert row(report, "Nodes") == "12 alike: gpu-00 and 11 more, with ranks 0-11"
    assert row(report, "Processes") == "peak RSS: main (ranks 0-11) 1011 MiB each"
    assert row(report, "GPU") == "cuda:0 on gpu-00, A GPU, and 23 more like it"
    assert (len(rows(report)), len(report.nodes)) == (9, 12)


def test_a_node_that_differs_is_shown_apart():
    first, *others = nodes(odd_mib=3000)
    shown = rows(first.report(*others))
    assert any(each.startswith("gpu-00 and 10 more 0-3, 5-11 1011 MiB") for each in shown)
    assert any(each.startswith("gpu-04 4 2.9 GiB") for each in shown)


def test_report_says_what_was_run_and_when():
    known = {"name": "baseline", "labels": {"lr": "0.1"}, "working_folder": "/code"}
    command = ["python", "train.py", "--title", "a b\x1b"]
    MadeUp(command=command, commit="0123456789abcdef", **known).samples(1, 1).end()
    lines = cli("report", "out").stdout.splitlines()
    started = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(START))
    assert lines[0].startswith("baseline ended")
    assert lines[-4:-1] == [
        r"Command    python train.py --title 'a b\x1b'",
        f"Started    {started}, in /code, at commit 0123456789",
        "Labels     lr=0.1",
    ]


def gpu_rows(*cards):
    shown = rows(Recording().sample(process(), count=5, devices=cards).end().report())
    labels = [each.split()[0] for each in shown]
    return shown[labels.index("GPU") : labels.index("Request")]


def card_with(index, **gib):
    """It has only these figures, which are named with `__` for a dot."""
    one = card(index)
    one.metrics = {f"{name.replace('__', '.')}_bytes": size * GIB for name, size in gib.items()}
    return one


def torch_card(index, gib):
    return card_with(index, allocator__peak_active=gib, allocator__peak_reserved=gib)


@pytest.mark.parametrize("make", [lambda n, gib: card_with(n, memory__used=gib), torch_card])
def test_the_fullest_of_like_devices_is_shown_when_the_jobs_share_is_unknown(make):
    name, figures = gpu_rows(make(0, 20), make(1, 23))
    assert name == "GPU cuda:1, A GPU, and 1 more like it" and "23.0 GiB" in figures


def test_devices_that_only_torch_tells_apart_are_not_alike():
    shown = gpu_rows(torch_card(0, 1), torch_card(1, 20))
    assert shown[::2] == ["GPU cuda:0, A GPU", "cuda:1, A GPU"]


def test_a_gap_in_the_readings_of_a_device_without_a_load_is_said_plainly():
    report = Recording().sample(process(), count=5, devices=[card()]).end().report()
    report.nodes[0].devices[0].unread_seconds = 10
    assert "peak 1.0 GiB of 24.0 GiB; it could not be read for 10 s" in rows(report)
