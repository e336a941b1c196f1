"""Events from `send()` to the records that the inbox hands over, through a real FIFO."""

import contextlib
import itertools
import os
import threading

import msgspec
import pytest

import runvitals
from runvitals.core.allocation import Allocation
from runvitals.injob import marks, sender
from runvitals.injob.channel import EVENT_BYTES, VARIABLE
from runvitals.injob.sender import send
from runvitals.recorder import inbox as receiving
from runvitals.recording import events
from runvitals.recording.events import Phase, Raised, Step
from runvitals.recording.format import Dropped

from support.job_parsers import open_inbox

ALLOCATION = Allocation("cuda", 0, "A GPU", "0", "aa", None, 80, 1, 2, 3, 4, 0, 1, 0)
# As version 0.1 writes and reads them.
PLAIN = [
    b"step 10 5.250000 0 -7",
    b"phase 10 5.250000 0 two words",
    b"raised 10 5.250000 0 7",
    b"phase 10 5.250000 0 ",
    b"waited 10 5.250000 0 1.500 20.125",
    b"rank 10 5.250000 0 3",
    b"peak 10 5.250000 2 4096",
    b'allocation 10 5.250000 0 ["cuda",0,"A GPU","0","aa",null,80,1,2,3,4,0,1,0]',
]


@pytest.fixture
def inbox(monkeypatch):
    with open_inbox() as (inbox, channel):
        monkeypatch.setenv(VARIABLE, channel.path)
        yield inbox


def write(*messages):
    with open(os.environ[VARIABLE], "wb") as fifo:
        fifo.write(b"".join(message + b"\0" for message in messages))


def names(inbox):
    return [event.name for event in inbox.take(Phase)]


def on_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()
    return thread.ident


def test_what_version_0_1_sends_is_stored_as_it_stored_it(inbox):
    write(*PLAIN)
    assert msgspec.json.Encoder().encode_lines(inbox.take_records()).splitlines() == [
        b'{"kind":"step","t":5.25,"pid":10,"step":-7}',
        b'{"kind":"phase","t":5.25,"pid":10,"name":"two words"}',
        b'{"kind":"raised","t":5.25,"pid":10,"phase":"7"}',
        b'{"kind":"phase","t":5.25,"pid":10,"name":""}',
        b'{"kind":"waited","t":5.25,"pid":10,"seconds":1.5,"of_seconds":20.125}',
        b'{"kind":"dropped","t":5.25,"marks":2}',
    ]
    assert (inbox.take_ranks(), inbox.take_cleared_peaks()) == ({10: 3}, [(10, 4096)])
    assert inbox.take_allocations() == [(10, ALLOCATION)]


def test_a_recorder_of_version_0_1_is_sent_what_it_can_read(monkeypatch):
    with open_inbox("runvitals-0123456789abcdef") as (_, channel):
        monkeypatch.setenv(VARIABLE, channel.path)
        send("step", step=-7, thread=1)
        send("phase", name="two words", thread=1, peak_rss_bytes=5)
        send("allocation", allocation=ALLOCATION)
        send("waited", seconds=1.5, of_seconds=20.125)
        received = os.read(channel.descriptor, 4096).split(b"\0")[:-1]
    expected = [PLAIN[0], PLAIN[1], PLAIN[-1], b"waited 10 5.25 0 1.5 20.125"]
    kind_and_value = [message.split(b" ", 4)[::4] for message in received + expected]
    assert kind_and_value[:4] == kind_and_value[4:]


def test_a_new_kind_needs_only_its_struct(inbox, monkeypatch):
    class Stack(events.Event, tag="stack"):
        frames: list[tuple[str, int]]

    monkeypatch.setitem(receiving._KINDS, "stack", Stack)
    frames = [(f'é "\0\n{line}.py', line) for line in range(1500)]
    send("stack", frames=frames)
    assert [stack.frames for stack in inbox.take(Stack)] == [frames]


@pytest.mark.parametrize("bad", ["x" * EVENT_BYTES, object()], ids=["too large", "no JSON"])
def test_what_cannot_be_sent_is_counted(inbox, bad):
    send("raised", phase=bad)
    send("step", step=1)
    step, dropped = inbox.take_records()
    assert (step.step, dropped.marks) == (1, 1)


def pieces(letter, pid=10):
    messages = sender._in_pieces("raised", b"%d 5.25 0" % pid, {"phase": letter * 9000})
    return [message[:-1] for message in messages]


def test_pieces_of_several_senders_may_interleave(inbox):
    senders = pieces("a", 1), pieces("b", 2), pieces("c", 3)[:-1]
    write(*itertools.chain(*itertools.zip_longest(*senders, fillvalue=b"")))
    assert inbox.take_records() == [Raised(5.25, 1, "a" * 9000), Raised(5.25, 2, "b" * 9000)]


