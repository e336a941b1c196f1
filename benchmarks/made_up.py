"""Made-up recordings of 64 processes, written by the real transcriber and writer.

The figures are seeded noise on top of a real sample. The first release can import this too, and
then writes the same figures in its own way.
"""

import os
import random
import sys
import time

import msgspec

from runvitals.recording.format import End, Header
from runvitals.recording.writer import Writer
from runvitals.sampling.sample import Sample
from runvitals.sources.devices import Card
from runvitals.sources.processes import Job, Reading

try:
    from runvitals.core.catalogue import METRICS
    from runvitals.core.snapshot import Origin
    from runvitals.recorder.transcribe import Transcriber
    from runvitals.recording.events import Step
except ImportError:  # the first release
    from runvitals.model.catalogue import METRICS
    from runvitals.model.snapshot import Origin
    from runvitals.recording.transcribe import Transcriber

    from runvitals.recording import writer
    from runvitals.recording.format import Step
    from runvitals.recording.stream import Stream

    def Writer(folder, header):
        return writer.Writer(folder, Stream(header))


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


def next_card(index, t):
    used = 60 * GIB + noise.randrange(1000) * 2**21
    metrics = {
        "memory.total_bytes": 80 * GIB,
        "memory.used_bytes": used,
        "memory.free_bytes": 80 * GIB - used,
        "utilisation_ratio": noise.randrange(80, 100) / 100,
        "power_watts": noise.randrange(500_000, 700_000) / 1000,
        "energy_joules": (600_000 * t + noise.randrange(100_000)) / 1000,
        "temperature_celsius": noise.randrange(60, 70),
    }
    return Card(id=f"GPU-{index}", kind="cuda", name="A GPU", index=index, metrics=metrics)


def real_sample():
    """As JSON. Only today's code can take it."""
    from runvitals.sampling.sampler import Profile, open_sampler

    sample = open_sampler(Profile(Job(os.getpid()))).sample()
    return msgspec.json.encode([sample.metrics, sample.processes, sample.reasons, sample.sources])


def write(folder, seconds, sample, node="node", has_ended=True, gpus=0):
    """A recording whose last sample is now."""
    noise.seed(node)
    shape = tuple[dict, list[Reading], dict, dict[str, Origin]]
    metrics, [main], reasons, sources = msgspec.json.decode(sample, type=shape)
    metrics = {name: value for name, value in metrics.items() if name in METRICS}
    metrics |= {"host.cpu.total_cores": 64, "job.memory.limit_bytes": 128 * GIB}
    worker = {"role": "worker", "parent_pid": main.pid, "forked": True}
    processes = [main, *(msgspec.structs.replace(main, pid=n, **worker) for n in range(100, 163))]
    header = Header(1, node, 0, node, "run", ["train.py"], main.pid, time.time() - seconds, 1.0)
    writer, transcriber = Writer(folder, header), Transcriber(0)
    for t in range(seconds):
        metrics, processes = next_metrics(metrics), [next_process(p, t) for p in processes]
        cards = [next_card(index, t) for index in range(gpus)]
        now = Sample(t + noise.random() / 100, metrics, processes, reasons, sources, cards)
        step = Step(round(now.monotonic, 3), main.pid, t)
        writer.write([step, *transcriber.sample(now, header.time + now.monotonic)])
    if has_ended:
        writer.write([End(seconds, "exited", exit_code=0)])
    writer.close()


if __name__ == "__main__":
    folder, seconds, node, state, *gpus = sys.argv[1:]
    write(folder, int(seconds), sys.stdin.buffer.read(), node, state == "ended", *map(int, gpus))
