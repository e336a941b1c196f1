"""A packed part gives back every record, in order and to the digit."""

import errno
import gzip
import json
import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import runvitals
from runvitals.recording import format, packing
from runvitals.recording.events import Step
from runvitals.recording.reader import FileReader, parse_line

from support import MIB, report
from support.properties import examples
from support.streams import MadeUp, reading

to_lines = msgspec.json.Encoder().encode_lines

KINDS_OF_VALUE = [
    st.integers(0, 2**30).map(lambda pages: pages * 4096),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-(10**7), 10**7).map(lambda ticks: ticks / 100),
    st.floats(-1e19, 1e19),
    st.sampled_from([0, 0.0, -0.0, 1, 1.0]),
    st.just(7),
]
times = st.integers(0, 10**12).map(lambda ms: ms / 1000) | st.floats(0, 1e10)


@st.composite
def runs_of_records(draw):
    kinds = draw(st.lists(st.sampled_from(KINDS_OF_VALUE), min_size=1, max_size=3))
    kinds = [kind | st.none() if draw(st.booleans()) else kind for kind in kinds]

    def record():
        kind = draw(st.sampled_from([format.SampleRecord, format.Rows, format.DeviceRows, Step]))
        t, shown = draw(times), kinds[draw(st.sampled_from([0, 0, 0, 1])) :]
        if kind is Step:
            return Step(t, 10, 1)
        if kind is format.SampleRecord:
            return kind(t, draw(times), [draw(each) for each in shown])
        ids = draw(st.lists(st.integers(0, 3), max_size=3))
        return kind(t, ids, {f"x{n}": [draw(each) for _ in ids] for n, each in enumerate(shown)})

    return [record() for _ in range(draw(st.integers(1, 20)))]


@examples(200)
@given(runs_of_records())
def test_records_come_back_as_they_were_written(records):
    [block] = packing.packed_lines(to_lines(records).splitlines())
    assert to_lines(parse_line(block)) == to_lines(records)


def test_the_example_in_the_docs():
    column = {"steps": [3, 1, -2], "unit": 5, "decimals": 1, "unknown": [1]}
    table = {"of": "sample", "t": 0, "figures": {"time": 0, "values": [column]}}
    block = {"kind": "block", "order": [1] * 4, "others": [], "tables": [table]}
    samples = parse_line(json.dumps(block).encode())
    assert [each.values for each in samples] == [[1.5], [None], [2.0], [1.0]]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(packing, "_BLOCK_BYTES", 2000)


def packed(path):
    list(packing.pack_part(str(path)))
    return Path(f"{path}.gz")


def used():
    return list(runvitals.load("out").to_pandas().get("job.memory.used_bytes", []))


def test_only_a_packed_part_says_format_2():
    MadeUp(part_bytes=4000).samples(*range(1, 30)).end()
    files = sorted(Path("out").iterdir())
    assert [next(FileReader(str(each)).records()).format for each in files] == [2, 2, 1]


def test_a_packed_part_is_smaller_than_a_gzipped_one():
    job = MadeUp()
    for t in range(200):
        sizes = {pid: pid * MIB + pow(t + pid, 5, 997) * 4096 for pid in range(11, 27)}
        job.samples(t + 1, processes=[reading(p, 10, rss_bytes=n) for p, n in sizes.items()])
    job.end()
    [file] = Path("out").glob("*.jsonl")
    gzipped = len(gzip.compress(file.read_bytes()))
    assert packed(file).stat().st_size < 0.6 * gzipped


def test_a_block_is_packed_with_each_sample_and_the_rest_at_the_end(small_blocks):
    job = MadeUp(part_bytes=20_000)
    while not list(Path("out").glob("*.tmp")):
        job.samples(job.t + 1)
    job.samples(job.t + 1)
    assert not list(Path("out").glob("*.gz"))
    assert used() == list(range(1, job.t + 1))
    job.end()
    assert [file.suffix for file in sorted(Path("out").iterdir())] == [".gz", ".jsonl"]
    assert used() == list(range(1, job.t + 1))


def test_a_part_that_cannot_be_packed_stays_plain(monkeypatch):
    def fail(_):
        raise OSError("no room")

    monkeypatch.setattr(os, "fsync", fail)
    MadeUp(part_bytes=4000).samples(*range(1, 30)).end()
    assert {file.suffix for file in Path("out").iterdir()} == {".jsonl"}
    assert used() == list(range(1, 30))


