"""A fatal signal leaves the Python stacks in the recording, and the job dies as it would have."""

import sys

import pytest

from runvitals.core.stacks import own_frame
from runvitals.recording.load import load

from support import RUNVITALS, wait_for
from support.failing import history, history_unnoticed, run_job

CRASH = """
import ctypes, faulthandler, os, resource, signal, sys, threading, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def décode():
    ctypes.string_at(0)
"""
PLACE = ("décode", 4, "ctypes.string_at(0)")


def place_of(crash):
    frame = own_frame(crash.threads[0].frames)
    return frame.function, frame.line, frame.source


@pytest.mark.parametrize(
    "ending",
    [
        "décode()",
        "threading.Thread(target=décode).start(); time.sleep(100)",
        "print(os.wait()[1]) if os.fork() else décode()",
    ],
)
def test_a_segfault_has_its_line(ending):
    [crash] = history_unnoticed(CRASH + ending).crashes
    assert (crash.cause, crash.is_in_python_thread, place_of(crash)) == ("SIGSEGV", True, PLACE)


def test_an_abort_on_a_native_thread_has_the_stacks_of_the_others():
    script = f"""{CRASH}
libc = ctypes.CDLL(None)
libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.abort, None); time.sleep(100)
"""
    [crash] = history_unnoticed(script).crashes
    assert (crash.cause, crash.is_in_python_thread) == ("SIGABRT", False)
    assert place_of(crash)[2].startswith("libc.pthread_create")
    assert len(crash.threads) == 1  # the probe's own is left out


def test_a_stack_overflow_has_its_line():
    script = CRASH + "resource.setrlimit(resource.RLIMIT_STACK, (1 << 20,) * 2)\n"
    [crash] = history_unnoticed(script + "faulthandler._stack_overflow()").crashes
    assert (crash.cause, place_of(crash)[2]) == ("SIGSEGV", "faulthandler._stack_overflow()")


def test_the_time_is_that_of_the_crash_and_not_of_the_next_sample():
    script = f"""{CRASH}
while not os.path.exists("inner"): time.sleep(0.01)
print(time.monotonic()); os.wait() if os.fork() else décode(); print(time.monotonic())
time.sleep(0.2)
"""
    launcher = [RUNVITALS, "run", "-o", "inner", "--interval", "60", "--", sys.executable]
    before, after = map(float, run_job(script, recorded=False, launcher=launcher).stdout.split())
    [[stream]] = load("inner").attempts
    [crash] = stream.rollup.history.crashes
    assert before - 0.05 < stream.header.monotonic + crash.t < after + 0.05


@pytest.mark.parametrize(
    ("flags", "script"),
    [
        (["-X", "faulthandler"], "décode()"),
        ([], "faulthandler.is_enabled() or faulthandler.enable(); décode()"),
        ([], "faulthandler.enable(); os.wait() if os.fork() else décode()"),
    ],
)
def test_a_job_that_wants_the_dump_itself_gets_it(flags, script):
    result = run_job(CRASH + script, launcher=[sys.executable, *flags])
    assert b"Fatal Python error: Segmentation fault" in result.stderr
    assert history().crashes == []


def test_a_signal_that_the_job_handles_is_no_crash():
    script = f"""{CRASH}
import runvitals
signal.signal(signal.SIGABRT, lambda *_: print("handled"))
with runvitals.record("out"): signal.raise_signal(signal.SIGABRT)
"""
    assert run_job(script, recorded=False).stdout == b"handled\n"
    assert history().crashes == []


def test_an_inner_recording_has_only_its_own_crash_and_the_outer_has_all():
    script = f"""{CRASH}
import runvitals
if not os.fork(): os.abort()
os.wait()
with runvitals.record("inner"): décode()
"""
    run_job(script)
    wait_for(lambda: load("inner").attempts[0][0].rollup.end)
    assert [crash.cause for crash in history().crashes] == ["SIGABRT", "SIGSEGV"]
    assert [place_of(crash) for crash in history("inner").crashes] == [PLACE]


def test_record_alone_sees_a_crash():
    run_job(CRASH + "import runvitals\nwith runvitals.record('out'): décode()", recorded=False)
    wait_for(lambda: load("out").attempts[0][0].rollup.end)
    assert [place_of(crash) for crash in history().crashes] == [PLACE]
