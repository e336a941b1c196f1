"""Findings that compare ranks and nodes, on made-up recordings."""

import random
import signal

import pytest

from runvitals.recording.events import Phase, Raised, Step, Waited
from runvitals.recording.format import End
from runvitals.sources.devices import Card

from support import MIB
from support.cases import LIMIT, Recording, process

UNSURE = "A rank failed, but the record does not show which: rank {} ended first, with exit code 1"


def ranks_of(first, **figures):
    """A launcher and two ranks. A figure has a value for each rank."""
    own = [{name: values[n] for name, values in figures.items()} for n in range(2)]
    ranks = (process(11 + n, role="rank", rank=first + n, **own[n]) for n in range(2))
    return [process(mib=10), *ranks]


def waiting(shares, seconds=60, devices=(), seed=0):
    """Two nodes, whose ranks are on a lock for `shares(t)` of the time, glanced at 10 Hz."""
    nodes, totals, chance = (
        [Recording(node="a"), Recording(node="b")],
        [0.0] * 4,
        random.Random(seed),
    )
    for t in range(seconds):
        for rank, share in enumerate(shares(t)):
            totals[rank] += sum(chance.random() < share for _ in range(10)) / 10
        for n, node in enumerate(nodes):
            node.sample(*ranks_of(2 * n, lock_wait_seconds=totals[2 * n :]), devices=devices)
    return [node.end() for node in nodes]


def stragglers(first, *others):
    found = [each for each in first.report(*others).findings if each.kind == "straggler"]
    return [(each.severity, each.node, each.evidence["ranks"]) for each in found]


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        (lambda t: [0.6, 0.6, 0.6, 0.1], [("problem", "b", [3])]),
        (lambda t: [0.1, 0.1, 0.6, 0.6], [("problem", "a", [0, 1])]),
        (lambda t: [0.7, 0, 0.7, 0.7] if t > 30 else [0] * 4, [("problem", "a", [1])]),
        (lambda t: [0.5, 0.5, 0.5, 0.4], []),
        (lambda t: [1, 0, 0, 0], []),
        (lambda t: [0, 1, 1, 1] if t < 25 else [0.1] * 4, []),
        (lambda t: [0, 1, 1, 1] if t > 50 else [0] * 4, []),
    ],
    ids=[
        "one rank",
        "one node",
        "after long imports",
        "a little",
        "a server waits",
        "rank 0 prepares data",
        "rank 0 evaluates",
    ],
)
def test_the_rank_that_others_wait_for(shares, expected):
    assert stragglers(*waiting(shares)) == expected


@pytest.mark.parametrize("seconds", [5, 10, 30])
def test_chance_makes_no_straggler(seconds):
    runs = (waiting(lambda _: [0.5] * 4, seconds, seed=seed) for seed in range(50))
    assert not any(stragglers(*run) for run in runs)


def test_locks_tell_nothing_on_a_gpu():
    card = Card(id="GPU-0", kind="cuda", name="", unified=False, metrics={"power_watts": 90})
    assert stragglers(*waiting(lambda t: [0.6, 0.6, 0.6, 0.1], devices=[card])) == []


def marking(marks, count=4):
    """One node, whose rank `n` gives `marks(n, pid, t)` in each of 30 seconds."""
    ranks = [process(11 + n, role="rank", rank=n) for n in range(count)]
    recording = Recording()
    for t in range(30):
        recording.add(*(mark for n in range(count) for mark in marks(n, 11 + n, t)))
        recording.sample(process(mib=10), *ranks)
    return recording.end()


def test_a_rank_that_waits_for_data_is_one_problem():
    recording = marking(lambda n, pid, t: [Waited(t, pid, t * (0.6 if n == 2 else 0.05), t)])
    assert recording.findings() == [("problem", "straggler", 13), ("note", "input_starved", 13)]
    assert recording.report().findings[0].evidence["waits_for_input"]


