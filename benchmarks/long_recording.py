"""The size of a long recording of 64 processes, the cost of its summary, and the size of its page.

The figures are made up, with seeded noise on top of a real sample, and go through the real
transcriber and writer. The argument is the number of days (default 1).
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from runvitals.core.catalogue import METRICS
from runvitals.recorder.transcribe import Transcriber
from runvitals.recording.events import Step
from runvitals.recording.format import End, Header
from runvitals.recording.writer import Writer
from runvitals.sampling.sampler import Profile, open_sampler
from runvitals.sources.processes import Job

PAGE, GIB = 4096, 2**30
FIXED = ("total", "limit", "oom", "swap", "processes", "estimated")
noise = random.Random(0)


def next_metrics(last):
    """All but limits, totals and swap move, every second."""
    metrics = {}
    for name, value in last.items():
        if any(word in name for word in FIXED):
            metrics[name] = value
        elif METRICS[name].kind == "counter":
            step = noise.randrange(10**7) if name.endswith("bytes") else noise.randrange(3000) / 100
            metrics[name] = round(value + step, 2)
        elif name.endswith("bytes"):
            metrics[name] = 50 * GIB + noise.randrange(25_000) * PAGE
        else:
            metrics[name] = noise.randrange(1000) / 100
    anonymous = metrics["job.memory.anonymous_bytes"]
    held, used, peak = (anonymous + n * GIB + noise.randrange(25_000) * PAGE for n in (1, 2, 3))
    parts = {"unreclaimable": held, "used": used, "peak": peak}
    return metrics | {f"job.memory.{name}_bytes": value for name, value in parts.items()}


def next_process(last, t):
    """Its memory swings by up to a tenth, as a loader's batches come and go."""
    anonymous, shmem = 2 * GIB + noise.randrange(75_000) * PAGE, noise.randrange(5000) * PAGE
    return msgspec.structs.replace(
        last,
        anonymous_bytes=anonymous,
        shmem_bytes=shmem,
        shared_bytes=GIB + shmem,
        rss_bytes=GIB + shmem + anonymous,
        vms_bytes=8 * GIB + shmem,
        pss_bytes=last.pss_bytes if t % 1800 else anonymous // 2,
        cpu_seconds=round(last.cpu_seconds + noise.random(), 2),
        minor_faults=last.minor_faults + noise.randrange(5000),
        read_bytes=last.read_bytes + noise.randrange(1000) * PAGE,
        written_bytes=last.written_bytes + noise.randrange(1000) * PAGE,
        major_faults=last.major_faults + noise.randrange(100),
        open_files=noise.randrange(60, 70),
    )


def write(folder, seconds):
    sample = open_sampler(Profile(Job(os.getpid()))).sample()
    metrics = sample.metrics | {"host.cpu.total_cores": 64, "job.memory.limit_bytes": 128 * GIB}
    [main] = sample.processes
    worker = {"role": "worker", "parent_pid": main.pid, "forked": True}
    processes = [main, *(msgspec.structs.replace(main, pid=n, **worker) for n in range(100, 163))]
    header = Header(1, "long", 0, "node", "run", ["train.py"], main.pid, time.time(), 1.0)
    writer, transcriber = Writer(folder, header), Transcriber(0)
    for t in range(seconds):
        metrics, processes = next_metrics(metrics), [next_process(p, t) for p in processes]
        now = msgspec.structs.replace(
            sample, monotonic=t + noise.random() / 100, metrics=metrics, processes=processes
        )
        step = Step(round(now.monotonic, 3), main.pid, t)
        writer.write([step, *transcriber.sample(now, header.time + now.monotonic)])
    writer.write([End(seconds, "exited", exit_code=0)])
    writer.close()


def report(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "runvitals", "report", *arguments]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def main():
    days = float(sys.argv[1]) if sys.argv[1:] else 1
    with tempfile.TemporaryDirectory() as folder:
        write(folder, int(days * 86400))
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        print(f"{days:g} days of 64 processes: {size / 1e6:.0f} MB")
        print("summary:", report(folder))
        cost = report(folder, "--html", page := Path(folder, "report.html"))
        print(f"page: {cost}, {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
