"""Who stopped a job, on made-up recordings."""

import signal

import pytest

from runvitals.recording.events import Step
from runvitals.recording.format import Deadline
from runvitals.recording.stops import SlurmNotice, StopRecord
from runvitals.views.summary import summary

from support import GIB, MIB
from support.cases import Recording, process
from support.errors import KEY_ERROR, LOST, Job, raised, ranks
from support.streams import START

MAIN = process()
STOPPED = [("problem", "stopped")]


def job(**options):
    return Job([MAIN], **options)


def told(recording, name="SIGTERM", after=0.05):
    return recording.add(StopRecord(recording.t + after, name))


def slurm_says(recording, reason, *figures, after=0.1):
    notice = SlurmNotice(reason, "*** the line ***", *figures)
    return recording.add(StopRecord(recording.t + after, notice=notice))


def deadline_in(recording, seconds):
    return recording.add(Deadline(0, START + recording.t + seconds, "squeue", 3600))


@pytest.mark.parametrize(
    ("name", "by", "severity"),
    [
        ("SIGTERM", "unknown", "problem"),
        ("SIGHUP", "hangup", "problem"),
        ("SIGINT", "interrupt", "note"),
    ],
)
def test_a_signal_alone_tells_only_what_it_can(name, by, severity):
    [found] = job().end(signal=signal.Signals[name]).report().findings
    assert (found.kind, found.severity, found.pids) == ("stopped", severity, [])
    assert (found.evidence["by"], found.evidence["signal"]) == (by, name)


@pytest.mark.parametrize(
    ("reason", "by", "word"),
    [
        ("time_limit", "time_limit", "time limit"),
        ("preemption", "preemption", "preempted"),
        ("requeue", "cancelled", "requeue"),
        ("cancelled", "cancelled", "scancel"),
        ("node_failure", "unknown", "node failed"),
    ],
)
def test_slurms_line_tells_why_a_record_is_cut_off(reason, by, word):
    report = slurm_says(job(), reason).report()
    [found] = report.findings
    assert (found.severity, found.evidence["by"]) == ("problem", by)
    assert word in found.summary
    assert report.outcome.kind == "cut_off"
    assert summary(report, None).startswith("train.py was stopped after 20 s")


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_an_end_at_the_deadline_is_put_down_to_the_time_limit(ending):
    recording = deadline_in(job(), -15)
    [found] = (recording.end(signal=ending) if ending else recording).report().findings
    assert (found.evidence["by"], found.evidence["limit_seconds"]) == ("time_limit", 3600)


@pytest.mark.parametrize("seconds", [60, -600])
def test_an_end_away_from_the_deadline_is_not(seconds):
    assert deadline_in(job(), seconds).findings() == []
    assert (
        deadline_in(job(), seconds).end(signal=signal.SIGTERM).first().evidence["by"] == "unknown"
    )


def test_the_deadline_yields_to_better_evidence():
    assert slurm_says(deadline_in(job(), 0), "cancelled").first().evidence["by"] == "cancelled"
    assert deadline_in(job(), 0).raises(10, KEY_ERROR).end(1).findings() == [
        ("problem", "exception", 10)
    ]
    assert deadline_in(job(), 0).end().findings() == []


def test_a_job_near_its_memory_limit_that_slurm_stops_did_not_run_out():
    recording = slurm_says(Job([process(mib=7.2 * 1024)]), "time_limit")
    assert [each for each in recording.findings() if each[0] == "problem"] == STOPPED


def test_a_step_that_is_only_cancelled_near_its_memory_limit_may_have_run_out():
    recording = slurm_says(Job([process(mib=7.2 * 1024)]), "step_cancelled")
    assert [each[1] for each in recording.findings() if each[0] == "problem"] == ["near_limit"]


def test_no_rank_is_blamed_for_what_follows_a_signal():
    stop = raised("api.SignalException", "Process 10 got signal: 1", "a/b:1")
    team = told(Job(ranks()), "SIGHUP").dies(11, "SIGHUP", 0.2).raises(12, LOST, after=0.21)
    team.sample(*ranks()[::3], count=30).dies(13, "SIGKILL").raises(10, stop, after=0.8).end(1)
    assert team.findings() == STOPPED
    assert team.first().evidence["by"] == "hangup"


def test_ranks_may_feel_ctrl_c_before_we_do():
    team = Job(ranks(2)).raises(11, raised("KeyboardInterrupt", "", "<module>:29"))
    told(team.raises(12, LOST, after=0.2), "SIGINT", after=0.9).end(1)
    assert team.findings() == [("note", "stopped")]


def test_one_nodes_line_speaks_for_all():
    here = slurm_says(told(Job(ranks(), node="a"), after=0.3), "preemption", after=0.5).end(1)
    there = Job([process(rank=3)], node="b", rank=3).end(signal=signal.SIGTERM)
    report = there.report(here, job(node="c", seconds=18))
    [found] = report.findings
    assert (found.evidence["by"], report.rank) == ("preemption", None)
    assert found.title(has_nodes=True) == "Slurm preempted the job"


