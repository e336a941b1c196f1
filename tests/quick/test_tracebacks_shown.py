"""The page and `top` show a finding's traceback or stacks, and users' text in them stays text."""

import signal

from runvitals.core.stacks import ThreadStack
from runvitals.recording.diagnostics import Crash, Stacks
from runvitals.recording.events import Error
from runvitals.views.top.controls import Controls
from runvitals.views.top.layout import screen_lines
from runvitals.views.top.lines import plain
from runvitals.views.top.recorded import RecordingSource
from runvitals.views.tracebacks import tracebacks

from support.cases import Recording, process
from support.errors import KEY_ERROR, Job, raised, stack
from support.pages import Page
from support.stacks import launcher, rank, thread
from support.streams import MadeUp

HOSTILE = "<script>alert(1)</script>\x1b[2J\nsecond line"


def shown(report):
    return {each.title: each.lines for each in tracebacks(report.findings[0])}


def test_a_chain_has_a_traceback_for_each_exception():
    outer = raised("RuntimeError", "no label", "<module>:3 pandas/get:4")
    cause = raised("KeyError", "'fox'", "label_of:17", "cause")
    found = shown(Job([process()]).raises(10, outer, cause).end(1).report())
    assert list(found) == ["RuntimeError", "Caused by KeyError"]
    assert [is_own for _, is_own in found["RuntimeError"]] == [True, True, False, False]
    assert [text for text, _ in found["Caused by KeyError"]] == [
        "/job/train.py:17 in label_of",
        "    line_17()",
        "KeyError: 'fox'",
    ]


def test_a_crash_shows_threads_that_stand_alike_once():
    pool = [ThreadStack(f"pool-{n}", stack("work:5")) for n in range(3)]
    job = Job([process()])
    job.add(Crash(job.t, 10, "SIGSEGV", [ThreadStack("MainThread", stack("decode:9")), *pool]))
    found = shown(job.end(signal=signal.SIGSEGV).report())
    assert list(found) == ["MainThread", "pool-0 and 2 threads alike"]


def test_a_stall_shows_the_odd_rank_first():
    stacks = [launcher(), rank(0), rank(1, thread("open_shard", wait="read")), rank(2)]
    team = [process(each.pid, role=each.role, rank=each.rank) for each in stacks]
    job = Recording().sample(*team, count=25)
    job.add(Stacks(job.t, "stall", stacks)).sample(*team, count=30)
    found = shown(job.end(signal=signal.SIGTERM).report())
    assert list(found)[:2] == ["Rank 1: MainThread", "Ranks 0, 2: MainThread"]


def record_an_error():
    job = MadeUp()
    job.samples(100, 100)
    outer = raised("ValueError", HOSTILE, "<module>:3")
    job.writer.write([Error(job.t, 10, "unhandled", [outer, KEY_ERROR])])
    job.end(exit_code=1)


def test_the_page_has_the_traceback_as_text():
    record_an_error()
    markup = Page().markup
    assert '<span class="own">/job/train.py:21 in train</span>' in markup
    assert "<span>ValueError: &lt;script&gt;alert(1)&lt;/script&gt;\\x1b[2J</span>" in markup
    assert "<span>second line</span>" in markup


def test_top_has_the_traceback_among_the_findings_in_full():
    record_an_error()
    data, controls = RecordingSource("out", 1).read(), Controls()

    def screen():
        return "\n".join(map(plain, screen_lines(controls, data, 120, 50)))

    assert "train.py:21 in train" not in screen()
    controls.press("f")
    assert "/job/train.py:21 in train" in screen()
    assert "</script>\\x1b[2J" in screen()