def test_ranks_that_all_wait_for_data_are_starved():
    recording = marking(lambda n, pid, t: [Waited(t, pid, t * 0.6, t)])
    assert recording.findings() == [("problem", "input_starved", 11, 12, 13, 14)]
    assert recording.report().findings[0].evidence["measured_by"] == "loader"


@pytest.mark.parametrize(
    ("count", "slow", "expected"),
    [(4, [1], [("problem", "a", [1])]), (2, [1], []), (4, [0, 1, 2], [])],
)
def test_the_phase_that_holds_the_collective_misleads_nobody(count, slow, expected):
    def marks(n, pid, t):
        ready = t + (0.8 if n in slow else 0.3)
        return [Phase(t, pid, "forward"), Phase(ready, pid, "backward")]

    assert stragglers(marking(marks, count)) == expected


def test_a_rank_that_falls_behind_without_a_collective_is_a_note():
    recording = marking(lambda n, pid, t: [Step(t, pid, t * (4 if n == 3 else 10))])
    assert stragglers(recording) == [("note", "a", [3])]


def failing(node, first, *deaths, ends_after=0, runs=20, code=1):
    recording = Recording(node=node).sample(*ranks_of(first), count=runs)
    for pid, cause, after in deaths:
        recording.dies(pid, cause, after, exit_code=None if cause else 1)
    return recording.sample(process(mib=10), count=ends_after).end(code)


def verdict(first, *others):
    summary = first.report(*others)
    return summary.node, [(each.severity, each.node, each.summary) for each in summary.findings]


@pytest.mark.parametrize("skew", [0, 3], ids=["clocks agree", "its clock is ahead"])
def test_a_killed_rank_is_first_though_its_launcher_ends_last(skew):
    a = failing("a", 0, (11, None, 0.3), (12, "SIGTERM", 0.4))
    b = failing("b", 2, (12, "SIGKILL", 0.1), (11, "SIGTERM", 0.5), ends_after=5)
    b.stream.header.time += skew
    assert verdict(a, b) == ("b", [("problem", "b", "Rank 3 (pid 12) died first, by SIGKILL")])


def test_a_rank_that_torchrun_kills_for_not_stopping_is_not_first():
    a = failing("a", 0, (11, None, 0.1), (12, "SIGTERM", 0.4))
    b = failing("b", 2, (12, "SIGKILL", 0.1), runs=50)
    assert verdict(b, a)[1] == [("problem", "a", UNSURE.format(0))]


@pytest.mark.parametrize(("later", "doubted"), [(0, True), (5, False)])
def test_a_close_call_between_nodes_is_said_to_be_one(later, doubted):
    a = failing("a", 0, (11, None, 0.4), (12, "SIGTERM", 0.9), runs=20 + later)
    b = failing("b", 2, (12, None, 0.1), (11, "SIGTERM", 0.9), ends_after=9)
    [finding] = a.report(b).findings
    assert (finding.evidence["rank"], "rival_ranks" in finding.evidence) == (3, doubted)


def test_ranks_that_clean_up_go_by_when_they_raised():
    a = failing("a", 0, (11, None, 0.1), (12, None, 0.2))
    b = failing("b", 2, (11, None, 0.5), (12, "SIGABRT", 0.9))
    a.add(Raised(20.02, 11, "train"), Raised(20.03, 12, "train"))
    b.add(Raised(20.02, 11, "train"), Raised(20.01, 12, "train"))
    [finding] = a.report(b).findings
    assert (finding.evidence["rank"], "rival_ranks" in finding.evidence) == (3, False)


def test_a_rank_that_timed_out_points_at_the_one_that_it_waited_for():
    recording = Recording()
    for t in range(40):
        waits = {"lock_wait_seconds": [max(0, t - 10), 0], "wakeups": [min(t, 10)] * 2}
        recording.sample(*ranks_of(0, **waits))
    recording.dies(11, exit_code=1).dies(12, "SIGTERM", 0.3).end(1)
    [finding] = recording.report().findings
    assert (finding.evidence["awaited_ranks"], "rank 1" in finding.advice) == ([1], True)


