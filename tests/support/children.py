"""Things for a job to do. Each returns only once it is done, so that no test sleeps and hopes."""

import contextlib
import mmap
import os
import signal
import subprocess
import sys
import time

MIB = 2**20


def hold(mib):
    return bytearray(b"x") * (mib * MIB)


def touch(block):
    """Write to every page, which copies those inherited by fork."""
    for offset in range(0, len(block), mmap.PAGESIZE):
        block[offset] = 1


def spike(mib, seconds=0.03):
    with mmap.mmap(-1, mib * MIB, flags=mmap.MAP_PRIVATE) as block:
        touch(block)
        time.sleep(seconds)


def burn(cpu_seconds):
    until = time.process_time() + cpu_seconds
    while time.process_time() < until:
        pass


def fork(action=lambda: None):
    """A child that does `action`, keeps its result, and waits to be killed."""
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            _kept = action()
            _let_go_of_streams()
            os.write(writing, b".")
            while True:
                signal.pause()
        finally:
            os._exit(1)
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert pipe.read(1) == b"."
    return pid


def fork_and_wait(action):
    if (pid := os.fork()) == 0:
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


def spawn(mib=0, arguments=(), **variables):
    """A new interpreter that holds some memory and waits to be killed."""
    script = f"import signal; held = b'x' * ({mib} << 20); print(flush=True); signal.pause()"
    child = subprocess.Popen(
        [sys.executable, "-c", script, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | variables,
    )
    with child.stdout:
        child.stdout.readline()
    _spawned.append(child)  # or `subprocess` would reap it behind our back
    return child.pid


def end(pid, reap=True):
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | (0 if reap else os.WNOWAIT))


def use_up_descriptors():
    held = []
    with contextlib.suppress(OSError):
        while True:
            held.append(os.open(os.devnull, os.O_RDONLY))
    return held


def rename(name):
    with open("/proc/self/comm", "wb") as comm:
        comm.write(name)


def _let_go_of_streams():
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)


_spawned = []
