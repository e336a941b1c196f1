"""What is kept of errors, crashes and stacks: dumps as records, and a roll-up of bounded size."""

import msgspec
import pytest

from runvitals.core.fault_dumps import parse_fault_dump
from runvitals.core.stacks import ExceptionInfo, ProcessStacks, StackFrame, ThreadStack, own_frame
from runvitals.injob.channel import VARIABLE
from runvitals.injob.sender import send
from runvitals.recording.diagnostics import Crash, LastWords, Stacks
from runvitals.recording.events import Error
from runvitals.recording.load import load
from runvitals.recording.writer import Writer

from support.cases import Recording, process
from support.job_parsers import FAULT_DUMP, open_inbox

LIBRARY = [StackFrame(f"/env/site-packages/torch/nn/module{n}.py", n, "call") for n in range(50)]


def frames(line):
    return [StackFrame("/job/train.py", line, "step", "loss = f(x)"), *LIBRARY]


def error(t, pid, kind, line=1, message="x" * 4000):
    return Error(t, pid, "unhandled", [ExceptionInfo(kind, message, frames(line))])


def with_ranks(count):
    ranks = (process(100 + n, role="rank", rank=n) for n in range(count))
    return Recording().sample(process(), *ranks)


def size(value):
    return len(msgspec.json.encode(value))


def test_a_dump_gives_the_crashed_thread_first_and_frames_outermost_first():
    cause, (crashed, main), is_in_python_thread = parse_fault_dump("noise " + FAULT_DUMP)
    assert (cause, is_in_python_thread, crashed.name) == ("SIGSEGV", True, "loader")
    assert crashed.frames == [StackFrame("/job/é.py", 9, "load"), StackFrame("<unknown>", 0, "f")]
    assert [frame.function for frame in main.frames] == ["<module>", "wait"]


def test_a_dump_may_be_cut_anywhere():
    assert parse_fault_dump("Segmentation fault (core dumped)") is None
    start = FAULT_DUMP.index("\n")
    causes = {parse_fault_dump(FAULT_DUMP[:end]).cause for end in range(start, len(FAULT_DUMP))}
    assert causes == {"SIGSEGV"}


def test_a_helper_that_fails_for_a_week_displaces_nothing_of_the_final_failure():
    job, end = with_ranks(64), 7 * 86400
    job.add(*(error(t, 1000 + t, "OSError") for t in range(2, end, 2000)))
    job.add(*(error(t, 1000 + t, "OSError") for t in range(end - 100, end)))
    first = error(end + 0.1, 999, "KeyError", line=7)
    job.add(first, *(error(end + 0.2 + n / 1000, 100 + n, "RuntimeError") for n in range(64)))
    job.add(*(error(t, 1000 + t, "OSError") for t in range(end + 1, end + 200)))
    kept = job.stream.rollup.history.errors
    assert first in kept
    assert {each.pid for each in kept} >= set(range(100, 164))
    assert all(own_frame(each.chain[0].frames).source for each in kept)
    assert size(kept) < 500_000


def test_the_start_of_the_last_failure_outlasts_equal_ones_before_and_after():
    job = with_ranks(1)
    for start in range(1000, 21_000, 1000):
        job.add(*(error(start + n / 100, 500 + n, "KeyError", message="") for n in range(20)))
    job.add(*(error(20_001 + n / 100, 600 + n, "KeyError", message="") for n in range(100)))
    assert 20_000 in [each.t for each in job.stream.rollup.history.errors]


def test_errors_and_crashes_that_all_differ_are_bounded_too():
    job, long = with_ranks(1), [StackFrame("/" + "f" * 500, 1, "g" * 500)] * 30
    for n in range(100):
        job.add(Error(n, 100, "exit", [ExceptionInfo(f"E{n}", "x" * 8000, long)] * 2))
        job.add(Crash(n, 200 + n, "SIGSEGV", [ThreadStack("Thread", frames(n))] * 8))
    history = job.stream.rollup.history
    assert size(history) < 1_500_000
    assert (history.errors[-1].t, history.crashes[-1].t) == (99, 99)


def stacks(t, handling=()):
    threads = [ThreadStack("MainThread", frames(3)), *[ThreadStack("Thread", LIBRARY)] * 3]
    processes = [ProcessStacks(pid, threads) for pid in range(100, 299)]
    last = ProcessStacks(299, [ThreadStack("MainThread", frames(5), handling=list(handling))])
    return Stacks(t, "error", [*processes, last])


def test_stacks_are_bounded_and_keep_the_first_sight_of_an_error_in_flight():
    job, in_flight = with_ranks(1), error(0, 0, "KeyError", message="'fox'").chain
    job.add(stacks(10), stacks(20), stacks(30), *(stacks(31 + n, in_flight) for n in range(3)))
    job.add(*(stacks(35 + n) for n in range(4)))
    kept = job.stream.rollup.history.stacks
    [seen] = [each for each in kept if each.t == 31]
    assert seen.processes[-1].threads[0].handling[0].message == "'fox'"
    assert len(seen.processes) > 100
    assert size(kept) < 400_000


def test_a_storm_of_failing_processes_is_thinned_before_the_next_sample(monkeypatch):
    with open_inbox() as (inbox, channel):
        monkeypatch.setenv(VARIABLE, channel.path)
        for pid in range(1, 1001):
            monkeypatch.setattr("os.getpid", lambda pid=pid: pid)
            send("error", how="exit", chain=[{"type": "E", "message": ""}])
            inbox.drain()
        assert [each.pid for each in inbox.take(Error)] == [*range(1, 51), *range(873, 1001)]


TEXT, SAFE = "password=hunter2 \udcff", "password=*** \\udcff"


def with_text(text):
    frames = [StackFrame("/job/a.py", 1, "f", text)]
    chain = [ExceptionInfo("E", text, frames)]
    thread = ThreadStack(text, frames, handling=chain)
    return {
        "errors": [Error(1, 10, "thread", chain, text)],
        "crashes": [Crash(1, 10, "SIGSEGV", [thread])],
        "stacks": [Stacks(1, "stall", [ProcessStacks(10, [thread])])],
        "last_words": LastWords(1, [text]),
    }


@pytest.mark.parametrize("kind", with_text(""))
def test_all_text_is_masked_as_it_is_written(kind):
    writer, records = Writer("out", Recording().stream.header), with_text(TEXT)[kind]
    writer.write(records if isinstance(records, list) else [records])
    writer.close()
    for stream in (writer.stream, load("out").attempts[0][0]):
        assert getattr(stream.rollup.history, kind) == with_text(SAFE)[kind]