@pytest.mark.parametrize("fails_again", [False, True])
def test_a_death_before_a_restart_is_no_cause(fails_again):
    recording = (
        Recording().sample(*ranks_of(0), count=5).dies(12, "SIGKILL").dies(11, "SIGTERM", 0.3)
    )
    again = [process(21 + n, role="rank", rank=n) for n in range(2)]
    recording.sample(process(mib=10), *again, count=5)
    if fails_again:
        recording.dies(21, "SIGSEGV").dies(22, "SIGTERM", 0.4)
    expected = [("problem", "killed", 21)] * fails_again + [("note", "killed", 12)]
    assert recording.end(int(fails_again)).findings() == expected


def test_ranks_that_all_fail_as_a_node_goes_silent_have_lost_that_node():
    lost = Recording(node="b").sample(*ranks_of(2), count=20)
    a = failing("a", 0, (11, None, 0.3), (12, None, 0.35))
    assert verdict(a, lost)[1] == [("problem", "b", "Ranks 2-3 fell silent first")]


@pytest.mark.parametrize(("seconds", "severity"), [(15, "note"), (90, "problem")])
def test_ranks_that_die_as_they_load_are_not_said_to_leak(seconds, severity):
    recording = Recording()
    for t in range(seconds):
        ranks = (process(11 + n, 100 + 20 * t, role="rank", rank=n) for n in range(2))
        recording.sample(process(mib=10), *ranks)
    recording.dies(12, "SIGKILL").dies(11, "SIGTERM", 0.4).end(1)
    assert recording.findings() == [("problem", "killed", 12), (severity, "memory_growth", 11, 12)]


def test_a_node_that_fell_silent_is_blamed_and_not_the_ranks_that_missed_it():
    lost = Recording(node="b").sample(*ranks_of(2), count=20)
    a = failing("a", 0, (11, "SIGABRT", 0.1), (12, "SIGTERM", 0.5), runs=620)
    assert verdict(a, lost)[1] == [("problem", "b", "Ranks 2-3 fell silent first")]


def test_a_recorder_that_died_while_the_job_went_on_is_no_cause():
    lost = Recording(node="b").sample(*ranks_of(2), count=20)
    a = failing("a", 0, (11, None, 0.1), (12, "SIGTERM", 0.5), runs=620)
    a.add(Step(619, 11, 7))
    assert [node for _, node, _ in verdict(a, lost)[1]] == ["a"]


def test_with_a_run_for_each_rank_the_first_to_end_is_named():
    first = Recording(rank=1).sample(process(rank=1), count=5).end(1)
    other = Recording(node="b", rank=0).sample(process(rank=0), count=9).end(signal=signal.SIGTERM)
    assert verdict(other, first)[1] == [("problem", "a", UNSURE.format(1))]
    assert other.report(first).rank == 1


def test_watched_ranks_whose_status_was_not_seen_are_not_said_to_have_failed():
    first, second = (
        Recording(node=node).sample(process(rank=rank), count=20).dies(10).add(End(21, "gone"))
        for rank, node in enumerate("ab")
    )
    report = first.report(second)
    assert (report.outcome.kind, report.findings) == ("ended", [])
    assert not report.origin_is_uncertain


def test_a_nodes_least_headroom_may_come_after_its_first_rank_has_ended():
    early = Recording().sample(process(rank=0), count=5).end()
    late = Recording(pid=20).sample(process(20, role="main", rank=1), count=10)
    late.stream.header.time += 1
    late.sample(process(20, mib=4000, role="main", rank=1), count=10).end()
    [node] = early.report(late).nodes
    assert node.least_headroom_bytes == LIMIT - 4000 * MIB
