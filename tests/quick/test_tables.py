"""Tables are read by columns, and hold exactly what the frames do."""

import csv
import gc
import gzip
import io
import threading
import tracemalloc
import zlib
from pathlib import Path
from unittest.mock import Mock, patch

import msgspec
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import runvitals
from runvitals.recording import arrays, blocks, dataframes, format, inflating, packing, tables
from runvitals.recording.events import Phase, Step
from runvitals.recording.stream import Stream
from runvitals.recording.tables import COMMON, TABLES
from runvitals.views.spreadsheet import write_csv

from support import PROJECT
from support.properties import examples, fresh_folder
from support.streams import START, MadeUp, reading

FIXTURES = ["format-1/recording", "format-2/recording", "released/oom", "released/ranks"]


def rows_of_a_frame(table, header, frame):
    step = frame.context.step
    if table == "samples" and frame.time is not None:
        labels = {"time": frame.time, "rank": header.rank, "step": step}
        yield frame.t, labels | {"phase": frame.context.phase} | frame.metrics | frame.rates
    for t, process, figures in frame.processes() if table == "processes" else []:
        yield t, {name: getattr(process, name) for name in TABLES[table].labels} | figures
    for each, figures in frame.devices if table == "devices" else []:
        labels = {"id": each.uuid, "kind": each.type, "index": each.index, "name": each.name}
        yield frame.t, labels | {"rank": header.rank, "step": step} | figures
    for event in frame.events if table == "marks" else []:
        if isinstance(event, Step | Phase):
            what = {"step": event.step} if isinstance(event, Step) else {"phase": event.name}
            yield event.t, {"pid": event.pid} | what


def replays(folder):
    recording = runvitals.load(folder)
    attempts = enumerate(recording.attempts, 1)
    return [recording.replay(number, each) for number, streams in attempts for each in streams]


def assert_tables_hold_the_frames(folder):
    for name, table in TABLES.items():
        rows = [
            dict(zip(COMMON, (header.time + t, t, attempt, header.node), strict=True)) | row
            for attempt, header, frames, _ in replays(folder)
            for frame in frames
            for t, row in rows_of_a_frame(name, header, frame)
        ]
        expected = pandas.DataFrame(rows)
        known = [*COMMON, *table.labels, *(each for each in table.figures if each in expected)]
        expected = expected.reindex(columns=[*known, *expected.columns.difference(known)])
        expected["time"] = pandas.to_datetime(expected["time"], unit="s", utc=True).dt.round("ms")
        whole = {"attempt", "rank", "step", "pid", "index"}.intersection(expected)
        expected = expected.astype(dict.fromkeys(whole, "Int64"))
        expected = expected.sort_values(["attempt", "node"], kind="stable", ignore_index=True)
        found = runvitals.load(folder).to_pandas(name)
        pandas.testing.assert_frame_equal(found, expected, check_exact=True)

        write_csv(text := io.StringIO(), table, replays(folder))
        names, *lines = csv.reader(io.StringIO(text.getvalue()))
        assert names == [*COMMON, *table.labels, *table.figures]
        assert [line[1:] for line in lines] == [
            [cell(row.get(each), each in table.figures) for each in names[1:]] for row in rows
        ]


def cell(value, is_figure):
    return "" if value is None else str(round(value, 6) if is_figure else value)


@pytest.mark.parametrize("folder", FIXTURES)
def test_those_of_real_recordings(folder):
    assert_tables_hold_the_frames(PROJECT / "tests" / "fixtures" / folder)


def test_a_table_of_the_first_releases_recording_folds_nothing(monkeypatch):
    monkeypatch.delattr(Stream, "add")
    assert len(runvitals.load(PROJECT / "tests" / "fixtures" / "released" / "ranks").to_pandas())


@pytest.mark.parametrize(
    ("command", "start", "nodes"),
    [
        (["train"], 1, {"a": 1, "b": 1}),
        (["train"], 9, {"a": 1, "b": 2}),
        (["srun", "runvitals", "run", "train"], 1, {"b": 1}),
    ],
)
def test_its_streams_make_the_same_attempts_as_in_a_summary(command, start, nodes):
    samples = [format.SampleRecord(t, START + t, []) for t in (1.0, 2.0)]
    write(samples, "a", command=command)
    write(samples, "b", time=START + start)
    table = runvitals.load(".").to_pandas()
    assert dict(zip(table["node"], table["attempt"], strict=True)) == nodes


METRICS = ["job.cpu.used_seconds", "host.cpu.total_cores", "cgroup.cpu.periods"]
METRICS += ["cgroup.cpu.throttled_periods", "host.io.read_bytes", "of.a.later.version"]
numbers = st.integers(0, 6) | st.integers(0, 600).map(lambda ticks: ticks / 100)


