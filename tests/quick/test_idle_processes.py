"""An idle process is the same object in each sample, and skipping it must change no result."""

import copy
import random

import pytest

from runvitals.core.snapshot import Origin
from runvitals.recorder.transcribe import Transcriber
from runvitals.sampling.devices import Devices
from runvitals.sampling.disks.writers import Writers
from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.peaks import Peaks
from runvitals.sampling.sample import Sample
from runvitals.sampling.watchers import CopyWatcher
from runvitals.sources.devices import Card
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Writes

from support import MIB
from support.streams import reading


def lives(seed, *, reuses):
    """The processes in each sample of a job in which few run at a time."""
    chance, read, given = random.Random(seed), {}, {}

    def run(pid):
        old, size = read.get(pid), chance.randrange(100, 120) * MIB
        mark = max(old.peak_rss_bytes if old else 0, size + chance.randrange(t + 1) * MIB)
        read[pid] = reading(
            pid, 10, forked=pid > 10, rss_bytes=size, anonymous_bytes=size, peak_rss_bytes=mark,
            cpu_seconds=t / 4, writes=Writes(t * pid * MIB),
        )  # fmt: skip
        given[pid] = copy.copy(read[pid])

    for t in range(800):
        if len(read) < 6 or chance.random() < 0.03:
            run(10 + t)
        if chance.random() < 0.5:
            run(chance.choice([*read]))
        if len(read) > 1 and chance.random() < 0.03:
            del read[chance.choice([*read][1:])]
        yield [given[pid] if reuses else copy.copy(read[pid]) for pid in read]


def results(seed, *, reuses):
    peaks, cpu, devices = Peaks(from_start=True), JobCpu(), Devices()
    copies, writers = CopyWatcher(None, Files(), from_start=True), Writers(None, from_start=True)
    transcriber = Transcriber(0.0)
    for t, processes in enumerate(lives(seed, reuses=reuses)):
        sample = Sample(t, {}, processes, sources={"processes": Origin("procfs", 0.0, [])})
        held = {processes[t // 50 % len(processes)].pid: (1 + t // 23) * 100 * MIB}
        devices.add_to(sample, [Card(id="a", kind="cuda", name="GPU", processes=held)], ())
        total = sum(process.rss_bytes for process in processes)
        cleared = [(processes[-1].pid, 300 * MIB)] if t % 97 == 0 else []
        writers.update(processes)
        yield peaks.update(processes, total, cleared), cpu.update(processes, 0)
        yield copies.copied(processes, total), writers.total, writers.largest_pid
        yield copy.deepcopy(processes), transcriber.sample(sample, t)


@pytest.mark.parametrize("seed", range(3))
def test_skipping_idle_processes_changes_no_figure_and_no_record(seed, monkeypatch):
    monkeypatch.setattr("runvitals.sources.nvidia.pids.Pids.are_all_here", lambda *_: True)
    monkeypatch.setattr("runvitals.recorder.transcribe._DETAILED_SAMPLES", 100)
    monkeypatch.setattr("runvitals.recorder.jumps._MOST_SAVED", 1000)  # or a row may wait its turn
    pairs = zip(results(seed, reuses=True), results(seed, reuses=False), strict=True)
    for skipping, reading_all in pairs:
        assert skipping == reading_all


def test_device_memory_is_of_each_sample_and_stays_on_a_reading_that_was_replaced(monkeypatch):
    monkeypatch.setattr("runvitals.sources.nvidia.pids.Pids.are_all_here", lambda *_: True)
    devices, old, new = Devices(), reading(10), reading(10)

    def held(process, *sizes):
        cards = [Card(id=str(n), kind="cuda", name="GPU", processes={10: n}) for n in sizes]
        devices.add_to(Sample(0, {}, [process]), cards, ())
        return process.device_memory_bytes

    assert [held(old, 1, 2), held(old, 1, 2), held(new, 5), held(new)] == [3, 3, 5, None]
    assert old.device_memory_bytes == 3
