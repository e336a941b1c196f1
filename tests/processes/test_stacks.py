"""The stacks of real processes: on demand, at a stop, and what /proc adds to them."""

import json
import os
import signal
import sys
import time

import pytest

import runvitals
from runvitals.core.stacks import Wait
from runvitals.recorder.live_stacks import stacks_under
from runvitals.sampling.activity import Activities
from runvitals.sources.linux.blocked import Waits
from runvitals.sources.linux.files import Files

from support import cli, cli_json

RUN = [sys.executable, "-m", "runvitals", "run", "--quiet", "-o", "out"]
PRELUDE = """
import ctypes, fcntl, hashlib, os, socket, subprocess, sys, threading, time
def spin():
    libc, lock = ctypes.CDLL(None), ctypes.c_int()
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    libc.pthread_spin_lock(ctypes.byref(lock)); libc.pthread_spin_lock(ctypes.byref(lock))
def stuck():
    print(os.getpid(), flush=True)
    {}
stuck()
"""


def launch(start, code, *wrapper):
    with open("job.py", "w") as file:
        file.write(PRELUDE.format(code))
    job = start(*wrapper, sys.executable, "job.py")
    return job, int(job.stdout.readline())


def until(read, is_right):
    deadline = time.monotonic() + 30
    while not is_right(value := read()):
        assert time.monotonic() < deadline, value
    return value


def first_group(kind, *arguments):
    def kind_of(group):
        return group["threads"][0].get("wait", {}).get("kind")

    return until(lambda: cli_json("stacks", *arguments)["stacks"][0], lambda g: kind_of(g) == kind)


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        ("os.mkfifo('shard'); open('shard')", "open", "job.py:9 in stuck, opening shard"),
        (
            "f = open('a.lock', 'w'); fcntl.flock(f, 2); fcntl.flock(open('a.lock'), 2)",
            "file_lock",
            "/a.lock, which pid {pid} holds",
        ),
        (
            "open('b.lock', 'w')\n    while os.path.exists('b.lock'):\n        time.sleep(0.5)",
            "file_lock",
            "waiting for the lock on b.lock",
        ),
        ("a, b = socket.socketpair(); a.recv(1)", "socket", "waiting on a socket"),
        ("socket.create_server(('127.0.0.1', 0)).accept()", "accept", "waiting for a connection"),
        ("input()", "input", "waiting for input"),
        ("time.sleep(9999)", "sleep", "in a long sleep"),
        ("os.kill(os.getpid(), 19)", "stopped", "stopped by a signal"),
        ("ctypes.PyDLL(None).sleep(9999)", "sleep", "in native code that holds the GIL"),
    ],
)
def test_what_an_unrecorded_process_is_blocked_on(start, code, kind, words):
    _, pid = launch(start, code)
    first_group(kind, "--pid", pid)
    assert words.format(pid=pid) in cli("stacks", "--pid", pid).stdout


def test_a_parent_that_leaves_a_full_pipe_unread_comes_before_its_child(start):
    _, pid = launch(start, "subprocess.Popen(['seq', '999999'], stdout=subprocess.PIPE).wait()")
    full = f"writing to a full pipe, which pid {pid} does not read"
    until(lambda: cli("stacks", "--pid", pid).stdout, lambda text: full in text)
    first = first_group("child", "--pid", pid)
    assert (first["pids"], first["odd"]) == ([pid], True)


def test_a_lock_is_named_where_the_system_call_is_hidden_as_under_yama(start):
    class WithoutCalls(Files):
        def optional(self, path):
            return b"" if path.endswith("/syscall") else super().optional(path)

    _, pid = launch(start, "f = open('a', 'w'); fcntl.flock(f, 2); fcntl.flock(open('a'), 2)")
    expected = Wait("file_lock", os.path.abspath("a"), (pid,))
    until(lambda: Waits(WithoutCalls(), {pid: 1}).read(pid, pid), lambda wait: wait == expected)


def test_a_fork_of_a_process_with_threads_is_known(start):
    forks = "os.fork() or print(flush=True) or time.sleep(99)"
    thread = "threading.Thread(target=time.sleep, args=[99]).start()"
    job, pid = launch(start, f"{forks}; {thread}; {forks}; time.sleep(99)", *RUN, "--")
    job.stdout.readline(), job.stdout.readline()
    assert [each.forked_with_threads for each in stacks_under(pid)] == [False, False, True]


def test_a_recorded_job_is_reached_through_its_probe_and_shown_safely(start):
    # Only the probe knows of an exception that is being handled.
    code = "try: raise ValueError('token=abcdef123456 \\x1b[2J')\n    except ValueError: input()"
    job, pid = launch(start, code, *RUN, "--")
    first_group("input", "--pid", job.pid)
    until(lambda: cli("stacks", "out", "--json").returncode, lambda code: code == 0)
    for target in (["out"], ["--pid", pid], ["--pid", job.pid]):
        text = cli("stacks", *target).stdout
        assert "while handling ValueError: token=*** \\x1b[2J" in text
        assert "not live" not in text


@pytest.mark.parametrize("probe", [True, False])
def test_stacks_are_taken_as_the_job_is_told_to_stop(start, probe):
    code = "import signal; signal.signal(15, lambda *_: None); input(); sys.exit(1)"
    job, _ = launch(start, code, *RUN, "--interval", "0.05", *["--no-probe"] * (not probe), "--")
    first_group("input", "--pid", job.pid)

    def rollup():
        return runvitals.load("out").attempts[0][0].rollup

    until(lambda: os.path.exists("out") and os.listdir("out") and rollup().samples > 2, bool)
    job.send_signal(signal.SIGTERM)
    samples = rollup().samples
    until(rollup, lambda now: now.history.stacks if probe else now.samples > samples + 10)
    job.communicate("\n")
    shown = cli("stacks", "out")
    if probe:
        assert "ago, as it was told to stop" in shown.stdout and "in stuck" in shown.stdout
        assert json.loads(cli("stacks", "out", "--json").stdout)["sources"][0]["reason"] == "stop"
    else:
        assert shown.returncode == 1 and "no stacks of it were saved" in shown.stderr


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("spin()", "spinning"),
        ("threading.Thread(target=spin).start()", "spinning"),
        ("hashlib.pbkdf2_hmac('sha256', b'', b'', 2**30)", "computing"),
        ("while True: time.sleep(0.02)", "polling"),
        ("input()", "blocked"),
    ],
)
def test_what_a_thread_is_doing(start, code, expected):
    _, pid = launch(start, code)
    activities, kinds = Activities(), []

    def last_five():
        time.sleep(0.1)
        thread = activities.threads_of(pid)[-1]
        activity = activities.update(pid, thread, time.monotonic(), 0)
        kinds.append(activity and activity.kind)  # None until a new thread's first switch
        return kinds[-5:]

    until(last_five, lambda last: last == [expected] * 5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--pid", "999999999"], "no running process has PID 999999999"),
        (["123"], "a process takes --pid"),
        (["out", "--pid", "1"], "not both"),
        (["nowhere"], "cannot read nowhere"),
    ],
)
def test_bad_arguments(arguments, words):
    ended = cli("stacks", *arguments)
    assert ended.returncode == 2 and words in ended.stderr
