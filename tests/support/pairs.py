"""Made-up training runs to compare, sampled each second as the recorder would."""

import json

from runvitals.recording.events import Phase, Step
from runvitals.sources.devices import Card

from support import GIB, MIB, cli
from support.streams import START, MadeUp


def _of_step(value):
    return value if callable(value) else lambda _: value


def train(folder, steps=200, seconds=0.1, mib=1000, *, first=0, mark=int, end=(), **more):
    """`seconds` and `mib` may depend on the step. `mark` gives its number, or is None.

    `waits` is the share of the time for which it has no core, and `others` is how many cores other
    programs use. `gpu` has a card's metrics, and `phases` the seconds of each before the steps.
    An `end` of None cuts the record off.
    """
    waits, others, files = (more.pop(name, 0) for name in ("waits", "others", "files_mib"))
    gpu, metrics, phases = more.pop("gpu", None), more.pop("metrics", {}), more.pop("phases", {})
    unified = more.pop("unified", False)
    job, t, latest = MadeUp(folder, time=more.pop("time", START), **more), 0.0, None

    for name, took in phases.items():
        job.writer.write([Phase(t, job.header.pid, name), Phase(t + took, job.header.pid, "")])
        t += took

    def sample(step):
        nonlocal latest
        job.writer.write([latest] if latest else [])
        held, latest = int(_of_step(mib)(step) * MIB), None
        cpu = {"used": 1 - waits, "waited": waits, "busy": 1 - waits + others}
        figures = {f"job.cpu.{name}_seconds": share * job.t for name, share in cpu.items()}
        figures |= {"job.memory.unreclaimable_bytes": held, "job.memory.limit_bytes": 64 * GIB}
        cards = [] if gpu is None else [_card(gpu, unified)]
        job.samples(held + files * MIB, metrics=figures | metrics, devices=cards)

    for step in range(first, first + steps):
        t += _of_step(seconds)(step)
        while job.t < t:
            sample(step)
        latest = mark and Step(round(t, 6), job.header.pid, mark(step))
    sample(step)
    job.writer.close() if end is None else job.end(**dict(end))


def _card(metrics, unified):
    return Card(id="GPU-1", kind="cuda", name="H100", index=0, unified=unified, metrics=metrics)


def compared(*runs):
    result = cli("compare", *(runs or "ab"), "--json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def figures(*runs):
    found = compared(*runs)
    return {each["figure"]: each for each in found["changes"] + found["other_figures"]}


def verdicts(*runs):
    return {name: each["verdict"] for name, each in figures(*runs).items()}


def gate(*runs, allowed="10%"):
    result = cli("compare", *(runs or "ab"), "--max-increase", allowed)
    return result.returncode, result.stderr
