"""What `compare` says of two made-up runs, and what `--max-increase` lets pass."""

import json
import random

import pytest

from runvitals.analysis.comparison.noise import margin_of_error
from runvitals.recording.events import Phase
from runvitals.recording.format import Machine

from support import GIB, MIB, PROJECT, assert_one_clear_line, cli
from support.pairs import compared, figures, gate, train, verdicts
from support.streams import START, MadeUp

FIXTURES = PROJECT / "tests" / "fixtures"
CRASH = {"how": "signalled", "signal": 11, "cause": "SIGSEGV"}


def text(*runs):
    return " ".join(cli("compare", *(runs or "ab")).stdout.split())


def wandering(seed, usual, spread, memory=0.9):
    """A value for each step, which stays near that of the step before."""
    dice, levels = random.Random(seed), [0.0]
    for _ in range(1000):
        levels.append(memory * levels[-1] + dice.gauss(0, spread * (1 - memory**2) ** 0.5))
    return lambda step: usual * max(0.1, 1 + levels[step])


def test_changes_come_largest_first_and_a_half_is_as_large_as_a_double():
    train("a")
    train("b", seconds=0.04, mib=1500)
    changes = {each["figure"]: each for each in compared()["changes"]}
    order = list(changes)
    assert order.index("step_seconds") < order.index("peak_memory_bytes")
    step, peak = changes["step_seconds"], changes["peak_memory_bytes"]
    assert (step["before"], step["after"]) == pytest.approx((0.1, 0.04))
    assert (peak["before"], peak["after"], peak["verdict"]) == (1000 * MIB, 1500 * MIB, "higher")
    assert "time per step 100 ms 40 ms -60%" in text()


@pytest.mark.parametrize("run", ["format-1/recording", "released/oom", "released/ranks"])
def test_a_stored_run_does_not_differ_from_itself(run):
    found = compared(FIXTURES / run, FIXTURES / run)
    assert (found["format"], found["changes"], found["differences"]) == (1, [], [])
    assert figures(FIXTURES / run, FIXTURES / run)["peak_memory_bytes"]["verdict"] == "same"
    train("new")
    assert verdicts(FIXTURES / run, "new")["peak_memory_bytes"] != "unknown"


def test_slow_and_quick_spells_are_noise_and_a_slower_program_is_not():
    for seed in range(6):
        train(f"run{seed}", 400, wandering(seed, 0.1, 0.4))
    train("slow", 400, wandering(9, 0.17, 0.4))
    steps = [figures(f"run{seed}", f"run{seed + 1}")["step_seconds"] for seed in range(5)]
    assert max(abs(each["change_ratio"]) for each in steps) > 0.1
    assert {each["verdict"] for each in steps} == {"same"}
    assert {gate(f"run{seed}", f"run{seed + 1}")[0] for seed in range(5)} == {0}
    assert gate("run0", "slow")[0] == 3


def test_the_margin_holds_for_correlated_noise():
    def stretches(seed):
        seconds = wandering(seed, 1, 0.2, memory=0.97)
        return [sum(map(seconds, range(at, at + 100))) / 100 for at in range(0, 1000, 100)]

    pairs = [(stretches(seed), stretches(seed + 1)) for seed in range(0, 400, 2)]
    misses = [abs(sum(a) - sum(b)) / 10 > margin_of_error(a, b) for a, b in pairs]
    assert 0 < sum(misses) <= len(pairs) * 0.08


def test_checkpoints_at_the_same_steps_are_no_noise():
    train("a", 400, lambda step: 0.2 + 10 * (step % 100 == 50))
    train("b", 400, lambda step: 0.27 + 10 * (step % 100 == 50))
    assert gate()[0] == 3


@pytest.mark.parametrize("since", [130, 200, 220, 310])
def test_a_slowdown_from_part_of_the_way_fails(since):
    train("a", 400)
    train("b", 400, lambda step: 0.1 if step < since else 0.2)
    assert gate()[0] == 3


@pytest.mark.parametrize(("others", "code"), [(1, 0), (0, 3)])
def test_waits_for_a_core_are_noise_only_behind_other_programs(others, code):
    train("a")
    train("b", seconds=0.2, waits=0.5, others=others)
    assert gate()[0] == code
    assert ("Other programs held the cores" in text()) == bool(others)


def test_a_slower_program_is_seen_when_both_runs_were_crowded():
    train("a", waits=0.5, others=1)
    train("b", seconds=0.2, waits=0.5, others=1)
    assert gate()[0] == 3