@st.composite
def recordings(draw):
    """With counters that reset or leap, samples close together, and rows of no known process."""
    records, t, width = [], 0.0, 0
    value = draw(st.sampled_from([st.integers(0, 6), numbers, numbers | st.none()]))

    def rows(kind, ids, names):
        shown = names[: draw(st.sampled_from([1, 2, 2]))]
        return kind(t, ids, {name: [draw(value) for _ in ids] for name in shown})

    for number in range(draw(st.integers(1, 12))):
        t = round(t + draw(st.sampled_from([0.1, 0.25, 1, 1, 1.003])), 3)
        if width != (width := draw(st.integers(width, len(METRICS)))):
            records.append(format.Columns(METRICS[:width]))
        news = [
            Step(t, 10, number),
            Phase(t, 10, draw(st.sampled_from(["", "train"]))),
            format.ProcessRecord(t, number % 3, 10 + number, f"p{number}", "worker", rank=number),
            format.Exit(t, 2),
            format.DeviceRecord(t, number % 2, f"GPU-{number}", "cuda", "A GPU", number),
        ]
        records += [news[n] for n in draw(st.sets(st.integers(0, 4)))]
        records.append(rows(format.Rows, [1, 0], ["rss_bytes", "cpu_seconds"]))
        records.append(rows(format.DeviceRows, [0], ["power_watts", "memory.used_bytes"]))
        records.append(format.SampleRecord(t, START + t, [draw(value) for _ in range(width)]))
    return [format.DeviceRecord(0.0, 0, "GPU", "cuda", "A GPU"), *PROCESSES, *records]


PROCESSES = [format.ProcessRecord(0.0, n, 10 + n, "python", "main") for n in (0, 1)]


def write(records, node="a", command=("train",), time=START):
    header = format.Header(1, node, 0, node, "run", list(command), 10, time, 1.0)
    path = Path(f"{node}.0000.jsonl")
    path.write_bytes(msgspec.json.Encoder().encode_lines([header, *records]))
    return str(path)


@examples(25)
@given(st.sampled_from([1, 5, 4096]), recordings(), recordings())
def test_those_of_a_plain_node_beside_a_packed_one(rows_at_once, plain, packed):
    with fresh_folder(), patch.object(dataframes, "_ROWS_AT_ONCE", rows_at_once):
        write(plain, "b")
        list(packing.pack_part(write(packed, "a")))
        assert_tables_hold_the_frames(".")


