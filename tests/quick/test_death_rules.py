"""The rules about deaths and slowness, and what holds for all rules, on made-up recordings."""

import signal
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runvitals.analysis import findings
from runvitals.analysis.rules import oom_kill
from runvitals.recording.events import Phase, Step
from runvitals.sources.devices import Card
from runvitals.views.summary import summary

from support import GIB, MIB
from support.cases import LIMIT, SOURCES, Recording, process

TEAM = [process(), *(process(pid, name="pt_data_worker") for pid in (11, 12, 13))]
RANKS = [process(mib=10), *(process(11 + n, role="rank", rank=n) for n in range(4))]
OOM = {"cgroup__memory__oom_kills": 1}


def running(team=TEAM, **options):
    return Recording(**options).sample(*team, count=15)


def leaking_worker(**options):
    recording = Recording(**options)
    for t in range(1, 21):
        recording.add(Step(t - 0.01, 10, t))
        recording.sample(*TEAM[:3], process(13, 380 * t, name="pt_data_worker"))
    return recording


def test_an_oom_kill_has_its_victim_limit_readings_and_what_grew():
    recording = leaking_worker().dies(13, "SIGKILL")
    recording.dies(11, "SIGTERM", 0.3).dies(12, "SIGTERM", 0.3).end(1, **OOM)
    assert recording.findings() == [("problem", "oom_kill", 13), ("note", "memory_growth", 13)]
    report = recording.report()
    expected = {"certain": True, "step": 20, "limit_bytes": LIMIT, "grew_pid": 13}
    expected |= {"last_rss_bytes": 7600 * MIB, "last_headroom_bytes": LIMIT - 7900 * MIB}
    assert report.findings[0].evidence.items() >= expected.items()
    assert "Request    at least 10.0 GiB of memory" in summary(report, None)


@pytest.mark.parametrize("has_pidfds", [True, False])
def test_a_victim_whose_status_was_not_seen_is_only_probable(has_pidfds):
    recording = leaking_worker(sources=SOURCES | {"deaths": "pidfd" if has_pidfds else None})
    if has_pidfds:
        recording.dies(11).dies(13, after=0.2)
    first = recording.end(1, **OOM).report().findings[0]
    assert (first.kind, first.pids, first.evidence["certain"]) == ("oom_kill", [13], False)
    assert "probably" in first.summary


@pytest.mark.parametrize("cause", ["SIGKILL", None])
def test_the_victim_is_found_though_the_recorder_stalled_within_a_sample(cause):
    recording = leaking_worker().sample(*TEAM[:3], process(13, 7800), **OOM)
    recording.t += 40
    assert recording.dies(13, cause).end(1, **OOM).findings()[0] == ("problem", "oom_kill", 13)


def test_when_the_host_ran_out_the_limit_is_not_blamed():
    short = {"job__memory__headroom_bytes": MIB, "host__memory__available_bytes": MIB}
    recording = running().sample(*TEAM, **short).end(signal=signal.SIGKILL, **OOM)
    [finding] = recording.report().findings
    assert (finding.kind, finding.pids, finding.evidence["limit"]) == ("oom_kill", [10], "host")


def test_a_neighbours_oom_kill_is_not_ours():
    recording = running().sample(*TEAM, count=30, **OOM)
    assert recording.dies(12, "SIGKILL").end(1, **OOM).findings() == [("problem", "killed", 12)]
    assert running().sample(*TEAM, **OOM).end(0, **OOM).findings() == []


def test_rank_0_dies_first_in_its_checkpoint_and_the_rest_follow():
    recording = running(RANKS).add(Phase(15.1, 11, "checkpoint"))
    recording.add(Phase(15.15, 12, "barrier")).dies(11, "SIGKILL", 0.2)
    for pid in (12, 13, 14):
        recording.dies(pid, "SIGTERM", 0.4)
    [finding] = recording.end(1, **OOM).report().findings
    assert (finding.kind, finding.pids, finding.evidence["phase"]) == (
        "oom_kill",
        [11],
        "checkpoint",
    )
    assert finding.summary.startswith("Rank 0 (pid 11)")
    assert "The other 4 exits followed from it." in finding.details


def test_with_a_run_for_each_rank_only_the_first_to_die_is_a_cause():
    first = running([process()], node="b").end(signal=signal.SIGSEGV)
    other = running([process()]).sample(process()).end(signal=signal.SIGTERM)
    [finding] = other.report(first).findings
    assert (finding.node, finding.evidence["signal"]) == ("b", "SIGSEGV")


