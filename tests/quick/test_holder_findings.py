"""What findings say of holders, on made-up recordings."""

import msgspec
import pytest

from runvitals.core.disks import Disk
from runvitals.core.holders import Census, Heap, Holder
from runvitals.recording.diagnostics import Holders, Importing
from runvitals.recording.events import Step
from runvitals.recording.format import Disks
from runvitals.recording.masking import masked_record
from runvitals.sources.devices import Card
from runvitals.views.summary import summary
from runvitals.views.top.findings import finding_lines
from runvitals.views.top.lines import plain
from runvitals.views.top.recorded import RecordingSource

from support import GIB, MIB, cli
from support.cases import Recording, process
from support.pages import Page
from support.streams import MadeUp

WALKS = (12, 18, 27)


def holder(mib, items=None, path="self.outputs", device="cpu", **fields):
    fields = {"kind": "container", "type": "list", "item_type": "Tensor"} | fields
    place = {"file": "/code/train.py", "line": 43}
    return Holder(
        "Trainer.fit", path, bytes={device: int(mib * MIB)}, items=items, **place, **fields
    )


MODEL = holder(90, path="self.model", kind="object", type="Net")


def walk(t, holders, pid=10, mib=None, step=None, **census):
    return Holders(
        t + 0.01, Census(pid, holders, **census), int((mib or 100 + 10 * t) * MIB), None, step
    )


def leaking(holders_at, heap_at=lambda _: Heap(), walks=WALKS, limit=8 * GIB, **census):
    """10 MiB a second, in ten steps."""
    recording = Recording(limit=limit, probe=True)
    for t in range(1, 31):
        recording.add(Step(t - 0.01, 10, 10 * t))
        recording.sample(process(mib=100 + 10 * t, has_probe=True))
        if t in walks:
            recording.add(walk(t, [MODEL, *holders_at(t)], step=10 * t, heap=heap_at(t), **census))
    return recording


def only(recording):
    [finding] = recording.end().report().findings
    return finding


def said(finding):
    return " ".join([*finding.details, finding.advice])


def test_the_holder_is_named_with_its_size_place_and_share():
    recording = leaking(lambda t: [holder(9 * t, 10 * t)])
    finding = only(recording)
    line = "self.outputs in Trainer.fit (train.py:43): a list of 270 tensors, 243 MiB"
    assert f"  {line}, one more each step\n" in summary(recording.report(), None)
    assert {k: v for k, v in finding.evidence.items() if k.startswith(("holder", "held"))} == {
        "held_by": "object",
        "holder": "Trainer.fit: self.outputs",
        "holder_pid": 10,
        "holder_kind": "container",
        "holder_type": "list",
        "holder_bytes": 243 * MIB,
        "holder_items": 270,
        "holder_file": "/code/train.py",
        "holder_line": 43,
        "holder_share_ratio": 0.9,
    }
    assert (finding.severity, "explains 90%" in said(finding)) == ("problem", True)


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({}, "Clear it"),
        ({"type": "dict"}, "Remove the entries"),
        ({"keeps_graphs": True}, ".detach()"),
        ({"kind": "graph", "type": "Tensor", "keeps_graphs": True}, ".detach()"),
        ({"keeps_views": True}, ".clone()"),
        ({"kind": "cache", "type": "_lru_cache_wrapper"}, "maxsize"),
        ({"kind": "queue", "type": "Queue"}, "outruns its consumer"),
        ({"kind": "hooks", "type": "OrderedDict"}, "Register it once"),
        ({"most_items": 10}, "passed its bound"),
        ({"kind": "of a later release"}, "Clear it"),
    ],
)
def test_the_advice_follows_from_the_holder(fields, advice):
    finding = only(leaking(lambda t: [holder(10 * t, 10 * t, **fields)]))
    assert advice in finding.advice
    assert ("detach" in said(finding)) == fields.get("keeps_graphs", False)