@pytest.mark.parametrize("waits", [0.7, 0.8, 0.9])
@pytest.mark.parametrize("mark", [int, None])
def test_a_doubling_does_not_pass_as_noise_however_crowded_the_machine(waits, mark):
    train("a", waits=waits, others=1, mark=mark)
    train("b", seconds=0.2, waits=waits, others=1, mark=mark)
    code, lines = gate()
    assert (code, "too uncertain to tell it from noise" in lines) == (1, True)
    assert (verdicts()["cpu_seconds"], gate("a", "a")[0]) == ("unclear", 0)


def test_a_figure_below_its_noise_gets_no_percentages():
    train("a", mib=2)
    train("b", mib=5)
    assert "peak memory: 2.0 MiB -> 5.0 MiB (noise 8.0 MiB)" in text()


def test_memory_that_wanders_has_more_noise_than_memory_that_leaks():
    train("a", mib=wandering(1, 1000, 0.06, memory=0.97))
    train("b", mib=wandering(2, 1150, 0.06, memory=0.97))
    assert (figures()["peak_memory_bytes"]["change_ratio"] > 0.1, gate()[0]) == (True, 0)
    train("flat")
    train("leak", mib=lambda step: 1000 + 0.75 * step)
    train("spike", mib=lambda step: 1150 if step % 50 < 10 else 1000)
    assert (gate("flat", "leak")[0], gate("flat", "spike")[0]) == (3, 3)


def test_a_longer_run_is_compared_over_the_steps_in_common():
    for folder, steps in [("a", 200), ("b", 600)]:
        train(folder, steps, lambda step: 0.1 if step < 300 else 0.3, lambda step: 1000 + step)
    found = verdicts()
    assert found["duration_seconds"] == found["peak_memory_bytes"] == "unequal_length"
    assert found["step_seconds"] == found["common_peak_memory_bytes"] == "same"
    assert (compared()["longer"], compared()["common_steps"][1]) == ("after", 199)
    assert gate()[0] == gate("b", "a")[0] == 0
    train("larger", 600, mib=lambda step: 1300 + step)
    code, lines = gate("a", "larger")
    assert (code, "over the steps in common" in lines.splitlines()[0]) == (3, True)


def test_a_run_twice_as_long_at_the_same_pace_is_said_to_be_just_that():
    train("a")
    train("b", 400)
    assert text().startswith("The run after did more work, and no other change is beyond noise")
    assert text().count("peak memory") == 1


def test_a_shorter_run_with_a_higher_peak_fails():
    train("a", 600)
    train("b", mib=lambda step: 2000 if step == 199 else 1000)
    assert gate()[0] == 3


def test_a_fall_proves_nothing_in_a_shorter_run_with_no_steps_in_common():
    train("a", 600, first=5000)
    train("b", mib=100)
    code, lines = gate()
    assert (code, "-90%: the run before did more work" in lines) == (1, True)


def test_a_resumed_run_is_compared_by_its_own_steps():
    train("a")
    train("b", first=5000, seconds=0.2)
    assert (verdicts()["step_seconds"], "no steps in common" in text()) == ("higher", True)


def test_the_leap_from_step_0_to_a_checkpoints_step_is_no_part_of_the_pace():
    for folder, pace in [("a", 0.1), ("b", 0.15)]:
        train(folder, seconds=lambda n, x=pace: 9 if n == 1 else x, mark=lambda n: n and n + 5000)
    step = figures()["step_seconds"]
    assert (step["before"], step["after"], gate()[0]) == pytest.approx((0.1, 0.15, 3))


def test_steps_that_start_again_in_each_epoch_are_counted_on():
    train("a", 300, mark=lambda step: step % 100)
    train("b", 600, mark=lambda step: step % 100)
    assert (compared()["longer"], gate()[0]) == ("after", 0)
    assert figures()["step_seconds"]["after"] == pytest.approx(0.1, rel=0.02)


def test_without_steps_the_duration_is_judged():
    for folder, seconds in [("a", 0.1), ("b", 0.15)]:
        train(folder, seconds=seconds, mark=None)
    code, lines = gate()
    assert (code, lines[:20]) == (3, "runvitals: duration:")
    assert "step_seconds" not in figures()
    assert "their work is taken to be the same" in text()


def test_runs_with_two_marks_are_too_short_to_tell():
    train("a", 15)
    train("b", 15, 0.12)
    assert (verdicts()["step_seconds"], "too short to tell" in text()) == ("unclear", True)
    code, lines = gate()
    assert (code, "passed: duration" in lines) == (0, True)
    train("longer", 40, 0.2)
    code, lines = gate("a", "longer")
    assert (code, "too short to tell it from noise" in lines) == (1, True)


