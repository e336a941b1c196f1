"""How findings are settled against each other, by their incidents, times and declarations."""

import signal
import typing

import pytest

from runvitals.analysis import findings, timeline
from runvitals.analysis.events import Death, OutOfMemory, Stall, Stop, TimelineEvent
from runvitals.analysis.report import build_report
from runvitals.analysis.rule import Draft, Evidence, Rule, Scope, Topic
from runvitals.analysis.rules import RULES
from runvitals.recording import format
from runvitals.recording.events import Step
from runvitals.views.page.marks import death_marks

from support import MIB
from support.cases import LIMIT, Recording, process
from support.streams import START

TEAM = [process(), *(process(pid, name="pt_data_worker") for pid in (11, 12, 13))]
POOL = [process(), *(process(pid) for pid in (11, 12, 13))]
OOM = {"cgroup__memory__oom_kills": 1}


def running(team=TEAM, **options):
    return Recording(**options).sample(*team, count=15)


def hang(recording, *team, **metrics):
    """It stands still for two minutes, and is then told to stop."""
    count = round(120 / recording.stream.header.interval_seconds)
    recording.sample(*team, count=count, job__cpu__used_seconds=recording.t, **metrics)
    return recording.end(signal=signal.SIGTERM, **metrics)


def ignoring(recording, *kinds):
    recording.report()
    report = build_report([recording.stream], START + 10**7, kinds)
    return [(each.severity, each.kind, *each.pids) for each in report.findings]


def drawn(recording):
    recording.report()
    return [mark["label"] for mark in death_marks([recording.stream], START)]


def test_an_oom_kill_survived_hours_ago_does_not_demote_a_later_hang():
    recording = running(interval=30).dies(12, "SIGKILL").sample(*TEAM[:2], count=300, **OOM)
    assert hang(recording, *TEAM[:2], **OOM).findings() == [
        ("problem", "oom_kill", 12),
        ("problem", "stalled", 10),
        ("note", "stopped"),
    ]


def test_a_hang_just_after_an_oom_kill_is_its_aftermath():
    recording = hang(running().dies(12, "SIGKILL"), *TEAM[:2], **OOM)
    assert recording.findings() == [("problem", "oom_kill", 12), ("note", "stalled", 10)]
    failure = timeline.Timeline([recording.stream], START).failure
    assert type(failure.cause) is OutOfMemory
    assert [type(event) for event in failure.aftermath] == [Stall, Death, Stop, Death]


@pytest.mark.parametrize(("before", "severity"), [(3, "problem"), (300, "note")])
def test_a_death_before_an_oom_kill_is_not_its_aftermath(before, severity):
    recording = running().dies(11, "SIGSEGV").sample(TEAM[0], *TEAM[2:], count=before)
    found = recording.dies(12, "SIGKILL").end(1, **OOM).findings()
    assert found == [("problem", "oom_kill", 12), (severity, "killed", 11)]


def test_growth_that_began_after_an_oom_kill_is_a_problem_of_its_own():
    recording = running().dies(12, "SIGKILL").sample(TEAM[0], count=100, **OOM)
    for t in range(150):
        recording.sample(process(mib=100 + 10 * t), **OOM)
    found = recording.end(**OOM).findings()
    assert found == [("problem", "oom_kill", 12), ("problem", "memory_growth", 10)]


def test_a_rank_that_crashed_is_the_cause_of_its_peers_hang():
    crashed = running([process(rank=1)], rank=1).end(signal=signal.SIGSEGV)
    waiting = hang(running([process(rank=0)], node="b", rank=0), process(rank=0))
    found = [(f.severity, f.kind, f.node) for f in waiting.report(crashed).findings]
    assert found == [("problem", "killed", "a"), ("note", "stalled", "b")]


def test_with_a_run_for_each_rank_the_job_is_the_nodes_ranks_together():
    room = {"job__memory__headroom_bytes": LIMIT - 8000 * MIB}
    ranks = []
    for rank, (node, mib) in enumerate([("a", 5000), ("a", 3000), ("b", 700)]):
        main = process(20 + rank, mib, rank=rank, role="main")
        ranks.append(Recording(node=node, pid=20 + rank, rank=rank).sample(main, count=15, **room))
    ranks[0].end(signal=signal.SIGKILL, **OOM)
    ranks[1].t += 1
    ranks[1].end(1, **OOM)
    [finding] = ranks[0].report(ranks[1], ranks[2].end(0)).findings
    assert (finding.kind, finding.pids) == ("oom_kill", [20])
    assert finding.evidence["last_used_bytes"] == 8000 * MIB
    assert "the job held 7.8 GiB (4.9 GiB resident in that process)" in finding.details[1]


def test_an_oom_kill_without_a_victim_counts_only_if_nothing_came_before_it():
    assert running().end(1, **OOM).findings() == [("problem", "oom_kill")]
    recording = running().dies(12, "SIGSEGV").sample(*TEAM[:2], count=3)
    assert recording.end(1, **OOM).findings() == [("problem", "killed", 12)]


def under_timeout(*, worked, has_steps=False, is_idle=True):
    team = [process(mib=1, name="timeout"), process(11, role="other")]
    recording = Recording()
    for t in range(worked):
        recording.add(*[Step(t + 0.5, 11, t)] * has_steps).sample(*team)
    recording.sample(*team, count=130, **{"job__cpu__used_seconds": worked} if is_idle else {})
    return recording.dies(11, "SIGTERM").end(124)


def test_a_server_under_timeout_was_stopped_and_did_not_stall():
    [finding] = under_timeout(worked=2).report().findings
    assert finding.severity == "note"
    assert finding.summary == "Process python (pid 11) was stopped by `timeout`"