@pytest.mark.parametrize(("in_use", "held_by"), [(10, "object"), (0, "native")])
def test_a_growing_graph_is_given_what_malloc_has_handed_out(in_use, held_by):
    def graph(t):
        return [holder(0.01 * t, 30 * t, "total", kind="graph", type="Tensor", keeps_graphs=True)]

    finding = only(leaking(graph, lambda t: Heap(in_use * t * MIB, MIB, 0)))
    assert finding.evidence["held_by"] == held_by
    assert ("about 270 MiB" in said(finding)) == ("inferred" in said(finding)) == bool(in_use)


@pytest.mark.parametrize(("item_type", "is_shown"), [("Encoding", True), ("float", False)])
def test_a_list_of_native_objects_is_only_a_suspect(item_type, is_shown):
    finding = only(leaking(lambda t: [holder(0.01 * t, 10 * t, item_type=item_type)]))
    assert ("holder" in finding.evidence, "self.outputs" in said(finding)) == (False, is_shown)


def test_growth_that_two_lists_share_names_both():
    finding = only(leaking(lambda t: [holder(4 * t, t, "labels"), holder(4.5 * t, t, "scores")]))
    assert finding.evidence["holder"] == "Trainer.fit: scores"
    assert finding.evidence["other_holders"] == ["Trainer.fit: labels"]
    assert "Those explain 85%" in said(finding)


@pytest.mark.parametrize(
    "holders_at",
    [
        lambda t: [holder(2 * t, t)],
        lambda t: [holder(150, 1)] * (t == WALKS[-1]),
        lambda t: [holder({12: 60, 18: 5, 27: 200}[t], t)],
        lambda t: [holder(60 * t, t)],
        lambda t: [holder(10 * min(t, 18), min(t, 18))],
    ],
    ids=["a fifth", "a passing local", "emptied between", "too fast", "full while more grows"],
)
def test_what_does_not_explain_the_growth_is_not_its_holder(holders_at):
    assert "holder" not in only(leaking(holders_at)).evidence


def test_a_list_that_was_only_just_begun_is_not_the_holder_of_older_growth():
    finding = only(leaking(lambda t: [holder(10 * (t - 23), t)], walks=(24, 27)))
    assert "holder" not in finding.evidence


def test_a_holder_is_named_though_the_gaps_between_its_blocks_are_most_of_the_growth():
    finding = only(leaking(lambda t: [holder(4 * t, t)], lambda t: Heap(4 * t * MIB, 6 * t * MIB)))
    assert finding.evidence["holder_share_ratio"] == 0.4
    assert "malloc cannot reuse makes 60%" in said(finding)


def test_a_holder_of_a_little_is_told_as_that():
    assert "explains only 20% of the growth" in said(only(leaking(lambda t: [holder(2 * t, t)])))


@pytest.mark.parametrize(
    ("most", "severity", "words"),
    [
        (1000, "note", "will stop in about 70 s, at about 1.1 GiB"),
        (10**5, "problem", "before its bound"),
    ],
)
def test_a_bounded_holder_is_a_problem_only_if_it_does_not_fit(most, severity, words):
    finding = only(leaking(lambda t: [holder(10 * t, 10 * t, type="deque", most_items=most)]))
    assert (finding.severity, finding.evidence["holder_bound_bytes"]) == (severity, most * MIB)
    assert words in said(finding)
    assert finding.evidence.get("final_bytes") == (
        pytest.approx(1100 * MIB, rel=0.01) if severity == "note" else None
    )
    assert ("seconds_left" in finding.evidence) == (severity == "problem")


def test_a_bounded_holder_does_not_excuse_a_leak_beside_it():
    finding = only(leaking(lambda t: [holder(6 * t, t, most_items=99), holder(4 * t, t, "log")]))
    assert finding.severity == "problem"


@pytest.mark.parametrize(
    ("heap_at", "held_by", "advice"),
    [
        (lambda t: Heap(90 * MIB, 10 * t * MIB, 10**5), "malloc", "MALLOC_MMAP_THRESHOLD_"),
        (lambda t: Heap(10 * t * MIB, MIB, 10**5), "native", "memray run --native"),
        (lambda t: Heap(90 * MIB, MIB, 10**5), "native", "memray run --native"),
        (lambda t: Heap(90 * MIB, MIB, 150_000 * t), "unreached_objects", "cycles"),
        (lambda t: Heap(), "native", "memray run --native"),
    ],
)
def test_growth_that_no_object_holds(heap_at, held_by, advice):
    finding = only(leaking(lambda _: [], heap_at))
    assert (finding.evidence["held_by"], "holder" in finding.evidence) == (held_by, False)
    assert advice in finding.advice