@pytest.mark.parametrize(
    ("deaths", "code", "expected"),
    [
        ({12: "SIGKILL", 11: "SIGTERM", 13: "SIGTERM"}, 1, [("problem", "killed", 12)]),
        ({12: "SIGTERM"}, 1, [("problem", "killed", 12)]),
        ({12: "SIGSEGV"}, 0, [("note", "killed", 12)]),
        ({12: "SIGKILL"}, 0, []),
        (dict.fromkeys([11, 12, 13], "SIGTERM"), 1, []),
        (dict.fromkeys([11, 12, 13], "SIGKILL"), 1, []),
        ({12: None}, 1, []),
        ({}, 1, []),
        ({}, 137, [("note", "killed")]),
    ],
)
def test_who_died_first(deaths, code, expected):
    recording = running()
    for turn, (pid, cause) in enumerate(deaths.items()):
        recording.dies(pid, cause, 0.1 + turn / 50)
    assert recording.end(code).findings() == expected


def test_a_kill_that_the_job_got_over_is_not_why_it_failed():
    recording = running().dies(12, "SIGKILL").sample(*TEAM[:2], count=60)
    assert recording.end(1).findings() == [("note", "killed", 12)]


def test_an_old_oom_kill_does_not_hide_the_real_death():
    recording = running().dies(12, "SIGKILL").sample(*TEAM[:2], count=300, **OOM)
    report = recording.end(signal=signal.SIGSEGV, **OOM).report()
    assert [(f.kind, *f.pids) for f in report.findings] == [("oom_kill", 12), ("killed", 10)]
    assert "followed" not in summary(report, None)


@pytest.mark.parametrize(("team", "pids"), [(TEAM, [12]), (RANKS, [])], ids=["workers", "ranks"])
def test_the_first_to_exit_is_named_but_a_rank_may_be_a_victim(team, pids):
    recording = running(team).dies(12, exit_code=1).dies(11, "SIGTERM", 0.11)
    assert recording.end(1).findings() == [("problem", "killed", *pids)]


@pytest.mark.parametrize(
    ("cause", "code", "severity"),
    [
        ("SIGKILL", 137, "problem"),
        ("SIGTERM", 143, "problem"),
        ("SIGTERM", 124, "note"),
        ("SIGKILL", 1, "note"),
        ("SIGTERM", 1, None),
    ],
)
def test_another_child_is_blamed_only_if_its_status_is_passed_on(cause, code, severity):
    recording = running([process(), process(11, role="other")]).dies(11, cause)
    assert recording.end(code).findings() == [(severity, "killed", 11)] * bool(severity)


def test_a_group_that_is_signalled_whole_dies_as_one():
    recording = running().dies(12, "SIGKILL", 0.9).end(signal=signal.SIGKILL)
    assert recording.findings() == [("problem", "killed", 10)]
    assert running().end(signal=signal.SIGINT).findings() == [("note", "stopped")]


@pytest.mark.parametrize(
    ("mib", "count", "words"),
    [
        (100, 0, "Not out of memory"),
        (7800, 0, "watchdog such as"),
        (100, None, "cannot be ruled out"),
    ],
)
def test_memory_is_ruled_out_only_with_evidence(mib, count, words):
    recording = Recording().sample(process(mib=mib), count=15, cgroup__memory__oom_kills=count)
    recording.end(signal=signal.SIGKILL, cgroup__memory__oom_kills=count)
    finding = recording.report().findings[0]
    assert (finding.kind, words in finding.details[0]) == ("killed", True)
    assert ("More RAM will not help" in finding.advice) == (words == "Not out of memory")


@pytest.mark.parametrize(
    ("used", "cause", "code", "expected"),
    [
        (48, "SIGBUS", 1, [("problem", "shm_full", 12)]),
        (64, None, 1, [("problem", "shm_full")]),
        (62, None, 0, [("note", "shm_full")]),
        (8, "SIGBUS", 1, [("problem", "killed", 12)]),
    ],
)
def test_shm_is_blamed_only_if_it_was_nearly_full(used, cause, code, expected):
    shm = {"host__shm__total_bytes": 64 * MIB, "host__shm__peak_bytes": used * MIB}
    assert running().dies(12, cause).end(code, **shm).findings() == expected


def test_a_record_cut_off_near_the_limit_says_probably():
    cut, growth = leaking_worker().report().findings
    assert (cut.kind, cut.severity, cut.pids) == ("near_limit", "problem", [13])
    assert ("probably" in cut.summary, growth.severity) == (True, "note")
    assert running().findings() == []