@pytest.mark.parametrize(
    ("has_steps", "is_idle", "severity"),
    [(True, True, "problem"), (True, False, "problem"), (False, True, "note")],
)
def test_a_job_that_worked_and_then_hung_until_its_timeout(has_steps, is_idle, severity):
    found = under_timeout(worked=20, has_steps=has_steps, is_idle=is_idle).findings()
    assert set(found) == {(severity, "stalled", 11), ("note", "killed", 11)}


def test_the_ranks_that_timeout_stops_with_their_launcher_are_not_blamed():
    team = [process(name="timeout"), *(process(11 + n, role="rank", rank=n) for n in range(2))]
    recording = running(team).dies(11, "SIGTERM").dies(12, "SIGTERM", 0.6).end(124)
    assert [each[0] for each in recording.findings()] == ["note"]


@pytest.mark.parametrize("code", [0, 1])
@pytest.mark.parametrize("terminated", [[12], [11, 12, 13]])
def test_a_pools_shutdown_is_neither_blamed_nor_drawn(terminated, code):
    recording = running(POOL)
    for pid in terminated:
        recording.dies(pid, "SIGTERM")
    assert recording.sample(POOL[0], count=2).end(code).findings() == []
    assert drawn(recording) == ["The main process (pid 10) exited with 1"] * code


def test_a_small_command_that_fails_in_a_healthy_job_is_not_drawn():
    recording = running([process()]).add(format.DeathRecord(15.5, 40, "grep", 10, 1))
    assert drawn(recording.end()) == []


def test_a_fatal_death_is_drawn_with_its_aftermath():
    recording = running(POOL).dies(12, "SIGKILL").dies(11, "SIGTERM", 0.5).end(1)
    assert drawn(recording) == [
        "Worker (pid 12) died by SIGKILL",
        "Worker (pid 11) died by SIGTERM",
        "The main process (pid 10) exited with 1",
    ]


def test_what_an_ignored_finding_hid_or_demoted_comes_back():
    recording = Recording()
    for t in range(1, 21):
        recording.sample(*TEAM[:3], process(13, 300 * t))
    recording.dies(13, "SIGKILL").end(1, **OOM)
    assert ignoring(recording) == [("problem", "oom_kill", 13), ("note", "memory_growth", 13)]
    expected = [("problem", "killed", 13), ("problem", "memory_growth", 13)]
    assert ignoring(recording, "oom_kill") == expected
    assert build_report([recording.stream], START, ["oom_kill"]).request.memory_bytes > LIMIT


def test_the_signal_that_ended_a_hang_is_the_problem_once_the_hang_is_ignored():
    recording = hang(running(), *TEAM)
    assert ignoring(recording) == [("problem", "stalled", 10), ("note", "stopped")]
    assert ignoring(recording, "stalled") == [("problem", "stopped")]


def test_a_new_event_and_rule_take_part_by_their_declarations_alone(monkeypatch):
    class Fault(TimelineEvent):
        can_follow = False

    def find_faults(case, deaths):
        yield Fault(case, 14.0, could_be_fatal=True, is_notable=True)

    def find(case):
        for fault in case.timeline.select(Fault, case):
            yield Draft(case, True, "", [], "", Evidence(elapsed_seconds=fault.t), event=fault)

    monkeypatch.setattr(timeline, "_FINDERS", (*timeline._FINDERS, find_faults))
    monkeypatch.setitem(findings.RULES, Rule("fault", Scope.NODE, replaces=Topic.DEATH), find)
    recording = hang(running().dies(12, "SIGABRT"), *TEAM[:2])
    assert recording.findings() == [("problem", "fault"), ("note", "stalled", 10)]


RELEASED_EVIDENCE = {
    "oom_kill": "certain rank limit limit_bytes last_used_bytes last_headroom_bytes last_rss_bytes "
    "oom_kills grew grew_pid",
    "shm_full": "shm_total_bytes shm_used_bytes request_shm_bytes signal",
    "killed": "signal exit_code out_of_memory role rank awaited_ranks rival_ranks silent ranks",
    "stalled": "stalled_seconds idle",
    "fd_growth": "files_per_second files_per_step open_files open_files_limit seconds_left",
    "copy_on_write": "copied_bytes copied_bytes_each workers",
    "memory_growth": "grew bytes_per_second bytes_per_step seconds_left rise_bytes headroom_bytes",
    "gpu_memory_growth": "devices measured_by bytes_per_second bytes_per_step seconds_left",
    "swapping": "swap_bytes swapped_in_bytes major_faults",
    "memory_spike": "peak_bytes usual_bytes",
    "near_limit": "limit_bytes least_headroom_bytes used_ratio certain last_headroom_bytes grew "
    "grew_pid",
    "cpu_throttled": "throttled_ratio throttled_seconds limit_cores used_cores",
    "gpu_throttled": "devices cause throttled_ratio peak_temperature_celsius",
    "straggler": "rank ranks lost_ratio measured_by waits_for_input over_seconds",
    "input_starved": "waiting_ratio measured_by workers worker_cores workers_wanted",
}


@pytest.mark.parametrize("kind", RELEASED_EVIDENCE)
def test_evidence_keeps_the_keys_that_were_released(kind):
    keys = set()
    for rule, find in RULES.items():
        [draft] = typing.get_args(typing.get_type_hints(find)["return"])
        keys |= set(typing.get_args(draft)[0].__struct_fields__ if rule.kind == kind else ())
    common = {"elapsed_seconds", "since_seconds", "step", "phase", "device"}
    assert keys >= common | set(RELEASED_EVIDENCE[kind].split())


def test_ignoring_killed_still_hides_a_job_that_sigterm_ended():
    recording = Recording().sample(process(), count=5).end(signal=signal.SIGTERM)
    assert (ignoring(recording), ignoring(recording, "killed")) == ([("problem", "stopped")], [])