@pytest.mark.parametrize(
    "holders_at",
    [
        lambda t: [holder(t / 2, t, f"list{n}") for n in range(20)],
        lambda t: [holder(150, 99)] * (t == WALKS[-1]),
    ],
    ids=["many small ones", "a new one"],
)
def test_growth_in_variables_that_cannot_be_named_is_not_called_native(holders_at):
    assert only(leaking(holders_at)).evidence["held_by"] == "unknown"


@pytest.mark.parametrize(
    ("item_types", "is_complete", "is_named"),
    [
        (["Figure"], True, True),
        (["Figure", "float"], True, True),
        (["Figure", "Encoding"], True, False),
        (["dict"], False, False),
    ],
)
def test_a_size_is_inferred_only_for_the_one_candidate(item_types, is_complete, is_named):
    def holders_at(t):
        return [holder(t / 99, t, n, item_type=n, has_hidden_bytes=True) for n in item_types]

    evidence = only(leaking(holders_at, is_complete=is_complete)).evidence
    assert evidence.get("holder") == ("Trainer.fit: Figure" if is_named else None)


def test_what_grows_faster_than_its_process_comes_second():
    finding = only(leaking(lambda t: [holder(25 * t, t, "untouched"), holder(9.5 * t, t)]))
    assert finding.evidence["holder"] == "Trainer.fit: self.outputs"


def test_a_loaded_dataset_is_not_taken_for_the_array_that_is_being_filled():
    arrays = [holder(mib, path=f"a{mib}", kind="object", type="ndarray") for mib in (900, 600)]
    finding = only(leaking(lambda _: arrays, lambda _: Heap(800 * MIB, MIB, 0)))
    assert (finding.evidence["held_by"], "holder" in finding.evidence) == ("buffer", False)
    assert "a600" in said(finding)


def test_a_bound_on_part_of_the_growth_is_not_called_no_leak():
    text = said(only(leaking(lambda t: [holder(6 * t, t, most_items=99)])))
    assert ("no leak" in text, "The other 40%" in text) == (False, True)


@pytest.mark.parametrize(("log_mib", "held_by"), [(5, "object"), (0, "native")])
def test_a_bound_in_one_process_does_not_excuse_a_leak_in_another(log_mib, held_by):
    recording = Recording()
    for t in range(1, 31):
        recording.sample(process(mib=100 + 10 * t), process(11, 100 + 5 * t))
        if t in WALKS:
            recording.add(walk(t, [holder(10 * t, t, "cache", most_items=99)]))
            recording.add(walk(t, [holder(log_mib * t, t, "log")], pid=11, mib=100 + 5 * t))
    finding = only(recording)
    assert (finding.severity, finding.evidence["held_by"]) == ("problem", held_by)


@pytest.mark.parametrize("share", [1, 0])
def test_a_holder_that_grows_after_a_slow_start_up(share):
    recording = Recording()
    for t in range(1, 131):
        mib = 100 + min(t, 100) + 10 * max(0, t - 100)
        recording.sample(process(mib=mib))
        if t == 100:
            recording.add(Importing(t))
        if t - 100 in WALKS:
            recording.add(walk(t, [holder(10 * (t - 100) * share, t - 100)], mib=mib))
    rates = [each.evidence["bytes_per_second"] for each in recording.end().report().findings]
    assert rates == [10 * MIB] * share


def test_a_native_leak_before_a_slow_exit():
    recording = leaking(lambda _: [], lambda t: Heap(10 * t * MIB, MIB, 10**5))
    finding = only(recording.sample(process(mib=330, has_probe=True), count=5))
    assert finding.evidence["held_by"] == "native"


@pytest.mark.parametrize(("until", "findings"), [(95, 0), (20, 1)])
def test_slow_imports_are_no_leak(until, findings):
    recording = Recording()
    for t in range(1, 101):
        recording.sample(process(mib=100 + 3 * t)).add(*[Importing(t)] * (t <= until))
    assert len(recording.end().findings()) == findings


