"""The format: what is written reads back, whatever has happened to the files since."""

import codecs
import gzip
import json
import os
import time
from pathlib import Path

import msgspec
import pytest

import runvitals
from runvitals.analysis.report import build_report
from runvitals.recording import format, rollup
from runvitals.views.summary import summary

from support import MIB, assert_one_clear_line, cli, report
from support.cuts import check_cuts
from support.streams import START, MadeUp, reading


def only_file():
    [file] = Path("out").iterdir()
    return file


def summarised(now=START + 10**6):
    return build_report((runvitals.load("out").attempts or [[]])[-1], now)


def used():
    return list(runvitals.load("out").to_pandas().get("job.memory.used_bytes", []))


def test_a_cut_file_loads_up_to_its_last_whole_record():
    """In the header, near each line's end, and here and there. The slow tier tries every byte."""

    def is_tried(whole, cut):
        return cut < whole.index(b"\n") or b"\n" in whole[cut - 12 : cut + 4] or cut % 97 == 0

    check_cuts(is_tried)


def test_a_compressed_file_cut_at_any_byte_loads():
    MadeUp().samples(*range(1, 30)).end()
    file = only_file()
    whole, packed = gzip.compress(file.read_bytes()), file.with_name(file.name + ".gz")
    file.unlink()
    peaks = []
    for cut in range(len(whole) + 1):
        packed.write_bytes(whole[:cut])
        peaks.append(summarised().peak_memory_bytes or 0)
    assert peaks == sorted(peaks)
    assert set(peaks) == set(range(30))


def test_a_torn_line_is_skipped_and_counted_and_an_unknown_kind_is_not():
    MadeUp().samples(100, 200).end()
    lines = only_file().read_bytes().splitlines(keepends=True)
    lines[3:3] = [b'{"kind":"sample","t":0.5,"va\n', b"\0\xff\n", b'{"kind":"future","x":1}\n']
    lines[-1] = lines[-1].replace(b"}", b',"new_key":1}')
    only_file().write_bytes(b"".join(lines))
    assert (used(), summarised().torn_lines, summarised().outcome.kind) == ([100, 200], 2, "ok")
    assert "2 damaged lines skipped" in cli("report", "out").stdout


@pytest.mark.parametrize(
    "save",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b" \n\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: "\n".join(json.dumps(json.loads(x)) for x in data.splitlines()).encode(),
        gzip.compress,
    ],
    ids=["bom", "crlf", "blank lines", "utf-16", "respaced", "gzipped"],
)
def test_a_file_that_was_saved_again_and_renamed_reads_the_same(save):
    MadeUp().samples(100, 200).end()
    clean = report()
    Path("my run.txt").write_bytes(save(only_file().read_bytes()))
    assert report("my run.txt") == clean


def test_any_one_bad_byte_in_a_header_costs_no_sample_and_the_file_is_named():
    MadeUp().samples(100, 200, 300).end()
    file, whole = only_file(), only_file().read_bytes()
    for at in range(whole.index(b"\n") + 1):
        file.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        result = summarised()
        assert (result.peak_memory_bytes, result.outcome.kind) == (300, "ok"), at
        assert (result.start_time, result.node, result.processes[0].pid) == (START, "a", 10), at
        assert f"{file.name}: its header is damaged" in summary(result, "out"), at


def test_a_file_whose_line_breaks_were_lost_is_read_beside_the_others():
    MadeUp(node="a").samples(100).end()
    file = only_file()
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r"))
    MadeUp(node="b").samples(200).end()
    assert [node["peak_memory_bytes"] for node in report()["nodes"]] == [100, 200]
    assert {each["path"] for each in report()["damage"]} == {str(file)}


def test_a_file_truncated_under_its_writer_loses_its_series_and_not_the_summary(caplog):
    job = MadeUp().samples(900, 100)
    os.truncate(only_file(), 0)
    job.samples(200, 300).end()
    assert "was truncated" in caplog.text
    assert (used(), summarised().peak_memory_bytes) == ([200, 300], 900)


def test_a_later_report_names_the_file_that_was_truncated_under_its_writer():
    job = MadeUp().samples(900, 100)
    os.truncate(file := only_file(), 0)
    job.samples(200, 300).end()
    assert f"{file.name}: it was truncated" in summary(summarised(), "out")


def test_a_file_that_lost_its_beginning_gives_what_is_left():
    MadeUp().samples(100, 200, 300).end(exit_code=3)
    file = only_file()
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[-4:]))
    result = summarised()
    assert (result.outcome.exit_code, result.duration_seconds, result.node) == (3, 2.5, "a")
    assert (result.start_time, result.peak_memory_bytes) == (START, None)
    assert f"{file.name}: its beginning is missing" in summary(result, "out")


