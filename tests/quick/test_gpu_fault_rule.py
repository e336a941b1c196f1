"""`gpu_fault`: whose fault it is, what to do, and which faults are not the job's."""

import signal

import pytest
from msgspec.structs import replace

from runvitals.analysis.report import build_report

from support.errors import KEY_ERROR, LOST, TIMEOUT, ranks
from support.gpus import card, cuda_error, job_on, xid

ILLEGAL = cuda_error("CUDA error: an illegal memory access was encountered")
LOST_CARD = xid(79, "hardware") | {"lost": 1}


def after(*cards, before=None, count=1, **options):
    job = job_on(*before or [card()], **options)
    return job.sample(*job.team, devices=cards, count=count)


@pytest.mark.parametrize(
    ("health", "by", "action", "words"),
    [
        (xid(31, "program"), "program", "fix_program", "had Xid 31"),
        (xid(109, "other"), "unknown", "rerun", "had Xid 109"),
        (xid(94, "hardware") | {"uncorrected_errors": 1}, "hardware", "rerun", "memory error"),
        (xid(48, "hardware") | xid(43, "program"), "hardware", "exclude_node", "had Xid 48"),
        ({"uncorrected_errors": 2}, "hardware", "exclude_node", "2 uncorrected memory errors"),
        ({"remap_failed": 1}, "hardware", "exclude_node", "failed to remap"),
        ({"reset_required": 1}, "hardware", "exclude_node", "needs a reset"),
        ({"reboot_required": 1}, "hardware", "exclude_node", "rebooted"),
        ({"lost": 1}, "hardware", "exclude_node", "is lost"),
    ],
)
def test_whose_fault_it_is_and_what_to_do(health, by, action, words):
    [finding] = after(card(**health)).raises(10, ILLEGAL).end(1).report().findings
    seen = finding.evidence
    assert (finding.kind, finding.severity, seen["device"]) == ("gpu_fault", "problem", "GPU-0")
    assert (seen["by"], seen["action"], seen["line"]) == (by, action, 9)
    assert finding.pids == [10] * (by == "program")
    assert (words in finding.summary, "illegal memory" in " ".join(finding.details)) == (True, True)


def test_an_xid_that_only_the_last_sample_has():
    job = job_on(card()).raises(10, ILLEGAL).end(1, devices=[card(**xid(13, "program"))])
    assert job.findings() == [("problem", "gpu_fault", 10)]


@pytest.mark.parametrize("ending", [{"code": 1}, {"signal": signal.SIGABRT}])
def test_a_programs_xid_explains_an_end_with_no_error(ending):
    finding = after(card(**xid(31, "program"))).end(**ending).first()
    assert (finding.kind, finding.severity, finding.evidence["by"]) == (
        "gpu_fault",
        "problem",
        "program",
    )


def test_a_lost_card_is_a_problem_beside_a_later_stop():
    found = after(card(**LOST_CARD), count=30).end(signal=signal.SIGTERM).findings()
    assert found == [("problem", "gpu_fault"), ("problem", "stopped")]


def test_ignoring_it_leaves_the_error():
    job = after(card(**LOST_CARD)).raises(10, ILLEGAL).end(1)
    findings = build_report([job.stream], 2e9, ignored=["gpu_fault"]).findings
    assert [each.kind for each in findings] == ["exception"]


def test_it_explains_a_crash_and_a_hang():
    assert after(card(**LOST_CARD)).end(signal=signal.SIGABRT).findings() == [
        ("problem", "gpu_fault")
    ]
    hung = after(card(**LOST_CARD)).hangs(seconds=700).end(signal=signal.SIGTERM)
    assert [each for each in hung.findings() if each[0] == "problem"] == [("problem", "gpu_fault")]


@pytest.mark.parametrize("error", [LOST, TIMEOUT])
def test_the_node_with_the_fault_is_named_though_another_failed_first(error):
    first = job_on(card(), team=ranks(2), seconds=21).raises(11, error).end(1)
    faulty = after(
        card(7, **LOST_CARD), before=[card(7)], team=ranks(2, first=2), node="b", count=5
    )
    findings = first.report(faulty.end(signal=signal.SIGTERM)).findings
    assert [(f.kind, f.node) for f in findings if f.severity == "problem"] == [("gpu_fault", "b")]


