"""How the HTML report lets nodes and ranks be compared."""

import re

import pytest

from runvitals.recording import format
from runvitals.recording.events import Step
from runvitals.views.page.owners import short_names

from support import GIB, cli, report
from support.pages import Page, cluster
from support.streams import START, MadeUp, reading


def page_of(*arguments, **options):
    for job in cluster(*arguments, **options):
        job.end()
    return Page()


def colours(page, title, node=None):
    """By label, less any PID."""
    curves = (curve for curve in page.chart(title, node)["curves"] if curve["style"] != "limit")
    return {curve["label"].partition(",")[0]: curve["colour"] for curve in curves}


def odd_ones(page, title):
    return [curve["label"] for curve in page.chart(title)["curves"] if curve["odd"]]


@pytest.mark.parametrize(("nodes", "ranks"), [(3, 2), (4, 8)])
def test_a_rank_or_node_has_one_colour_that_its_neighbours_do_not(nodes, ranks):
    names, leaker = "abcd"[:nodes], 2 * ranks + 1
    page = page_of(names, ranks, gib=lambda rank: 8 if rank == leaker else 4)
    of_nodes, of_all_ranks = colours(page, "Memory"), colours(page, "Memory by rank")
    assert of_nodes == colours(page, "CPU") == {name: n for n, name in enumerate(names)}
    assert of_all_ranks == colours(page, "CPU by rank")
    assert of_all_ranks[f"rank {leaker}"] is not None
    for node in names:
        own, layers = colours(page, "Memory by rank", node), colours(page, "Memory", node)
        assert own == colours(page, "CPU by rank", node)
        assert own.items() < layers.items()
        assert len({*own.values(), layers["main"]}) == ranks + 1
        assert all(of_all_ranks[rank] in (colour, None) for rank, colour in own.items())
        assert colours(page, "CPU", node) == {"the job": of_nodes[node]}


def test_among_many_nodes_the_one_that_a_finding_is_about_keeps_its_detail(monkeypatch):
    monkeypatch.setattr("runvitals.views.page.tracks._POINTS", 100)
    healthy, failed = (MadeUp(node=name).samples(*range(100, 300)) for name in "ab")
    healthy.end()
    failed.end("signalled", signal=11, cause="SIGSEGV")
    page = Page()
    assert [finding["node"] for finding in page.data["findings"]] == ["b"]
    curves = page.curves()
    assert (len(curves["a"]) < 60, len(curves["b"])) == (True, 200)


def test_a_nodes_only_rank_has_the_nodes_colour():
    page = page_of("cab")
    nodes = colours(page, "CPU")
    assert colours(page, "CPU by rank") == {f"rank {n}": nodes[c] for n, c in enumerate("cab")}


def test_among_64_nodes_only_the_odd_ones_have_a_colour_and_in_every_chart():
    page = page_of(
        [f"node-{n}" for n in range(64)],
        gib=lambda rank: 6 if rank == 41 else 4 + rank / 1000,
        cores=lambda rank: 0.2 if rank == 7 else 1 + rank / 1000,
    )
    assert (odd_ones(page, "Memory"), odd_ones(page, "CPU")) == (["node-41"], ["node-7"])
    for title, kind in [("Memory", "node-"), ("CPU", "node-"), ("CPU by rank", "rank ")]:
        coloured = {label: c for label, c in colours(page, title).items() if c is not None}
        assert coloured == {f"{kind}41": 0, f"{kind}7": 1}
    assert [view["node"] for view in page.data["views"][10:12]] == ["node-9", "node-10"]


def test_nodes_that_differ_little_or_all_over_have_no_odd_one():
    page = page_of("abcdef", gib=lambda rank: 4 + 0.2 * (rank == 2), cores=lambda rank: 1 + rank)
    assert odd_ones(page, "Memory") == odd_ones(page, "CPU") == []


def test_a_rank_that_died_stands_out_though_its_figures_do_not():
    for number, job in enumerate(cluster([f"node-{n}" for n in range(14)])):
        if number == 13:
            job.writer.write([format.DeathRecord(3.1, 33, "python", 10, cause="SIGSEGV")])
        job.end(exit_code=1)
    page = Page()
    assert [rank for rank, c in colours(page, "CPU by rank").items() if c is not None] == [
        "rank 13"
    ]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("gpu-node-01 gpu-node-02", "gpu-node-01 gpu-node-02"),
        ("ip-10-0-1.eu.compute.internal ip-10-0-11.eu.compute.internal", "ip-10-0-1 ip-10-0-11"),
        ("llama-pretraining-worker-7 llama-pretraining-worker-17", "worker-7 worker-17"),
        ("gke-prod-training-pool-x1k.c.internal gke-prod-training-pool-q9z.c.internal", "x1k q9z"),
        ("llama-pretraining-head llama-pretraining-head-2", "head head-2"),
        ("a-very-long-name-of-a-node a-very-long-name-of-a_node", None),
        ("the-only-node.eu.compute.internal", None),
    ],
)
def test_long_names_keep_the_part_that_differs(names, expected):
    assert list(short_names(names.split()).values()) == (expected or names).split()


def test_legends_have_the_short_names_and_the_table_the_whole():
    page = page_of([f"llama-pretraining-worker-{n}.cluster.local" for n in range(2)])
    assert list(colours(page, "CPU")) == ["worker-0", "worker-1"]
    assert [c["note"] for c in page.chart("CPU by rank")["curves"]] == ["worker-0", "worker-1"]
    assert re.search("<td>worker-1</td>.*>llama-pretraining-worker-1.cluster.local<", page.markup)


def late_node_dies(own_step):
    first, late = MadeUp(node="a"), MadeUp(node="b", time=START + 30)
    first.writer.write([Step(1, 10, 900)])
    first.samples(*[GIB] * 55).end(exit_code=1)
    late.writer.write([Step(1, 10, own_step)] if own_step else [])
    late.samples(*[GIB] * 20, processes=[reading(rss_bytes=GIB)])
    late.t += 0.5
    late.end("signalled", signal=11, cause="SIGSEGV")


def test_a_death_on_a_node_that_began_late_has_one_time_and_its_own_step():
    late_node_dies(own_step=70)
    page = Page()
    death, [finding] = page.view()["deaths"][0], page.data["findings"]
    assert (death["t"], death["when"], death["step"], finding["start"]) == (50, "50 s", 70, 50)
    assert page.view("b")["deaths"] == [death]
    assert set(re.findall(r"after (\d+) s", page.markup)) == {"50"}
    assert set(re.findall(r"at step (\d+)", page.markup)) == {"70"}


def test_another_nodes_step_is_given_as_that_nodes():
    late_node_dies(own_step=None)
    assert "after 50 s, on b, with a at step 900" in cli("report", "out").stdout
    assert (report()["step"], report()["step_node"]) == (900, "a")
    assert Page().view()["deaths"][0]["step"] is None


def test_the_first_of_hundreds_of_deaths_is_kept():
    for number, job in enumerate(cluster("abcd", ranks=64, samples=2)):
        for rank in range(64 * number, 64 * number + 64):
            t, cause = (1.1, "SIGSEGV") if rank == 70 else (1.45, "SIGTERM")
            job.writer.write([format.DeathRecord(t, 20 + rank, "python", 10, cause=cause)])
        job.end(exit_code=1)
    deaths = Page().view()["deaths"]
    assert (deaths[0]["label"], len(deaths)) == ("Rank 70 (pid 90) died by SIGSEGV", 260)