@pytest.mark.parametrize(
    ("has_steps", "seconds", "is_idle", "ending", "expected"),
    [
        (True, 20, True, "SIGTERM", "problem"),
        (True, 10, True, "SIGTERM", None),
        (True, 100, False, "SIGTERM", None),
        (True, 200, False, "SIGTERM", "problem"),
        (True, 200, False, None, None),
        (False, 40, True, "SIGTERM", "problem"),
        (False, 40, True, None, None),
        (True, 40, True, None, None),
        (False, 20, True, "SIGTERM", None),
        (False, 40, True, "SIGINT", "note"),
    ],
)
def test_a_stall(has_steps, seconds, is_idle, ending, expected):
    recording = Recording()
    for t in range(10):
        recording.add(*[Step(t + 0.5, 10, t)] * has_steps).sample(process())
    recording.sample(process(), count=seconds, **{"job__cpu__used_seconds": 10} if is_idle else {})
    found = recording.end(signal=ending and signal.Signals[ending]).findings()
    assert [each[0] for each in found if each[1] == "stalled"] == [expected] * bool(expected)
    assert [each[0] for each in found].count("problem") == (ending == "SIGTERM")


def test_a_hang_after_a_workers_death_is_put_down_to_the_death():
    recording = running().dies(12, "SIGKILL").sample(*TEAM[:2], count=99, job__cpu__used_seconds=15)
    found = recording.end(signal=signal.SIGTERM).findings()
    assert found == [("problem", "killed", 12), ("note", "stalled", 10)]


@pytest.mark.parametrize(
    ("throttled", "expected"), [(9, ["cpu_throttled"]), (1, ["input_starved"])]
)
def test_a_quota_that_starves_the_trainer_is_the_one_problem(throttled, expected):
    recording = Recording()
    for t in range(20):
        quota = {"periods": 10 * t, "throttled_periods": throttled * t, "limit_cores": 1}
        trainer = process(watched_seconds=t, input_wait_seconds=t * 0.75)
        recording.sample(trainer, *TEAM[1:], **{f"cgroup__cpu__{k}": v for k, v in quota.items()})
    assert [
        kind for level, kind, *_ in recording.end().findings() if level == "problem"
    ] == expected


@pytest.mark.parametrize(("cause", "count"), [("thermal", 1), ("hardware", 1), ("power_cap", 0)])
def test_a_throttled_gpu(cause, count):
    card = Card(
        id="GPU-a", kind="cuda", name="A", used_by_job=True, metrics={f"throttled.{cause}": 1}
    )
    recording = Recording().sample(process(), count=15, devices=[card]).end()
    assert recording.findings() == [("problem", "gpu_throttled")] * count


def test_a_healthy_job_is_told_what_to_ask_for():
    report = Recording().sample(process(mib=3000), count=20).end().report()
    assert (report.findings, report.request.memory_bytes, report.request.cores) == ([], 4 * GIB, 1)
    assert "(cgroup limit), flat" in summary(report, None)


def test_a_rule_that_fails_does_not_take_the_report_with_it(monkeypatch, caplog):
    monkeypatch.setitem(findings.RULES, oom_kill.RULE, lambda _: 1 / 0)
    assert running().end(signal=signal.SIGSEGV).findings() == [("problem", "killed", 10)]
    assert "the rule oom_kill failed" in caplog.text


METRICS = ["job.memory." + name + "_bytes" for name in ("used", "unreclaimable", "peak", "limit")]
METRICS += ["job.memory.headroom_bytes", "job.cpu.used_seconds", "cgroup.memory.oom_kills"]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0, 0, -1, -50, 5, 4000]), st.sets(st.sampled_from(METRICS))),
        min_size=1,
        max_size=40,
    ),
    st.sampled_from([0, 1, None]),
)
def test_gaps_jumps_and_missing_metrics_give_no_finding_and_no_failure(samples, code):
    recording = Recording()
    for jump, absent in samples:
        recording.t = max(0, recording.t + jump)
        recording.sample(*TEAM, **dict.fromkeys(absent))
    with mock.patch.object(findings, "warn_once") as a_rule_failed:
        report = (recording if code is None else recording.end(code)).report()
    assert (report.findings, a_rule_failed.call_args) == ([], None)
    assert summary(report, None)


def test_a_recorder_that_stalls_at_the_limit_claims_no_impossible_cpu_and_no_flat_memory():
    recording, host = Recording(), {"host__cpu__total_cores": 2}
    for mib in range(100, 500, 20):
        recording.sample(process(mib=mib), **host)
    recording.t += 120  # the counters of the next sample were read before the stall
    recording.sample(process(mib=500), job__cpu__used_seconds=21, **host)
    recording.sample(process(mib=500), count=5, **host)
    [node] = recording.end(signal=signal.SIGKILL, **host).report().nodes
    assert (node.peak_cpu_cores, node.memory_is_flat) == (1, False)