def test_a_walk_from_before_the_growth_does_not_show_that_no_object_holds_it():
    finding = only(leaking(lambda t: [holder(10 * t, t)] * (t > 1), walks=(1, 12)))
    assert "held_by" not in finding.evidence


def test_ranks_that_start_once_are_not_ever_more_processes():
    recording = Recording()
    for t in range(1, 61):
        others = [process(11 + n, 30) for n in range(4 * (t > 25))]
        recording.sample(process(mib=100 + 10 * t), *others)
    assert only(recording).evidence["grew"] == "process"


def test_a_rank_that_only_started_up_is_not_blamed():
    recording = Recording()
    for t in range(1, 61):  # the job as a whole grows evenly
        starting = 10 * min(t, 30)
        recording.sample(process(mib=100 + 20 * t - starting), process(11, 10 + starting))
    assert only(recording).pids == [10]


@pytest.mark.parametrize(("waiting", "is_found"), [(0.8, True), (0, False)])
def test_a_job_that_waits_for_a_core_is_given_longer_to_exit(waiting, is_found):
    recording = Recording()
    for t in range(1, 81):
        cpu = {"job__cpu__waited_seconds": t * waiting, "job__cpu__ran_seconds": t * (1 - waiting)}
        recording.sample(process(mib=100 + 10 * min(t, 68)), job__cpu__limit_cores=2, **cpu)
        if t in (30, 50):
            recording.add(walk(t, [holder(10 * t, t)]))
    assert any("holder" in each.evidence for each in recording.end().report().findings) == is_found


@pytest.mark.parametrize(("share", "severity"), [(1, "problem"), (0, "note")])
def test_threads_explain_growth_only_if_no_holder_does(share, severity):
    recording = Recording()
    for t in range(1, 31):
        threads = {"job__threads__used_tasks": 10 * t, "job__threads__headroom_tasks": 500 - 10 * t}
        recording.sample(process(mib=100 + 10 * t, threads=10 * t), **threads)
        if t in WALKS:
            recording.add(walk(t, [holder(10 * t * share, t)]))
    assert sorted(recording.end().findings(), key=lambda each: each[1]) == [
        (severity, "memory_growth", 10),
        ("problem", "thread_growth", 10),
    ]


@pytest.mark.parametrize(
    ("total", "is_written", "is_growth"), [(64, True, True), (64, False, False), (2, True, False)]
)
def test_files_on_a_tmpfs_are_growth_if_the_job_fills_memory_with_them(
    total, is_written, is_growth
):
    recording = Recording()
    for t in range(20):
        used, written = t * 50 * MIB, t * 50 * MIB * is_written
        disk = Disk("t", "/t", "tmpfs", total * GIB, total * GIB - used, passed_bytes=written)
        recording.add(Disks(recording.t + 1, [disk]))
        recording.sample(process(minor_faults=10**6), cgroup__memory__shared_bytes=used)
    assert (("problem", "memory_growth") in recording.end().findings()) == is_growth
    assert any(each[1] == "memory_growth" for each in recording.findings()) == is_growth


def test_a_way_through_private_attributes_is_told_by_its_class():
    path = "trainer._data._hooks.model.outputs"
    finding = only(leaking(lambda t: [holder(10 * t, t, path, owner="Tagger")]))
    assert "Tagger.outputs (via trainer) in Trainer.fit" in said(finding)
    assert finding.evidence["holder"] == f"Trainer.fit: {path}"


def test_a_partial_walk_does_not_blame_native_code():
    finding = only(leaking(lambda _: [], is_complete=False))
    assert (finding.evidence["held_by"], "partial" in said(finding)) == ("unknown", True)


@pytest.mark.parametrize(("mib", "severity"), [(2000, "note"), (20_000, "problem")])
def test_an_empty_array_that_is_being_filled(mib, severity):
    buffer = holder(mib, path="self.replay", kind="object", type="ndarray")
    finding = only(leaking(lambda _: [buffer], lambda _: Heap((mib + 90) * MIB, MIB, 0)))
    assert (finding.severity, finding.evidence["holder"]) == (severity, buffer.name)


