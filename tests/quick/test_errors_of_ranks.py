"""Causes and victims among ranks and nodes, on made-up recordings."""

import signal

import pytest

from runvitals.views.summary import summary

from support.cases import process
from support.errors import (
    ALL_REDUCE,
    KEY_ERROR,
    LOST,
    TIMEOUT,
    VALUE_ERROR,
    WATCHDOG,
    Job,
    child_failed,
    raised,
    ranks,
    standing,
    where,
)

FOX = "KeyError", "label_of", 17


def peers_lose_rank_1(*its_stacks, lost=(LOST,)):
    job = Job(ranks()).raises(13, *lost).stands(*its_stacks).raises(11, *lost, after=0.12)
    return job.dies(12, "SIGTERM", 0.6).raises(10, child_failed(2, 13), after=0.7).end(1)


def test_a_rank_that_is_ended_in_its_cleanup_is_the_cause():
    report = peers_lose_rank_1(standing(12, "<module>:33!", KEY_ERROR)).report()
    [finding] = report.findings
    assert (finding.kind, finding.pids, where(finding)) == ("exception", [12], FOX)
    assert summary(report, None).splitlines()[2:6] == [
        "Problem    Rank 1 (pid 12) raised KeyError: 'fox'",
        "             train.py:17 in label_of    line_17()",
        "           Ranks 0 and 2 failed because they lost it. torchrun's "
        '"Root Cause" names rank 2, which',
        "           only followed.",
    ]


MISSING = raised("FileNotFoundError", "last.pt", "<module>:27 resume:5")


@pytest.mark.parametrize(
    "stacks",
    [
        standing(12, "<module>:29 train:19 fetch:8", raised("OSError", "503", "fetch:6 get:2")),
        standing(12, "<module>:29 train:19 fetch:8!", raised("OSError", "503", "fetch:6")),
        standing(12, "<module>:29 train:20", raised("OSError", "503", "train:18 get:2")),
        standing(12, "<module>:29 train:20!", raised("_queue.Empty", "", "train:18")),
        standing(12, "<module>:31 train:21", MISSING),
        standing(12, "<module>:29 train:21", MISSING),
        standing(12, "<module>:29 train:21"),
    ],
    ids=[
        "a retry",
        "a helper's finally",
        "a retry in the loop",
        "an empty queue",
        "it alone trains from scratch",
        "all train from scratch",
        "nothing",
    ],
)
def test_a_harmless_exception_is_not_blamed(stacks):
    [finding] = peers_lose_rank_1(stacks).report().findings
    assert (finding.pids, finding.evidence["victim_ranks"]) == ([], [0, 2])
    assert finding.summary.startswith("Ranks 0 and 2 lost a peer, and the record does not show")


def test_victims_that_train_inside_an_except_are_still_victims():
    job = peers_lose_rank_1(standing(12, "<module>:33!", KEY_ERROR), lost=(LOST, MISSING))
    assert job.findings() == [("problem", "exception", 12)]


def test_a_handler_around_the_peers_own_call_counts_without_its_source():
    assert where(peers_lose_rank_1(standing(12, "<module>:33", KEY_ERROR)).first()) == FOX


def test_a_rank_that_hangs_in_its_cleanup_is_the_cause_of_the_stall():
    job = Job(ranks()).hangs(seconds=60)
    waiting = (standing(pid, ALL_REDUCE) for pid in (11, 13))
    job.stands(standing(12, "<module>:33!", KEY_ERROR), *waiting, reason="stall")
    job.sample(*job.team, count=60, job__cpu__used_seconds=20).end(signal=signal.SIGTERM)
    assert job.findings() == [("problem", "exception", 12)]


@pytest.mark.parametrize("skew", [-8, 0, 8])
def test_the_cause_on_another_node_may_be_seen_after_its_victims(skew):
    a = Job(ranks(2)).raises(11, LOST).raises(12, LOST).raises(10, child_failed(0, 11)).end(1)
    b = Job(ranks(2, first=2), 23, node="b").raises(12, KEY_ERROR).dies(11, "SIGTERM", 0.6).end(1)
    b.stream.header.time += skew
    report = a.report(b)
    [finding] = report.findings
    assert (finding.node, finding.pids, finding.evidence["victim_ranks"]) == ("b", [12], [0, 1])
    headline, _, problem, *_ = summary(report, None).splitlines()
    assert (headline[-6:], problem[11:]) == (", on b", "Rank 3 (b, pid 12) raised KeyError: 'fox'")


def test_with_a_run_for_each_rank_the_headline_names_the_cause_or_nobody():
    def run(rank):
        return Job([process(20 + rank, role="main", rank=rank)], pid=20 + rank, rank=rank)

    victim, cause = run(0).raises(20, LOST, exits=None).end(1), run(1)
    cause.sample(*cause.team).end(signal=signal.SIGTERM)
    assert "rank" not in summary(victim.report(cause), None).splitlines()[0]
    cause.stands(standing(21, "<module>:33!", KEY_ERROR), after=-1, reason="stop")
    assert summary(victim.report(cause), None).splitlines()[0].endswith(", in rank 1")


def test_equal_errors_are_one_finding():
    job = Job(ranks(4)).raises(12, KEY_ERROR).stands(standing(14, "<module>:33!", KEY_ERROR))
    job.raises(11, KEY_ERROR).raises(13, KEY_ERROR).dies(14, "SIGTERM", 0.6)
    [finding] = job.raises(10, child_failed(0, 11), after=0.7).end(1).report().findings
    assert (finding.pids, finding.summary) == ([11, 12, 13, 14], "Ranks 0-3 raised KeyError: 'fox'")
    assert "Root Cause" not in "".join(finding.details)