@pytest.mark.parametrize(
    ("end", "headline", "reason"),
    [
        (CRASH, "failed", "it failed"),
        ({"exit_code": 1}, "failed", "it failed"),
        (None, "is cut off", "its record is cut off"),
        ({"how": "gone"}, "has no known end", "its end was not seen"),
    ],
)
@pytest.mark.parametrize("mark", [int, None])
def test_a_run_that_did_not_finish_is_not_quicker_and_smaller(end, headline, reason, mark):
    train("a", mark=mark)
    train("b", 100, mib=500, end=end, mark=mark)
    assert text().startswith(f"The run after {headline}")
    assert verdicts()["duration_seconds"] == "unequal_length"
    for runs in ("ab", "ba"):
        code, lines = gate(*runs)
        assert (code, f"(b): {reason}" in lines, "passed" in lines) == (1, True, False)
    train("c", 100, mib=5000, end=end, mark=mark)
    assert gate("a", "c")[0] == 3


def test_a_running_run_passes_nothing(monkeypatch):
    train("a")
    train("b", end=None)
    monkeypatch.setattr("time.time", lambda: START + 22)
    assert gate() == (1, "runvitals: cannot check the run after (b): it is still running\n")


def test_what_one_run_lacks_is_not_a_change_from_zero():
    train("a")
    train("b", gpu={"memory.job_bytes": GIB}, mark=None)
    found = figures()
    assert found["peak_gpu_memory_bytes"] == {
        "figure": "peak_gpu_memory_bytes", "after": GIB, "verdict": "unknown",
    }  # fmt: skip
    assert (compared()["changes"], "after" in found["step_seconds"]) == ([], False)
    code, lines = gate()
    assert (code, "cannot check peak GPU memory: unknown -> 1.0 GiB" in lines) == (1, True)
    assert "cannot check time per step: 100 ms -> unknown" in lines


def test_a_record_without_samples_can_be_compared_and_not_checked():
    train("a")
    MadeUp("b").end()
    assert verdicts()["peak_memory_bytes"] == "unknown"
    assert text("b", "b").startswith("No change beyond noise, as far as the runs can be compared")
    for runs in ("ab", "ba", "bb"):
        code, lines = gate(*runs)
        assert (code, "no process was seen" in lines) == (1, True)


@pytest.mark.parametrize(
    ("metric", "label"),
    [("memory.job_bytes", "memory:"), ("memory.used_bytes", "memory of all processes:")],
)
def test_gpu_memory_is_judged(metric, label):
    train("a", gpu={metric: 10 * GIB, "utilisation_ratio": 0.9})
    train("b", gpu={metric: 12 * GIB, "utilisation_ratio": 0.5})
    code, lines = gate()
    assert (code, f"peak GPU {label} 10.0 GiB -> 12.0 GiB, +20%, over" in lines) == (3, True)
    assert (gate(allowed="20%")[0], "GPU utilisation 90% 50%" in text()) == (0, True)


@pytest.mark.parametrize(("unified", "code"), [(False, 1), (True, 0)])
def test_a_gpu_without_figures_passes_only_if_its_memory_is_the_hosts(unified, code):
    train("a", gpu={}, unified=unified)
    assert gate("a", "a")[0] == code


def test_each_figure_that_is_judged_is_printed_and_json_stays_clean():
    train("a", files_mib=100)
    train("b", mib=1050, files_mib=900)
    result = cli("compare", "a", "b", "--json", "--max-increase", "10%")
    assert (result.returncode, json.loads(result.stdout)["format"]) == (0, 1)
    assert result.stderr.splitlines() == [
        "runvitals: passed: peak memory without mapped files: 1000 MiB -> 1.0 GiB, +5.0%, "
        "within the 10% allowed",
        "runvitals: passed: time per step: 100 ms -> 100 ms, 0%, within the 10% allowed",
    ]


def test_a_peak_whose_bounds_allow_for_more_cannot_be_checked():
    train("a")
    bounds = {"job.memory.lower_bound_bytes": 900 * MIB, "job.memory.upper_bound_bytes": 3 * GIB}
    train("b", metrics=bounds | {"job.memory.estimated": 1})
    code, lines = gate()
    assert (code, "its bounds allow for a rise" in lines) == (1, True)


def test_nodes_are_compared_by_the_highest_and_attempts_by_the_last():
    train("b", mib=9000, time=START - 1000, end=CRASH)
    for node, mib in [("n1", 1000), ("n2", 1500)]:
        train("a", node=node)
        train("b", node=node, mib=mib)
    found = figures()
    assert (found["peak_memory_bytes"]["after"], found["mean_cpu_cores"]["verdict"]) == (
        1500 * MIB,
        "same",
    )
    assert found["mean_cpu_cores"]["after"] == pytest.approx(2, rel=0.05)
    assert (gate()[0], "attempt 2 of 2" in text()) == (3, True)


