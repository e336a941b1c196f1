"""When the recorder asks the probes about memory, on made-up jobs and a made-up clock."""

from types import SimpleNamespace

import pytest

from runvitals.core.holders import Census
from runvitals.core.stacks import ProcessStacks, StackFrame, ThreadStack
from runvitals.recorder.memory import allocators, holder_recorder
from runvitals.sampling.sample import Sample
from runvitals.sources.devices import Card

from support import GIB, MIB
from support.cases import Recording, process

OWN = StackFrame("/code/train.py", 1, "fit")
IMPORT = StackFrame("<frozen importlib._bootstrap>", 1, "_find_and_load")
LOAD = StackFrame("/lib/site-packages/transformers/modeling_utils.py", 1, "from_pretrained")


@pytest.fixture
def walks(monkeypatch):
    """Plays a job, and gives the time and the PIDs of each walk."""

    def play(seconds, mibs_at, frames_at=lambda _: [OWN], cost=0.03, cards_at=None, **options):
        recording, asked = Recording(**options), []

        def ask_for_holders(pids, *_):
            asked.append((recording.t, pids))
            return {pid: Census(pid, [], cpu_seconds=cost) for pid in pids}

        def ask_for_stacks(pids, *_):
            threads = [ThreadStack("main", frames_at(recording.t))]
            return {pid: ProcessStacks(pid, threads) for pid in pids if threads[0].frames}

        monkeypatch.setattr(holder_recorder, "ask_for_holders", ask_for_holders)
        monkeypatch.setattr(holder_recorder, "ask_for_stacks", ask_for_stacks)
        monkeypatch.setattr(holder_recorder, "in_background", lambda _, work: work())
        monkeypatch.setattr(holder_recorder, "time", SimpleNamespace(monotonic=lambda: recording.t))
        recorder = holder_recorder.HolderRecorder(0, [])
        while (t := recording.t + recording.stream.header.interval_seconds) <= seconds:
            processes = [process(10 + n, mib) for n, mib in enumerate(mibs_at(t))]
            cards = cards_at(t) if cards_at else []
            recording.add(*recorder.take_records()).sample(*processes, devices=cards)
            metrics = {name: span.last for name, span in recording.stream.rollup.spans.items()}
            recorder.check(Sample(t, metrics, processes, devices=cards), (), recording.stream)
        return asked

    return play


@pytest.mark.parametrize("start", [0, 5, 20])
def test_a_leak_of_twenty_seconds_is_walked_twice(walks, start):
    assert len(walks(start + 20, lambda t: [200 + 3 * max(0, t - start)])) >= 2


@pytest.mark.parametrize(
    "mib_at",
    [
        lambda t: 500 + t * 7919 % 13,
        lambda t: 500 + 40 * (t % 3),
        lambda t: min(t, 3) * 400,
        lambda t: 500 + 300 * (t > 40),
    ],
    ids=["noise", "sawtooth", "quick start", "one step"],
)
def test_a_level_job_is_never_walked(walks, mib_at):
    assert len(walks(200, lambda t: [mib_at(t + 3)])) == 0


def test_only_the_first_tooth_near_the_limit_can_pass_for_a_leak(walks):
    assert [t for t, _ in walks(200, lambda t: [7800 + 60 * ((t - 1) % 4)]) if t > 4] == []


@pytest.mark.parametrize(
    ("frames", "is_walked"),
    [([OWN, IMPORT], False), ([OWN, LOAD], False), ([], False), ([IMPORT, OWN], True)],
    ids=["importing", "loading", "not answering", "working inside an import"],
)
def test_start_up_is_not_walked(walks, frames, is_walked):
    asked = walks(60, lambda t: [100 + 50 * min(t, 40)], lambda t: frames if t < 44 else [OWN])
    assert bool(asked) == is_walked


def test_an_import_that_defines_a_dataclass_is_still_start_up(walks):
    frames = [OWN, IMPORT, StackFrame("<string>", 1, "<module>")]
    assert walks(60, lambda t: [100 + 5 * t], lambda _: frames) == []


@pytest.mark.parametrize(("leak", "least", "most"), [(0, 0, 0), (3, 2, 4)], ids=["level", "leak"])
def test_growth_is_judged_from_the_end_of_a_slow_start_up(walks, leak, least, most):
    def mibs_at(t):
        return [100 + 3 * min(t, 160) + leak * max(0, t - 160)]

    asked = walks(185, mibs_at, lambda t: [OWN, IMPORT] if t < 160 else [OWN])
    assert least <= len(asked) <= most


@pytest.mark.parametrize("cost", [0.03, 0.5])
def test_walks_take_little_of_a_long_leak(walks, cost):
    asked = walks(3000, lambda t: [200 + t], cost=cost, interval=5.0)
    assert 4 <= len(asked) < min(20, 3000 * 0.005 / cost)


def test_a_worker_that_begins_to_grow_later_is_walked_twice_too(walks):
    asked = walks(60, lambda t: [200 + 9 * min(t, 14), 200 + 30 * max(0, t - 11)], cost=0.2)
    assert sum(11 in pids for _, pids in asked) == 2


def test_only_a_few_of_many_alike_are_walked_and_always_the_same(walks):
    asked = walks(40, lambda t: [300, *(50 + t + (t * n % 3) / 9 for n in range(16))])
    assert {tuple(pids) for _, pids in asked} == {(11, 12)}


def test_a_fast_leak_is_walked_twice_before_the_limit_but_not_at_it(walks):
    asked = walks(68, lambda t: [200 + 100 * max(0, t - 60)], limit=1010 * MIB)
    assert 2 <= len(asked) <= 4
    assert 60 < asked[0][0] < asked[-1][0] < 68


def test_growth_on_a_device_is_walked_in_its_process(walks):
    def cards_at(t):
        metrics = {"memory.job_bytes": GIB + t * 20 * MIB}
        return [
            Card(
                id="a",
                kind="cuda",
                name="A",
                metrics=metrics,
                processes={11: GIB},
                used_by_job=True,
            )
        ]

    asked = walks(25, lambda _: [200, 200, 200], cards_at=cards_at)
    assert [pids for _, pids in asked[:2]] == [[11], [11]]


@pytest.mark.parametrize(
    ("card", "pids"),
    [
        (None, []),
        ({"processes": {}}, []),
        ({"processes": {99: GIB}, "used_by_job": False}, []),
        ({"processes": {11: GIB}, "used_by_job": True}, [11]),
        ({"processes": {99: GIB}}, [10]),
    ],
    ids=["no GPU", "an idle one", "a neighbour's", "the job's", "in a container"],
)
def test_only_those_that_may_use_a_gpu_are_asked_for_torchs_figures(monkeypatch, card, pids):
    asked = []
    monkeypatch.setattr(allocators, "in_background", lambda _, work: work())
    monkeypatch.setattr(
        allocators, "ask_for_allocations", lambda some, *_: asked.extend(some) or {}
    )
    cards = [Card(id="a", kind="cuda", name="A", **card)] if card else []
    processes = [process(has_probe=True), process(11, forked=True)]
    allocators.AllocatorPoller(0, []).check(Sample(1, {}, processes, devices=cards))
    assert asked == pids
