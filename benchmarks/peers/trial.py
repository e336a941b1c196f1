"""One job under one monitor, seen from outside."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import isolation
import psutil
from jobs import PREFIX
from monitors import Monitor

HOST = Path(__file__).with_name("host.py")
_PATIENCE_SECONDS = 60


@dataclass(eq=False)
class Entrant:
    """A monitor at one interval, or with None at its default."""

    monitor: Monitor
    interval: float | None
    home: Path  # kept between trials, as a user's is: MLflow makes its database once
    start_seconds: list[float] = field(default_factory=list)

    @property
    def seconds(self):
        return self.interval or self.monitor.default_seconds

    def __str__(self):
        if not self.monitor.package:
            return self.monitor.title
        pace = f"{self.seconds} s" if self.seconds else "no pause"
        return f"{self.monitor.title}, {pace}{'' if self.interval else ' (default)'}"


class Trial:
    """The job runs inside the `with` block. After it, the monitor's output is in `folder`."""

    def __init__(self, entrant, job, *arguments):
        self.folder = Path(tempfile.mkdtemp(dir=entrant.home))
        self._entrant = entrant
        self._order = json.dumps([job, arguments, entrant.monitor.name, entrant.interval])

    def __enter__(self):
        isolation.require_only_loopback()
        entrant, launched = self._entrant, time.monotonic()
        with open(self.folder / "stderr", "w") as errors:
            self._top = psutil.Popen(
                entrant.monitor.command([sys.executable, str(HOST), self._order], entrant.interval),
                cwd=self.folder,
                env=isolation.environment(entrant.home),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        try:
            entrant.start_seconds.append(self.hear() - launched)
            self.job = [psutil.Process(pid) for pid in self.hear()]
        except BaseException:
            _kill(self.processes())
            raise
        return self

    def __exit__(self, failure, *_):
        processes = self.processes()
        try:
            if not failure:
                self._top.communicate(timeout=_PATIENCE_SECONDS)
                if self._top.returncode:
                    raise self._failure()
        finally:
            _kill(processes)

    def nudge(self):
        print(file=self._top.stdin, flush=True)

    def hear(self):
        for line in self._top.stdout:
            if line.startswith(PREFIX):
                return json.loads(line.removeprefix(PREFIX))
        raise self._failure()

    def processes(self):
        return [self._top, *self._top.children(recursive=True)]

    def monitors_processes(self):
        """The job's main process only waits, so whatever runs in it is the monitor's."""
        jobs_own = self.job if self._entrant.monitor.wraps else self.job[1:]
        return [process for process in self.processes() if process not in jobs_own]

    def _failure(self):
        return RuntimeError(f"{self._entrant} failed:\n{(self.folder / 'stderr').read_text()}")


def cpu_seconds(processes):
    """Of all their threads, past and present, and of the children that they have reaped."""
    # This is clock_getcpuclockid(), which counts nanoseconds where /proc counts ticks of 10 ms.
    own = sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)
    return own + sum(sum(process.cpu_times()[2:4]) for process in processes)


def pss_bytes(processes):
    return sum(process.memory_full_info().pss for process in processes)


def _kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