@pytest.mark.parametrize(
    ("header", "has_probe", "why"),
    [
        ({"probe": False}, False, "turned off"),
        ({"probe": True}, False, "has no probe"),
        ({"probe": True}, True, "could not be looked at"),
    ],
)
def test_without_a_walk_the_reason_is_given(header, has_probe, why):
    recording = Recording(**header)
    for t in range(30):
        recording.sample(process(mib=100 + 10 * t, has_probe=has_probe))
    assert why in (text := said(only(recording)))
    assert "detach" not in text


def killed(recording, pid=10):
    recording.dies(pid, "SIGKILL").end(137, cgroup__memory__oom_kills=1)
    return next(each for each in recording.report().findings if each.kind == "oom_kill")


def test_an_oom_kill_has_its_holder():
    finding = killed(leaking(lambda t: [holder(10 * t, 10 * t)], limit=410 * MIB))
    assert finding.evidence["holder"] == "Trainer.fit: self.outputs"
    assert "Clear it" in finding.advice


def test_the_note_of_growth_beside_it_does_not_repeat_the_holder():
    killed(recording := leaking(lambda t: [holder(10 * t, 10 * t)], limit=410 * MIB))
    report = recording.report()
    assert sum("holder" in each.evidence for each in report.findings) == 2
    text = summary(report, None)
    assert [text.count(each) for each in ("self.outputs", "That explains", "Clear it")] == [1, 1, 1]


def test_a_record_that_is_cut_off_has_its_holder():
    recording = leaking(lambda t: [holder(10 * t, 10 * t)], limit=410 * MIB)
    first = recording.report().findings[0]
    assert (first.kind, first.evidence["holder"]) == ("near_limit", "Trainer.fit: self.outputs")


def test_one_walk_before_a_kill_shows_the_largest_but_names_no_holder():
    finding = killed(leaking(lambda t: [holder(10 * t, 10 * t)], walks=[27], limit=410 * MIB))
    assert "holder" not in finding.evidence
    assert "the largest was:   self.outputs" in said(finding)


def test_what_grew_long_before_a_kill_is_not_blamed_for_it():
    recording = leaking(lambda t: [holder(10 * t, 10 * t)], limit=600 * MIB)
    recording.sample(process(mib=400), count=200).sample(process(mib=590))
    assert "holder" not in killed(recording).evidence


def test_the_holder_on_a_device():
    recording = Recording()
    for t in range(1, 31):
        metrics = {"allocator.active_bytes": t * 100 * MIB, "memory.total_bytes": 8 * GIB}
        card = Card(id="GPU-a", kind="cuda", name="A", index=0, metrics=metrics)
        recording.sample(process(), process(11), devices=[card])
        if t in WALKS:
            on_host, on_card = holder(100 * t, t, "log"), holder(100 * t, t, device="cuda:0")
            recording.add(walk(t, [on_host, on_card], pid=11))
    finding = only(recording)
    assert (finding.kind, finding.pids) == ("gpu_memory_growth", [11])
    assert finding.evidence["holder"] == "Trainer.fit: self.outputs"
    assert ".cpu()" in finding.advice


@pytest.mark.parametrize(("objects", "named"), [(10**6, "Trainer.fit: rows"), (100, None)])
def test_the_list_that_workers_copy(objects, named):
    recording = Recording()
    for t in range(20):
        workers = [process(pid, 0, minor_faults=10**5) for pid in (11, 12)]
        total = {f"job__memory__{n}_bytes": (900 + 30 * t) * MIB for n in ("used", "peak")}
        copied = {"job__memory__copied_bytes": 30 * t * MIB, "job__memory__floor_bytes": 900 * MIB}
        recording.sample(process(mib=900), *workers, **total | copied)
    images = holder(500, path="images", type="ndarray", objects=1)
    recording.add(walk(19, [images, holder(300, objects, "rows", objects=objects)]))
    assert only(recording).evidence.get("holder") == named