def test_the_error_alone_can_blame_the_hardware():
    error = cuda_error("CUDA error: uncorrectable ECC error encountered")
    [finding] = job_on(card()).raises(10, error).end(1).report().findings
    assert (finding.summary, finding.evidence["action"]) == (
        "cuda:0 had an uncorrectable ECC error",
        "exclude_node",
    )


@pytest.mark.parametrize(
    ("health", "found"),
    [
        ({"uncorrected_errors": 1}, [("problem", "gpu_fault")]),
        (xid(94, "hardware") | {"uncorrected_errors": 1}, [("note", "gpu_fault")]),
        (xid(94, "hardware") | {"reset_required": 1}, [("note", "gpu_fault")]),
        (xid(31, "program"), [("note", "gpu_fault")]),
        (xid(63, "other") | {"remap_pending": 1}, []),
    ],
)
def test_in_a_job_that_ended_well(health, found):
    assert after(card(**health), count=20).end(0).findings() == found


@pytest.mark.parametrize("used_by_job", [False, None])
def test_a_card_that_the_job_does_not_use(used_by_job):
    other = {"index": 1, "job": None, "used_by_job": used_by_job}
    job = after(card(), card(**other, **LOST_CARD), before=[card(), card(**other)])
    assert job.raises(10, ILLEGAL).end(1).findings() == [("problem", "exception", 10)]


def test_a_neighbours_xid_explains_only_a_cuda_error():
    def job():
        return after(card(others=8, **xid(31, "program")), before=[card(others=8)])

    assert job().end(0).findings() == []
    assert ("problem", "gpu_fault") not in [each[:2] for each in job().end(1).findings()]
    assert job().raises(10, ILLEGAL).end(1).findings() == [("problem", "gpu_fault", 10)]


def test_a_contained_error_does_not_explain_an_exit_long_after():
    found = after(card(**xid(94, "hardware")), count=200).end(1).findings()
    assert ("note", "gpu_fault") in found


def test_a_boards_memory_error_may_be_of_another_slice():
    before, later = (replace(card(uncorrected_errors=n), id="MIG-0") for n in (0, 1))
    [finding] = after(later, before=[before], count=5).end(0).report().findings
    assert (finding.severity, finding.advice) == ("note", "Tell whoever runs the node.")


def test_an_error_that_blames_the_hardware_outweighs_a_programs_xid():
    error = cuda_error("CUDA error: uncorrectable ECC error encountered")
    assert after(card(**xid(43, "program"))).raises(10, error).end(1).first().evidence["by"] == (
        "hardware"
    )


def test_xids_from_before_a_hidden_card_was_used_are_not_the_jobs():
    assert job_on(card(**xid(48, "hardware"))).end(0).findings() == []


def test_old_counts_are_not_the_jobs():
    old = card(uncorrected_errors=7, remap_failed=1)
    assert job_on(old).end(0).findings() == []
    found = job_on(old).raises(10, ILLEGAL).end(1).findings()
    assert found == [("problem", "exception", 10), ("note", "gpu_fault")]


@pytest.mark.parametrize(
    ("health", "seconds", "error"),
    [
        (LOST_CARD, 1, KEY_ERROR),
        (xid(31, "program"), 1, KEY_ERROR),
        (xid(31, "program"), 200, ILLEGAL),
        (xid(31, "program"), 1, cuda_error("Expected one device, but found cuda:0 and cpu")),
    ],
)
def test_a_failure_that_cannot_have_come_of_it_leads(health, seconds, error):
    found = after(card(**health), count=seconds).raises(10, error).end(1).findings()
    assert found == [("problem", "exception", 10), ("note", "gpu_fault")]


def test_a_fault_is_still_found_after_hundreds_of_xids():
    job = job_on(card())
    for count in range(1, 300):
        job.sample(*job.team, devices=[card(**xid(31, "program", count))])
    job.sample(*job.team, devices=[card(**xid(31, "program", 299), **LOST_CARD)])
    seen = job.raises(10, ILLEGAL).end(1).first().evidence
    assert (seen["by"], seen["xids"], seen["elapsed_seconds"]) == ("hardware", [79, 31], 320)