def test_those_of_many_blocks_parts_and_stretches(monkeypatch):
    monkeypatch.setattr(packing, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(tables, "_MOST_ROWS", 4)
    monkeypatch.setattr(dataframes, "_ROWS_AT_ONCE", 9)
    job = MadeUp(part_bytes=10_000)
    for t in range(80):
        workers = [reading(11 + t // 7 + n, 10, rss_bytes=4096 * t * n) for n in range(3)]
        job.samples(t + 1, processes=workers, metrics={"job.cpu.used_seconds": t * t / 100})
    job.end()
    assert_tables_hold_the_frames("out")


@pytest.mark.parametrize("is_packed", [False, True])
def test_rows_that_are_uneven_or_of_no_known_process_are_left_out(is_packed):
    strangers = format.Rows(1.0, [7, 1, 8], {"rss_bytes": [1, 2, 3]})
    uneven = format.Rows(2.0, [0, 1], {"rss_bytes": [4, 5], "threads": [6]})
    path = write([*PROCESSES, strangers, uneven, format.Rows(3.0, [0], {})])
    if is_packed:
        list(packing.pack_part(path))
    assert_tables_hold_the_frames(".")
    assert list(runvitals.load(".").to_pandas("processes")["rss_bytes"]) == [2, 4]


@pytest.mark.parametrize("is_packed", [False, True])
def test_whole_numbers_keep_every_digit(is_packed):
    values = [2**63 - 1, -(2**63), 2**53 + 1]
    samples = [format.SampleRecord(float(t), START + t, [each]) for t, each in enumerate(values)]
    path = write([format.Columns(["large"]), Step(0.0, 10, values[0]), *samples])
    if is_packed:
        list(packing.pack_part(path))
    table = runvitals.load(".").to_pandas()
    assert (list(table["large"]), list(table["step"])) == (values, values[:1] * 3)


@pytest.mark.parametrize("samples", [0, 3, 10**18])
def test_a_wrong_count_of_samples_in_a_roll_up_changes_nothing(monkeypatch, samples):
    monkeypatch.setattr(dataframes, "_ROWS_AT_ONCE", 2)
    for node in "abc":
        MadeUp(node=node).samples(1, 2, 3).end()
    recording = runvitals.load("out")
    recording.attempts[0][0].rollup.samples = samples
    assert list(recording.to_pandas()["job.memory.used_bytes"]) == [1, 2, 3] * 3


@pytest.mark.parametrize("step", [1, -1])
def test_a_table_that_is_not_wanted_is_emptied_wherever_it_stands(step):
    records = [format.Rows(1.0, [0], {"rss_bytes": [777]}), format.SampleRecord(1.0, START, [888])]
    [line] = packing.packed_lines(map(msgspec.json.encode, records[::step]))
    short = blocks.without_figures(line, ["rows", "device_rows"])
    assert (b"777" in line, b"777" in short, b"888" in short) == (True, False, True)
    assert len(msgspec.json.decode(short, type=blocks.Block).tables) == 2


def test_a_sample_that_a_lost_line_break_joined_to_rows_is_kept():
    MadeUp().samples(100, 200).end()
    [file] = Path("out").iterdir()
    file.write_bytes(file.read_bytes().replace(b'}\n{"kind":"sample"', b'}{"kind":"sample"'))
    assert list(runvitals.load("out").to_pandas()["job.memory.used_bytes"]) == [100, 200]


def test_the_programs_garbage_collector_is_left_as_it_was():
    write(PROCESSES)
    before = gc.get_threshold()
    runvitals.load(".").to_pandas()
    assert gc.get_threshold() == before


def refuse_a_thread(monkeypatch, _):
    monkeypatch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("no thread")))


def allow_little(monkeypatch, part):
    monkeypatch.setattr(inflating, "_MOST_BYTES", part.stat().st_size + 100)


def lack_memory(monkeypatch, _):
    monkeypatch.setattr(inflating, "zlib", Mock(error=zlib.error))
    inflating.zlib.decompressobj.return_value.decompress.side_effect = MemoryError


def rewritten(change):
    return lambda _, part: part.write_bytes(change(gzip.decompress(part.read_bytes())))


@pytest.mark.parametrize(
    "trouble",
    [
        refuse_a_thread,
        allow_little,
        lack_memory,
        rewritten(lambda text: gzip.compress(text)[:-4]),
        rewritten(lambda text: gzip.compress(text[:999]) + gzip.compress(text[999:])),
        rewritten(lambda text: b"".join(gzip.compress(bytes([each])) for each in text)),
        rewritten(lambda text: gzip.compress(text.decode().encode("utf-16"))),
        rewritten(lambda text: text),
    ],
)
def test_a_part_is_read_whole_whether_or_not_a_thread_can_inflate_it(monkeypatch, trouble):
    MadeUp(part_bytes=4000).samples(*range(1, 150)).end()
    trouble(monkeypatch, sorted(Path("out").glob("*.jsonl.gz"))[1])
    threads = threading.active_count()
    assert list(runvitals.load("out").to_pandas()["job.memory.used_bytes"]) == [*range(1, 150)]
    assert threading.active_count() <= threads


def test_an_interrupt_leaves_no_thread_behind(monkeypatch):
    MadeUp(part_bytes=4000).samples(*range(1, 150)).end()
    monkeypatch.setattr(arrays, "_sums", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        runvitals.load("out").to_pandas()
    assert not [each for each in threading.enumerate() if "inflate" in each.name]


def test_a_part_that_inflates_to_far_more_than_a_recorder_writes_is_never_held_whole(monkeypatch):
    monkeypatch.setattr(inflating, "_MOST_BYTES", 1 << 20)
    Path("bomb.gz").write_bytes(gzip.compress(b'{"' + bytes(20 << 20), 1))
    tracemalloc.start()
    with inflating.Inflater(["bomb.gz"]) as inflater:
        text = inflater.take("bomb.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text is None
    assert peak < 4 << 20


def test_memory_grows_no_faster_than_the_table():
    figures = {name: list(range(50)) for name in TABLES["processes"].figures}
    processes = [format.ProcessRecord(0.0, n, 10 + n, "python", "worker") for n in range(50)]
    rows = [format.Rows(float(t), list(range(50)), figures) for t in range(20)]

    def peak_and_size(nodes):
        for node in range(nodes):
            write([*processes, *rows], f"node{node}")
        recording = runvitals.load(".")
        recording.to_pandas("marks")
        tracemalloc.start()
        size = recording.to_pandas("processes").memory_usage().sum()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, size

    (small_peak, small), (peak, size) = peak_and_size(4), peak_and_size(12)
    assert peak - small_peak < 1.5 * (size - small)