def test_after_a_kill_each_view_names_the_list_that_workers_copy_once():
    job, workers = MadeUp(), [process(pid, 0, minor_faults=10**5) for pid in (11, 12)]
    for t in range(20):
        sizes = {"copied": 30 * t, "floor": 900, "limit": 1500, "headroom": 600 - 30 * t}
        metrics = {f"job.memory.{name}_bytes": mib * MIB for name, mib in sizes.items()}
        metrics["cgroup.memory.oom_kills"] = 0
        job.samples((900 + 30 * t) * MIB, processes=[process(), *workers], metrics=metrics)
    job.writer.write([walk(19, [holder(300, 10**6, "rows", objects=10**6)])])
    job.samples(0, metrics={"cgroup.memory.oom_kills": 1})
    job.end("signalled", signal=9, cause="SIGKILL")
    data = RecordingSource("out", 1).read()
    named = [(each.kind, each.evidence["holder"]) for each in data.findings]
    assert named == [("oom_kill", "Trainer.fit: rows"), ("copy_on_write", "Trainer.fit: rows")]
    top = "\n".join(map(plain, finding_lines(data, 200, 50)))
    for text in (cli("report", "out").stdout, Page().markup, top):
        assert [text.count(each) for each in ("rows in Trainer.fit", "NumPy or Arrow")] == [1, 1]


def test_many_walks_fold_into_little_and_keep_the_largest_of_each_memory():
    recording = Recording().sample(process())
    crowd = [holder(200 + n, n, "x" * 80 + str(n)) for n in range(60)]
    for t in range(300):
        recording.add(walk(t, [*crowd, holder(1, 1, device="cuda:0")], pid=10 + t // 10))
    kept = recording.stream.rollup.history.holders
    assert len(msgspec.json.encode(kept)) < 260_000
    assert (kept[-1].t, crowd[-1] in kept[-1].census.holders) == (299.01, True)
    assert any("cuda:0" in each.bytes for each in kept[-1].census.holders)


def test_names_that_are_not_unicode_can_be_stored():
    odd = Holder("\ud800", "\ud800", "object", "\ud800", {"\ud800": 1}, "\ud800")
    assert b"ud800" in msgspec.json.encode(masked_record(walk(1, [odd])))


def ranks(mib_at, seconds=40, limit=8 * GIB, count=4, **metrics):
    recording = Recording(limit=limit)
    for t in range(1, seconds + 1):
        figures = {"role": "rank", "shared_bytes": 100 * MIB}
        each = [process(11 + n, mib_at(t, n), rank=n, **figures) for n in range(count)]
        recording.sample(process(mib=20), *each, **metrics)
    return recording


@pytest.mark.parametrize(("limit", "severity"), [(32 * GIB, "note"), (6.5 * GIB, "problem")])
def test_ranks_that_each_load_a_copy_and_let_it_go(limit, severity):
    finding = only(ranks(lambda t, _: 1500 if 4 < t < 20 else 300, limit=limit))
    assert (finding.kind, finding.severity) == ("memory_spike", severity)
    assert (finding.evidence["copies"], finding.pids) == (4, [11, 12, 13, 14])
    assert "The peak is 4 copies" in finding.advice


def test_ranks_that_are_killed_as_they_load():
    recording = ranks(lambda t, _: 200 + 300 * max(0, t - 3), seconds=8, limit=7 * GIB)
    finding = killed(recording, pid=12)
    assert (finding.evidence["copies"], "4 copies" in finding.advice) == (4, True)


def test_ranks_that_keep_their_copies_are_told_of_only_near_the_limit():
    assert ranks(lambda t, _: 1500 if t > 4 else 200).end().findings() == []
    finding = only(ranks(lambda t, _: 1500 if t > 4 else 200, limit=6 * GIB))
    assert (finding.kind, finding.evidence["copies"]) == ("near_limit", 4)


@pytest.mark.parametrize(
    ("mib_at", "limit"),
    [
        (lambda t, _: 200 + 30 * t, 5700 * MIB),
        (lambda t, rank: 200 + 4000 * (t > 4 and rank == 0), 4900 * MIB),
        (lambda t, _: 180, 760 * MIB),
    ],
    ids=["a leak in each", "one rank loads", "imports"],
)
def test_other_shortages_of_ranks_are_not_copies(mib_at, limit):
    assert "copies" not in killed(ranks(mib_at, limit=limit), pid=11).evidence