@pytest.mark.parametrize(("later", "pids"), [(0, []), (1, []), (6, [11])])
def test_different_errors_on_two_nodes_are_told_apart_only_if_far_apart(later, pids):
    a = Job(ranks(1)).raises(11, KEY_ERROR).end(1)
    b = Job(ranks(1, first=1), 20 + later, node="b").raises(11, VALUE_ERROR, after=0.2).end(1)
    report = a.report(b)
    [finding] = report.findings
    text = summary(report, None)
    assert (finding.pids, ", on a" in text.splitlines()[0]) == (pids, bool(pids))
    assert ("KeyError" in text, "ValueError" in text) == (True, not pids)


def test_a_killed_rank_leads_and_its_peers_error_adds_a_line():
    job = Job(ranks()).raises(11, LOST).dies(12, "SIGKILL", 0.3).dies(13, "SIGTERM", 0.6).end(1)
    assert job.findings() == [("problem", "killed", 12)]
    assert (
        "Rank 0 (pid 11) then raised RuntimeError, at train.py:22 in train." in job.first().details
    )


@pytest.mark.parametrize(("cause", "after"), [("SIGTERM", 0), ("SIGKILL", 30)])
def test_a_rank_that_the_launcher_ends_is_not_the_cause(cause, after):
    job = Job(ranks(2)).raises(11, LOST).sample(*ranks(2)[::2], count=after).dies(12, cause, 0.5)
    assert job.end(1).findings() == [("problem", "exception")]


def test_a_rank_that_left_early_and_well_is_pointed_at():
    job = Job(ranks(2)).raises(11, LOST).end(1)
    assert "Rank 1 had ended by then, with no error." in job.first().details


@pytest.mark.parametrize("has_probe", [True, False])
def test_the_first_rank_to_exit_is_blamed_only_if_it_is_known_to_have_raised_nothing(has_probe):
    job = Job(ranks(has_probe=has_probe), probe=has_probe).dies(13, exit_code=1)
    report = job.dies(11, "SIGTERM", 0.3).dies(12, "SIGTERM", 0.3).end(1).report()
    [finding] = report.findings
    assert (finding.kind, finding.pids) == ("killed", [13] * has_probe)
    assert ("without --no-probe" in summary(report, None)) != has_probe


def test_a_launcher_that_is_told_to_stop_blames_no_rank():
    stop = raised("torch.distributed.elastic.multiprocessing.api.SignalException", "", "a/b:1")
    job = Job(ranks()).dies(11, "SIGHUP").raises(12, LOST, after=0.11).dies(13, "SIGHUP", 0.5)
    assert job.raises(10, stop, after=0.8).end(1).findings() == [("problem", "stopped")]


@pytest.mark.parametrize("fails_again", [False, True])
def test_an_error_before_a_restart_is_a_note(fails_again):
    job = Job(ranks(2)).raises(12, KEY_ERROR).raises(11, LOST, after=0.2)
    job.sample(job.team[0], *(process(21 + n, role="rank", rank=n) for n in range(2)), count=5)
    if fails_again:
        job.raises(21, VALUE_ERROR).dies(22, "SIGTERM", 0.5)
    expected = [("problem", "exception", 21)] * fails_again + [("note", "exception", 12)]
    assert job.end(int(fails_again)).findings() == expected


PREPARING = "<module>:29 train:18 prepare:7"


def test_a_collective_that_times_out_blames_the_rank_that_was_elsewhere():
    job = Job(ranks()).raises(12, TIMEOUT).stands(standing(11, PREPARING), standing(13, ALL_REDUCE))
    job.dies(11, "SIGTERM", 0.6).dies(13, "SIGTERM", 0.6).raises(10, child_failed(1, 12), after=0.7)
    [finding] = job.end(1).report().findings
    assert (finding.kind, finding.pids, where(finding)) == ("stalled", [11], (None, "prepare", 7))
    assert [group["ranks"] for group in finding.evidence["stacks"]] == [[0], [1, 2]]
    assert finding.summary.endswith("did not come to a collective, which timed out after 8.0 s")


def test_a_rank_in_another_collective_is_the_odd_one():
    logs = raised(TIMEOUT.type, TIMEOUT.message, ALL_REDUCE.replace(":22", ":24 log_mean:4"))
    job = Job(ranks()).raises(12, TIMEOUT).raises(13, TIMEOUT).raises(11, logs, after=0.2).end(1)
    assert (job.findings(), where(job.first())[1]) == ([("problem", "stalled", 11)], "log_mean")


def test_a_timeout_of_every_rank_in_the_record_blames_none():
    job = Job(ranks(2)).raises(11, TIMEOUT).raises(12, TIMEOUT).end(1)
    assert job.findings() == [("problem", "stalled")]


def test_a_rank_that_raised_long_before_the_timeout_is_its_cause():
    job = Job(ranks(2)).raises(12, KEY_ERROR, exits=None).hangs(seconds=600).raises(11, TIMEOUT)
    assert job.dies(12, "SIGTERM", 0.6).end(1).findings()[0] == ("problem", "exception", 12)


def test_nccls_watchdog_is_read_from_the_last_words():
    job = Job(ranks()).hangs(seconds=600)
    waiting = (standing(pid, "<module>:29 train:25") for pid in (12, 13))
    job.stands(standing(11, PREPARING), *waiting, after=-5, reason="stall")
    job.dies(12, "SIGABRT").dies(11, "SIGTERM", 0.6).dies(13, "SIGTERM", 0.6)
    [finding] = job.says(WATCHDOG.format(1)).end(1).report().findings
    assert (finding.kind, finding.pids, where(finding)) == ("stalled", [11], (None, "prepare", 7))
    assert finding.evidence["stalled_seconds"] == 600