def test_a_file_with_nothing_left_to_read_is_named():
    MadeUp(node="a").samples(100).end()
    file = only_file()
    file.write_bytes(b"\xfe rubbish\n" * 20)
    assert_one_clear_line(cli("report", "out"), f"{file} is damaged")
    MadeUp(node="b").samples(200).end()
    assert report()["damage"] == [{"path": str(file), "what": "none of it can be read"}]


def test_damaged_compressed_data_is_named():
    MadeUp().samples(*range(1, 99)).end()
    packed = gzip.compress(only_file().read_bytes())
    only_file().write_bytes(packed[: len(packed) // 2])
    assert "its compressed data is cut short or damaged" in summary(summarised(), "out")


@pytest.mark.parametrize(("first_t", "is_said"), [(0, False), (7, True)])
def test_a_recorder_that_started_late_says_so(first_t, is_said):
    job = MadeUp()
    job.t = first_t
    job.samples(100, 100).end()
    said = "the recorder started late, so the first 7.0 s have no samples"
    assert (said in summary(summarised(), "out")) == is_said


def test_so_does_one_that_missed_most_of_a_short_job():
    job = MadeUp()
    job.t = 1.3
    job.samples(100).end()
    assert "the recorder started late, so the first 1.3 s" in summary(summarised(), "out")


def test_an_absurd_number_is_a_damaged_line():
    MadeUp().samples(100, 777).end()
    only_file().write_bytes(only_file().read_bytes().replace(b"[777", b"[" + b"9" * 400))
    assert "peak 100 B" in cli("report", "out").stdout


def test_a_newer_format_is_refused():
    MadeUp().samples(100).end()
    only_file().write_bytes(only_file().read_bytes().replace(b'"format":1', b'"format":3'))
    assert_one_clear_line(cli("report", "out"), "format 3", "upgrade")


def test_a_trainers_own_files_in_the_folder_are_passed_over():
    MadeUp().samples(100).end()
    Path("out/metrics.jsonl").write_text('{"loss": 1.5}\n')
    Path("out/started.jsonl").touch()
    os.mkfifo("out/pipe.jsonl")
    assert (used(), report()["attempts"]) == ([100], 1)


def test_closed_files_are_compressed_and_the_last_alone_gives_the_summary():
    totals = [100, 900, *[200] * 300]
    stream = MadeUp(part_bytes=4000).samples(*totals).end().writer.stream
    *closed, last = sorted(Path("out").iterdir())
    assert len(closed) > 5
    assert {file.suffix for file in closed} == {".gz"}
    assert used() == totals
    expected = msgspec.to_builtins(build_report([stream], 0))
    assert expected["peak_memory_bytes"] == 900
    assert msgspec.to_builtins(summarised()) == expected

    # As when the writer is killed between compressing a file and removing the original.
    closed[0].with_suffix("").write_bytes(gzip.decompress(closed[0].read_bytes()))
    assert used() == totals
    for file in Path("out").iterdir():
        if file != last:
            file.unlink()
    assert msgspec.to_builtins(summarised()) == expected


@pytest.mark.parametrize(("version", "peak"), [(rollup.VERSION, 901), (1, 900), (99, 900)])
def test_a_cache_of_another_version_is_folded_again_from_the_samples(version, peak):
    MadeUp(part_bytes=4000).samples(900, *[200] * 60).end()
    last = max(Path("out").iterdir())
    stored = last.read_bytes().replace(b'"bytes":900', b'"bytes":901')
    last.write_bytes(stored.replace(b'"version":%d' % rollup.VERSION, b'"version":%d' % version))
    assert summarised().peak_memory_bytes == peak
    for file in set(Path("out").iterdir()) - {last}:
        file.unlink()
    assert summarised().peak_memory_bytes == 901  # it is all that is left of those samples


def test_a_file_cut_within_its_opening_falls_back_on_the_one_before():
    MadeUp(part_bytes=4000).samples(900, *[200] * 60).end()
    last = max(Path("out").iterdir())
    last.write_bytes(last.read_bytes()[: last.read_bytes().index(b"\n") + 50])
    assert (summarised().peak_memory_bytes, summarised().outcome.kind) == (900, "cut_off")


def test_rows_thin_out_but_keep_every_start_jump_and_end():
    main = reading(10, rss_bytes=100 * MIB)
    made_up = MadeUp(part_bytes=1 << 30).samples(*[1] * 601, processes=[main])
    for rss, cpu in [(50, 1), (51, 2), (90, 3), (90, 4), (90, 5)]:
        worker = reading(11, 10, rss_bytes=rss * MIB, cpu_seconds=cpu)
        made_up.samples(1, processes=[main, worker])
    made_up.samples(*[1] * 20, processes=[main]).end()
    rows = runvitals.load("out").to_pandas("processes")
    late = rows[rows["elapsed_seconds"] > 600].groupby("pid")["elapsed_seconds"].apply(list)
    assert dict(late) == {10: [610, 620], 11: [601, 603, 605]}


def late_rows(sizes):
    """The times of a process's rows out of turn, once thinning has begun."""
    made_up = MadeUp(part_bytes=1 << 30).samples(*[1] * 601, processes=[reading(10, rss_bytes=MIB)])
    for mib in sizes:
        made_up.samples(1, processes=[reading(10, rss_bytes=mib * MIB)])
    made_up.end()
    times = runvitals.load("out").to_pandas("processes")["elapsed_seconds"]
    return [t for t in times if t > 600 and t % 10]


def test_a_process_that_always_swings_gets_few_rows_but_a_new_high_is_kept():
    swings = [100, 200] * 252
    times = late_rows([*swings, 900, *swings])
    assert 30 <= len(times) <= 42
    assert 601 + len(swings) in times


def test_a_spike_that_comes_back_every_few_minutes_is_kept_each_time():
    assert len(late_rows([1, 1, 200, *[1] * 197] * 25)) == 2 * 25


def test_endless_short_lived_processes_do_not_grow_the_roll_up_and_the_large_one_stays():
    made_up = MadeUp()
    for number in range(50):
        pids = range(100 + number * 100, 200 + number * 100)
        children = [reading(p, 10, peak_rss_bytes=MIB if p == 150 else p) for p in pids]
        made_up.samples(1, processes=[reading(10), *children])
    result = build_report([made_up.end().writer.stream], 0)
    assert len(result.processes) <= 700
    assert len(result.processes) + result.processes_left_out == 5001
    assert {10, 150} <= {process.pid for process in result.processes}


def test_rates_are_derived_on_reading_and_a_reset_counter_leaves_a_gap():
    made_up = MadeUp()
    for seconds in (0, 4, 8, 8, 1):
        made_up.samples(1, metrics={"job.cpu.used_seconds": seconds})
    frame = runvitals.load("out").to_pandas()
    assert list(frame["job.cpu.used_cores"].fillna(-1)) == [-1, 4, 4, 0, -1]
    assert frame["time"][0].timestamp() == START
    made_up.end()


@pytest.mark.parametrize(
    ("interval", "silence", "kind"),
    [(1, 59, "running"), (1, 61, "cut_off"), (30, 299, "running"), (30, 301, "cut_off")],
)
def test_seen_from_another_machine_silence_decides(interval, silence, kind):
    elsewhere = format.RecorderId(os.getpid(), 1.0, "another machine")
    MadeUp(interval_seconds=interval, recorder=elsewhere).samples(100).writer.close()
    assert summarised(now=START + silence).outcome.kind == kind


def test_a_reused_pid_is_not_taken_for_the_recorder():
    from runvitals.sources.presence import identify

    before_us = identify(os.getpid())._replace(started_seconds=0.5)
    MadeUp(time=time.time(), recorder=format.RecorderId(*before_us)).samples(100).writer.close()
    assert report()["outcome"]["kind"] == "cut_off"


@pytest.mark.parametrize(
    ("counts", "signal", "kind"),
    [
        ([3, 3, 3, 3, 3, 4], 9, "oom_kill"),
        ([3, 3, 3, 3, 3, 3], 9, "signal"),
        ([3, 4, 4, 4, 4, 4], 9, "signal"),
        ([3, 3, 3, 3, 3, 4], 15, "signal"),
    ],
    ids=["counted", "old kills", "a worker, earlier", "not SIGKILL"],
)
def test_only_sigkill_with_a_counted_kill_is_an_oom_kill(counts, signal, kind):
    made_up = MadeUp()
    for count in counts:
        made_up.samples(100, metrics={"cgroup.memory.oom_kills": count})
    made_up.end("signalled", signal=signal)
    assert summarised().outcome.kind == kind


@pytest.mark.parametrize(
    ("own", "host", "kind"), [(1, 8, "oom_kill"), (1, 7, "signal"), (0, 8, "signal")]
)
def test_a_kill_before_the_first_sample(own, host, kind):
    counts = {"cgroup.memory.oom_kills": own, "host.paging.oom_kills": host}
    MadeUp(host_oom_kills=7).samples(100, metrics=counts).end("signalled", signal=9)
    assert summarised().outcome.kind == kind


def test_with_several_nodes_the_first_failure_and_the_tightest_node_stand():
    MadeUp(node="a").samples(*[500] * 9).end("signalled", signal=15)
    MadeUp(node="b", time=START + 1).samples(*[100] * 4).end(exit_code=3)
    MadeUp(node="c").samples(90, 90, metrics={"job.memory.limit_bytes": 100}).end()
    result = summarised()
    assert (result.node, result.outcome.exit_code) == ("b", 3)
    assert (result.peak_memory_bytes, result.memory_limit_bytes) == (90, 100)
    assert ", on b" in summary(result, "out").splitlines()[0]


def test_ranks_on_one_node_add_up_only_at_the_same_time():
    MadeUp(pid=10).samples(500, 100, 100, 100).end()
    MadeUp(pid=20).samples(100, 100, 400, 100).end()
    assert summarised().peak_memory_bytes == 600