def test_a_node_that_was_lost_long_before_stays_the_problem():
    here = slurm_says(told(job(seconds=300)), "node_failure").end(signal=signal.SIGTERM)
    assert here.findings(job(node="b")) == [("problem", "killed"), ("note", "stopped")]


def test_a_failure_on_another_node_stays_the_problem():
    here = Job(ranks(1), node="a").raises(11, KEY_ERROR).end(1)
    there = slurm_says(told(job(node="b"), after=0.6), "step_cancelled", after=0.7)
    assert there.end(signal=signal.SIGTERM).findings(here) == [("problem", "exception", 11)]


def test_a_hang_that_ran_into_the_time_limit_stays_the_problem():
    assert slurm_says(job().hangs(), "time_limit").findings() == [
        ("problem", "stalled", 10),
        ("note", "stopped"),
    ]


def test_a_job_that_makes_no_steps_as_it_shuts_down_did_not_hang():
    recording = job()
    for step in range(5):
        recording.sample(MAIN).add(Step(recording.t, 10, step))
    told(recording).hangs(seconds=30).end(signal=signal.SIGKILL)
    assert [each for each in recording.findings() if each[0] == "problem"] == STOPPED
    assert "and was killed" in recording.first().details[-1]


def test_a_job_that_handles_the_signal_and_ends_well_has_no_problem():
    assert told(job()).end().findings() == []
    assert told(job().add(Step(20, 10, 7))).end().findings() == [("note", "stopped")]
    assert slurm_says(told(job()), "time_limit").end().findings() == [("note", "stopped")]


def test_an_error_in_the_handler_is_shown_and_a_later_one_is_the_problem():
    [found] = told(job()).raises(10, KEY_ERROR, after=0.5).end(1).report().findings
    assert found.kind == "stopped"
    assert "then raised KeyError: 'fox', at train.py:17" in found.details[-1]
    later = told(job()).sample(MAIN, count=20).raises(10, KEY_ERROR).end(1)
    assert later.findings() == [("problem", "exception", 10)]


def test_a_signal_that_the_job_got_over_explains_nothing():
    assert told(job()).sample(MAIN, count=200).end(1).findings() == []


@pytest.mark.parametrize(("used", "overcounts"), [(GIB, True), (8 * GIB - MIB, False)])
def test_a_kill_by_slurm_for_memory(used, overcounts):
    team = [process(pid, mib=900 if overcounts else 800) for pid in range(10, 20)]
    recording = Recording().sample(*team, count=20, job__memory__used_bytes=used)
    report = slurm_says(recording, "memory", 9000 * MIB, 8 * GIB).report()
    [found] = [each for each in report.findings if each.severity == "problem"]
    assert (found.kind, found.evidence["by"]) == ("oom_kill", "slurm")
    assert ("forked workers share" in " ".join(found.details)) == overcounts
    assert report.request.memory_is_a_floor


@pytest.mark.parametrize("has_a_line", [True, False])
def test_slurms_kill_may_be_seen_before_the_reason_for_it(has_a_line):
    recording = deadline_in(job(), -15).dies(10, "SIGKILL").end(signal=signal.SIGKILL)
    assert (slurm_says(recording, "preemption") if has_a_line else recording).findings() == STOPPED


def test_a_task_whose_kill_made_srun_end_the_step_stays_the_problem():
    recording = job().dies(10, "SIGKILL").end(signal=signal.SIGKILL)
    assert slurm_says(recording, "step_cancelled").findings() == [("problem", "killed", 10)]


@pytest.mark.parametrize("before", [told, lambda recording: deadline_in(recording, 4)])
def test_an_oom_kill_is_not_also_put_down_to_a_stop(before):
    recording = before(job()).dies(10, "SIGKILL", after=1)
    recording.end(signal=signal.SIGKILL, cgroup__memory__oom_kills=1)
    assert recording.findings() == [("problem", "oom_kill", 10)]


@pytest.mark.parametrize(("seconds", "is_near"), [(120, True), (3000, False)])
def test_a_cancellation_near_the_deadline_may_be_sbatchs_signal(seconds, is_near):
    recording = slurm_says(told(deadline_in(job(), seconds)), "cancelled")
    found = recording.end(signal=signal.SIGTERM).first()
    assert ("--signal" in found.summary) == is_near
    assert ("before the scheduler's deadline" in found.details[-1]) == is_near


def test_the_last_step_is_not_given_as_that_of_the_signal():
    recording = told(job())
    for step in range(25):
        recording.sample(MAIN).add(Step(recording.t, 10, step))
    assert recording.first().details[0] == "SIGTERM came after 20 s."