def test_senders_that_die_midway_cost_bounded_memory(inbox):
    first, *rest = pieces("a")
    write(first)
    for _ in range(1000):
        write(pieces("b")[0])
        inbox.drain()
    assert len(inbox._incomplete) == receiving._INCOMPLETE_EVENTS
    write(*rest, *pieces("c"))
    assert inbox.take_records() == [Raised(5.25, 10, "c" * 9000), Dropped(5.25, 1)]


def test_a_full_pipe_loses_whole_events_and_counts_each_once(inbox, monkeypatch):
    monkeypatch.setattr(Raised, "first_kept", 100)
    for _ in range(40):
        send("raised", phase="x" * 60_000)
    whole = inbox.take_records()
    assert {event.phase for event in whole} == {"x" * 60_000}
    send("step", step=1)
    assert inbox.take_records()[-1].marks == 40 - len(whole) > 0


def test_thinning_keeps_the_first_the_latest_and_each_rise_with_the_change_before(inbox):
    for n in range(1000):
        send("phase", name=str(n), peak_rss_bytes=100 + (n >= 500) + (n >= 700))
        send("step", step=n)
    send("phase", name="data", thread=5)
    send("step", step=-1, thread=5)
    assert names(inbox) == [*map(str, [*range(201), 499, 500, 699, 700, 999]), "data"]
    assert [event.step for event in inbox.take(Step)] == [999, -1]


def test_thinning_keeps_the_highest_peaks_that_were_cleared(inbox):
    for n in range(1000):
        peak = 900 if n == 600 else 10 + n % 7
        send("peak", rss_bytes=peak if n else 5000)
        send("allocation", allocation=ALLOCATION._replace(peak_active_bytes=peak, retries=n))
    first, *later = (peak for _, peak in inbox.take_cleared_peaks())
    assert (first, max(later)) == (5000, 900)
    [(_, allocation)] = inbox.take_allocations()
    assert (allocation.peak_active_bytes, allocation.retries) == (900, 999)


def test_each_thread_has_phases_of_its_own(inbox):
    with runvitals.phase("train"):
        other = on_a_thread(runvitals.phase("data")(lambda: runvitals.mark(1)))
        runvitals.mark(2)
    changes = [(event.thread, event.name) for event in inbox.take(Phase)]
    assert changes == [(0, "train"), (other, "data"), (other, ""), (0, "")]
    assert [(event.thread, event.step) for event in inbox.take(Step)] == [(other, 1), (0, 2)]


def test_a_phase_that_another_thread_closes_ends_on_its_own(inbox):
    def batches():
        with runvitals.phase("data"):
            yield

    next(generator := batches())
    on_a_thread(generator.close)
    assert [(event.thread, event.name) for event in inbox.take_records()] == [(0, "data"), (0, "")]


def test_a_stage_follows_its_trainer_to_another_thread(inbox):
    marks.stage.switch("train")
    other = on_a_thread(lambda: marks.stage.switch("train"))
    marks.stage.switch(None)
    changes = [(event.thread, event.name) for event in inbox.take(Phase)]
    assert changes == [(0, "train"), (0, ""), (other, "train"), (other, "")]


NO_FAILURES = [StopIteration(), StopAsyncIteration(), GeneratorExit(), SystemExit(), SystemExit(0)]
FAILURES = [KeyError(), KeyboardInterrupt(), SystemExit(3), SystemExit("")]


@pytest.mark.parametrize("error", NO_FAILURES + FAILURES, ids=repr)
def test_only_a_failure_is_reported_and_for_the_innermost_phase(inbox, error):
    with pytest.raises(type(error)), runvitals.phase("train"), runvitals.phase("data"):
        raise error
    assert [event.phase for event in inbox.take(Raised)] == ["data"] * (error in FAILURES)


def test_a_later_error_is_not_taken_for_one_that_was_handled(inbox, monkeypatch):
    monkeypatch.setattr(marks, "id", lambda _: 1, raising=False)  # as when an address is reused
    with pytest.raises(KeyError), runvitals.phase("train"):
        with contextlib.suppress(KeyError), runvitals.phase("data"):
            raise KeyError
        raise KeyError
    assert [event.phase for event in inbox.take(Raised)] == ["train"]


@pytest.mark.parametrize("error", NO_FAILURES + FAILURES, ids=repr)
def test_only_a_failure_is_reported_for_a_stage(inbox, error):
    marks.stage.switch("train")
    marks.stage.fail(error)
    assert [event.phase for event in inbox.take(Raised)] == ["train"] * (error in FAILURES)
    assert names(inbox) == ["train", ""]


def test_the_end_of_a_timed_loader_is_no_failure(inbox):
    batches = iter(runvitals.monitor().loader([]))
    with contextlib.suppress(StopIteration), runvitals.phase("data"):
        next(batches)
    assert inbox.take(Raised) == []


def test_a_function_that_a_phase_decorates_may_call_itself_on_another_thread(inbox):
    @runvitals.phase("work")
    def work(again):
        return again and on_a_thread(lambda: work(False))

    other = work(True)
    seen = [(event.name, event.thread) for event in inbox.take(Phase)]
    assert seen == [("work", 0), ("work", other), ("", other), ("", 0)]
