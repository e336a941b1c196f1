"""What `runvitals top` costs at its defaults in a terminal, beside nvitop and glances.

All run at once, each in a pseudo-terminal and without a network, beside a job of 16 workers that
share 2 GiB. The argument is the folder that holds the `nvitop` and `glances` programs (default:
wherever PATH has them). Without an NVIDIA driver, all are given the tests' stand-in for it.
"""

import contextlib
import ctypes.util
import fcntl
import os
import pty
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import MIB, RUNVITALS
from support.hardware import Nvml, compile_library

ROWS, COLUMNS = 40, 120
START_SECONDS, SECONDS = 15, 60
JOB = """
import os, random, time
data = bytearray(b"x") * (2 << 30)
if all(os.fork() for _ in range(16)):
    print(flush=True)
while True:  # so that the figures on the screen keep changing
    data[random.randrange(len(data))] = sum(range(random.randrange(100_000))) % 256
    time.sleep(0.2)
"""
OFFLINE = ["unshare", "--map-root-user", "--net"] if os.geteuid() else ["unshare", "--net"]
GLANCES = ["--disable-check-update", "--disable-plugin", "cloud,ip"]


class Monitor:
    def __init__(self, *command):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        self.written = 0
        self.process = psutil.Popen(
            [*OFFLINE, "setsid", "--ctty", *map(str, command)],
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
            env=os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"},
        )
        os.close(theirs)
        threading.Thread(target=self._drain, daemon=True).start()

    def stop(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()

    def _drain(self):
        with contextlib.suppress(OSError):
            while chunk := os.read(self._ours, 1 << 16):
                self.written += len(chunk)

    def counters(self):
        return sum(self.process.cpu_times()[:4]), self.written, time.monotonic()

    def figures(self, before):
        if self.process.poll() is not None:
            return f"ended with {self.process.returncode} | | "
        cpu, written, seconds = (b - a for a, b in zip(before, self.counters(), strict=True))
        rss = self.process.memory_info().rss
        return f"{cpu / seconds:.1%} | {rss / MIB:.0f} MiB | {written / seconds:.0f} B/s"


def commands(pid, folder):
    found = {
        "runvitals top": [RUNVITALS, "top"],
        "runvitals top --pid": [RUNVITALS, "top", "--pid", pid],
        "runvitals top FOLDER": [RUNVITALS, "top", "out"],
    }
    for peer, flags in {"nvitop": [], "glances": GLANCES}.items():
        if program := shutil.which(peer, path=folder):
            found[peer] = [program, *flags]
        else:
            print(f"{peer} is not installed, and is left out", file=sys.stderr)
    return found


def use_the_stand_in():
    library = compile_library("nvml.c", Path("lib/libnvidia-ml.so.1").absolute())
    os.environ.update(NVML_STAND_IN=str(Nvml().folder), LD_LIBRARY_PATH=str(library.parent))
    print("The two GPUs are stand-ins.\n")


def measure(folder, stack):
    run = [RUNVITALS, "run", "-o", "out", "--quiet", "--", sys.executable, "-c", JOB]
    job = stack.enter_context(psutil.Popen(run, stdout=subprocess.PIPE, start_new_session=True))
    stack.callback(os.killpg, job.pid, signal.SIGTERM)
    job.stdout.readline()
    trainer = max(job.children(), key=lambda child: len(child.children()))
    monitors = {}
    for name, command in commands(trainer.pid, folder).items():
        monitors[name] = monitor = Monitor(*command)
        stack.callback(monitor.stop)
    time.sleep(START_SECONDS)
    before = {name: monitor.counters() for name, monitor in monitors.items()}
    time.sleep(SECONDS)
    print("| Monitor | Share of a core | RSS | To the terminal |\n|---|---|---|---|")
    for name, monitor in monitors.items():
        print(f"| `{name}` | {monitor.figures(before[name])} |")


if __name__ == "__main__":
    peers = os.path.abspath(sys.argv[1]) if sys.argv[1:] else None
    with contextlib.ExitStack() as stack:
        os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["XDG_CACHE_HOME"] = os.environ["XDG_CONFIG_HOME"] = os.getcwd()
        if not ctypes.util.find_library("nvidia-ml"):
            use_the_stand_in()
        measure(peers, stack)