def test_one_of_a_jobs_runs_must_be_named_for_the_gate():
    for number in (0, 1):
        train("a", run="7", job="7", launch=str(number), time=START + 100 * number, pid=10 + number)
    code, lines = gate("a", "a")
    assert (code, "name one, as in a:2" in lines, gate("a:1", "a:2")[0]) == (1, True, 0)


def test_phases_are_compared_by_name():
    train("a", phases={"load": 4, "compile": 5, "index": 3})
    train("b", phases={"load": 12, "compile": 5.2, "warm up": 3})
    every = compared()["changes"] + compared()["other_figures"]
    times = [each for each in every if each["figure"] == "phase_seconds"]
    assert {each["phase"]: each["verdict"] for each in times} == {
        "load": "higher", "compile": "same", "index": "unknown", "warm up": "unknown",
    }  # fmt: skip
    assert (every[0]["phase"], every[0]["before"], every[0]["after"]) == ("load", 4, 12)
    assert "time in phase warm up: not seen -> 3 s" in text()


@pytest.mark.parametrize(("seconds", "verdict"), [(1, "same"), (5, "higher")])
def test_a_sample_may_have_missed_the_peak_of_a_brief_phase(seconds, verdict):
    for folder, mib in [("a", 100), ("b", 800)]:
        job = MadeUp(folder).samples(900 * MIB)
        job.writer.write([Phase(job.t - 0.5, job.header.pid, "save")])
        job.samples(*[mib * MIB] * seconds)
        job.writer.write([Phase(job.t - 0.5, job.header.pid, "")])
        job.samples(50 * MIB).end()
    assert verdicts()["phase_peak_memory_bytes"] == verdict


def test_new_and_gone_findings():
    train("a")
    train("b", end=CRASH)
    [finding] = compared()["after"]["own_findings"]
    assert (finding["kind"], compared()["before"]["own_findings"]) == ("killed", [])
    assert ("new problem:" in text(), "gone problem:" in text("b", "a")) == (True, True)
    assert "problem:" not in text("b", "b")


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("t.py --lr 3 --batch 32", "t.py --lr 3 --batch 64", [("--batch 32", "--batch 64")]),
        ("t.py --lr=3 -v", "t.py --lr=4 -v --amp", [("--lr=3", "--lr=4"), ("", "--amp")]),
        ("t.py --shift -1 x", "t.py --shift -2 x", [("--shift -1", "--shift -2")]),
        (
            ["bash", "-c", "python t.py -n 1"],
            ["bash", "-c", "python t.py -n 2"],
            [("-n 1", "-n 2")],
        ),
    ],
)
def test_only_the_words_that_differ_are_shown(before, after, words):
    for folder, command in [("a", before), ("b", after)]:
        train(folder, 20, command=command.split() if isinstance(command, str) else command)
    assert [(each["before"], each["after"]) for each in compared()["differences"]] == words


def test_commit_labels_and_machine():
    train("a", 20, labels={"lr": "1", "same": "x"})
    machine = Machine("Linux 7 x86_64", 4096)
    train("b", 20, labels={"same": "x", "b": "\x1b[2J"}, commit="f" * 40, node="z", machine=machine)
    for line in [
        "commit: unknown -> ffffffffffff ",
        "label lr: 1 -> none",
        "label b: none -> \\x1b[2J",
        "nodes: a -> z",
        "system: unknown -> Linux 7 x86_64",
    ]:
        assert line in text()
    assert "label same" not in text()


def test_a_percentage_as_people_type_it():
    train("a", 20)
    train("b", 20, mib=1200)
    for typed in ["25%", "25 %", "+25%", "25.5%", "25,5 %", "'25%'", "\uff12\uff15\uff05", "25pct"]:
        assert gate(allowed=typed)[0] == 0, typed
    for typed in ["0", "0%", ".5%", "19.9%"]:
        assert gate(allowed=typed)[0] == 3, typed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a"], "AFTER"),
        (["a", "nowhere"], "nowhere"),
        (["a", "a", "--max-increase", "0.1"], "no unit; write one such as 10%"),
        (["a", "a", "--max-increase=-5%"], "is negative"),
        (["a", "a", "--max-increase", "1GiB"], "not a percentage"),
        (["a", "a", "--max-increase", "nan%"], "not a percentage"),
        (["a", "a", "--max-increase", "1,000%"], "not a percentage"),
        (["a", "a", "--json", "--html", "-"], "the same place"),
    ],
)
def test_bad_arguments(arguments, words):
    train("a", 20)
    assert_one_clear_line(cli("compare", *arguments), words)
