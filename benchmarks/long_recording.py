"""The size of a long recording of 64 processes, and the time to summarise it.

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

from runvitals.model.catalogue import METRICS
from runvitals.recording.format import End, Header
from runvitals.recording.stream import Stream
from runvitals.recording.transcribe import Transcriber
from runvitals.recording.writer import Writer
from runvitals.sampling.budget import Budget
from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.job_memory import JobMemory
from runvitals.sampling.poller import ONE_OFF
from runvitals.sampling.sampler import Sampler
from runvitals.sampling.slow import SlowSources
from runvitals.sampling.sources import Sources
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Job

PAGE, GIB = 4096, 2**30
FIXED = ("total", "limit", "oom", "swap", "processes", "estimated")
noise = random.Random(0)


def next_metrics(last):
    """Everything that can move does so, every second."""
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
    return metrics


def next_process(last, t):
    anonymous, shmem = 2 * GIB + noise.randrange(5000) * PAGE, noise.randrange(5000) * PAGE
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
        open_files=noise.randrange(60, 70),
    )


def write(folder, seconds):
    sources = Sources(Job(os.getpid()), Files())
    slow = SlowSources(sources.files, ONE_OFF)
    sample = Sampler(sources, slow, JobMemory(sources, Budget(), None), JobCpu()).sample()
    metrics = sample.metrics | {"job.memory.peak_bytes": 0}
    processes = [msgspec.structs.replace(sample.processes[0], pid=100 + n) for n in range(64)]
    header = Header(1, "long", 0, "node", "run", ["train.py"], 100, time.time(), 1.0)
    writer, transcriber = Writer(folder, Stream(header)), Transcriber(0)
    for t in range(seconds):
        metrics, processes = next_metrics(metrics), [next_process(p, t) for p in processes]
        now = sample._replace(
            monotonic=t + noise.random() / 100, metrics=metrics, processes=processes
        )
        writer.write(transcriber.sample(now, header.time + now.monotonic))
    writer.write([End(seconds, "exited", exit_code=0)])
    writer.close()


def main():
    days = float(sys.argv[1]) if sys.argv[1:] else 1
    with tempfile.TemporaryDirectory() as folder:
        write(folder, int(days * 86400))
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        started = time.perf_counter()
        report = [sys.executable, "-m", "runvitals", "report", folder]
        subprocess.run(report, check=True, capture_output=True)
        seconds = time.perf_counter() - started
    print(f"{days:g} days of 64 processes: {size / 1e6:.0f} MB, summarised in {seconds:.1f} s")


if __name__ == "__main__":
    main()