def test_it_is_packed_with_a_later_one_once_there_is_room(monkeypatch):
    job = MadeUp(part_bytes=4000)
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", Mock(side_effect=OSError("no room")))
        job.samples(*range(1, 30))
    assert len(list(Path("out").glob("*.jsonl"))) > 2
    job.samples(*range(30, 80)).end()
    assert len(list(Path("out").glob("*.jsonl"))) == 1
    assert used() == list(range(1, 80))


@pytest.mark.parametrize(
    ("disk", "parts"),
    [({"f_bavail": 1}, 1), ({"f_favail": 0}, 1), ({"f_bavail": 0, "f_blocks": 0}, 2), ({}, 2)],
)
def test_a_full_disk_puts_off_the_next_part_but_not_for_ever(monkeypatch, disk, parts):
    roomy = {"f_frsize": 4096, "f_blocks": 9999, "f_bavail": 999, "f_files": 99, "f_favail": 9}
    monkeypatch.setattr(os, "fstatvfs", lambda _: SimpleNamespace(**roomy | disk))
    job = MadeUp(part_bytes=4000).samples(*range(1, 20))
    assert len(os.listdir("out")) == parts
    job.samples(*range(20, 60)).end()
    assert len(os.listdir("out")) > parts
    assert used() == list(range(1, 60))


def test_a_quota_that_refuses_the_next_part_costs_no_sample_nor_the_ending(monkeypatch):
    job = MadeUp(part_bytes=4000).samples(1)
    with monkeypatch.context() as full:
        full.setattr(os, "open", Mock(side_effect=OSError(errno.EDQUOT, "Disk quota exceeded")))
        job.samples(*range(2, 20)).end()
        assert os.open.called
    assert used() == list(range(1, 20))
    assert runvitals.load("out").attempts[0][0].rollup.end


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.77, 1])
def test_a_reader_goes_on_where_it_was_when_its_part_is_packed(small_blocks, share):
    MadeUp().samples(*range(1, 60)).end()
    [file] = Path("out").glob("*.jsonl")
    whole = file.read_bytes().replace(b'{"kind":"sample","t":3.0,', b'{"kind":"sample","t":?,')
    file.write_bytes(whole)
    expected = list(FileReader(str(file)).records())
    file.write_bytes(whole[: int(len(whole) * share)])
    records = list((reader := FileReader(str(file))).records())
    file.write_bytes(whole)
    packed(file)
    records += [*reader.records(), *reader.records()]
    assert records[1:] == expected[1:]
    assert [each.lines for each in reader.damage()] == [1]


def test_so_does_one_that_began_at_a_bookmark():
    job = MadeUp(part_bytes=100_000)
    while not list(Path("out").glob("*.bookmark.gz")):
        job.samples(job.t + 1)
    recording = runvitals.load("out")
    assert recording.attempts
    while not list(Path("out").glob("*.jsonl.gz")):
        job.samples(job.t + 1)
    job.end()
    recording.refresh()
    [[stream]] = recording.attempts
    assert stream.cache().state == job.writer.stream.cache().state


def test_a_packed_part_is_read_up_to_a_cut(small_blocks):
    MadeUp().samples(*range(1, 60)).end()
    file = packed(*Path("out").iterdir())
    whole, counts = file.read_bytes(), []
    expected = list(FileReader(str(file)).records())
    for cut in range(1, len(whole)):
        file.write_bytes(whole[:cut])
        records = list((reader := FileReader(str(file))).records())
        assert records == expected[: len(records)]
        assert list(reader.damage())
        counts.append(len(records))
    assert counts == sorted(counts)
    assert (len(set(counts)) > 6, counts[-1]) == (True, len(expected))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"order":[', b'"order":[0,'),
        (b'"order":[', b'"order":[9,'),
        (b'"steps":[', b'"steps":[1,'),
        (b'"steps":[', b'"steps":[' + b"9" * 18),
        (b'"steps":[', b'"unknown":[999],"steps":['),
        (b'"sizes":[1', b'"sizes":[99999999999'),
        (b'"t":{"steps":[', b'"t":{"steps":[9999999999'),
    ],
)
def test_a_damaged_block_is_counted_and_costs_only_itself(small_blocks, old, new):
    MadeUp().samples(*range(1, 60)).end()
    file = packed(*Path("out").iterdir())
    *before, block, last = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
    file.write_bytes(b"".join([*before, block.replace(old, new), last]))
    assert (report()["torn_lines"], report()["peak_memory_bytes"]) == (1, 59)
