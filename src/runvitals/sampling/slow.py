"""The sources that can hang. They are asked before a sample, and collected at its end."""

import itertools
import os
from functools import partial

from msgspec.structs import replace

from runvitals.core.codes import NO_DEVICE, Reason
from runvitals.core.snapshot import Metrics, Origin, Skipped
from runvitals.sampling.chain import Chain, Failure, absent
from runvitals.sampling.devices import Devices
from runvitals.sampling.poller import ONE_OFF, Pace, Poller
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sources.allocators import TorchReports, cuda_uuids
from runvitals.sources.apple.gpu import APPLE
from runvitals.sources.apple.system import find_macmon
from runvitals.sources.devices import Card, Inventory, Maker, Query
from runvitals.sources.errors import IN_A_COPY, Absent
from runvitals.sources.linux.amdgpu import AMD
from runvitals.sources.linux.files import Files
from runvitals.sources.nvidia.maker import NVIDIA
from runvitals.sources.space import read_space

_DISK_SAMPLES, _DISK_SECONDS = 10, 10  # between readings of the disk, at most
_LAST_SECONDS = 1.0  # for each of two readings of a driver, as the job ends
_NO_DEVICE = Failure(NO_DEVICE, Reason.MISSING)
MAKERS = [NVIDIA, AMD, APPLE]


class SlowSources:
    """They outlast a one-off reading, so that one which hangs is waited for only once."""

    def __init__(self, files: Files, interval_seconds: float | None) -> None:
        self._live = files.live
        pace = Pace.every(interval_seconds) if interval_seconds else ONE_OFF
        # A working folder is often on the network. Waking a thread for it would add 5% to a
        # sample, and disks fill slowly, so it is read only now and then.
        interval = interval_seconds or _DISK_SECONDS
        samples = max(1, min(_DISK_SAMPLES, int(_DISK_SECONDS / interval)))
        self._is_disk_due = itertools.cycle([True] + [False] * (samples - 1))
        keep_seconds = pace.keep_seconds + (samples - 1) * interval
        self._disk: Poller[Metrics] = Poller(pace._replace(keep_seconds=keep_seconds))
        self._devices = Devices()
        self._had_processes = False
        self._drivers: list[_Driver] = []
        self._absent: dict[str, Origin] = {}  # these cost nothing after the start
        for maker in MAKERS:
            try:
                self._drivers.append(_Driver(maker, files, pace))
            except Absent as error:
                skipped = Skipped(maker.source, *Failure.of(error))
                self._absent[maker.topic] = Origin(None, 0.0, [skipped])
        self._macmon = None
        if files.live and (program := find_macmon()):
            from runvitals.sampling.macmon import Macmon

            self._macmon = Macmon(program, pace)

    def groups(self, memory: Chain[Metrics]) -> list[Chain[Metrics]]:
        """Their chains, and that of the host's memory, where macmon comes first."""
        chip = absent("only macmon, on Apple silicon, reports it", Reason.OTHER_PLATFORM)
        if macmon := self._macmon:
            memory = Chain(memory.topic, {"macmon": macmon.memory} | memory.links)
        return [
            memory,
            Chain("host.chip", {"macmon": macmon.chip if macmon else chip}, quiet=True),
            Chain("host.disk", {"statvfs": self._disk if self._live else absent(*IN_A_COPY)}),
        ]

    def ask(self, sources: Sources) -> None:
        if self._macmon:
            self._macmon.ask()
        if self._live and next(self._is_disk_due):
            folder = f"{sources.folder}/cwd"
            self._disk.ask(partial(read_space, "host.disk", folder, "."), folder)
        for driver in self._drivers:
            order = cuda_uuids() if sources.job.pid == os.getpid() else []
            driver.ask(Query(sources.environment, self._devices.used, order))

    def add_devices(self, sample: Sample, reports: TorchReports) -> None:
        if self._had_processes and not sample.processes:  # the job has just ended
            for driver in self._drivers:
                driver.ask_last()
        self._had_processes = bool(sample.processes)
        sample.sources.update(self._absent)
        cards = [card for driver in self._drivers for card in driver.read(sample.sources)]
        if self._macmon:
            self._macmon.add_gpu_load(cards, sample.sources)
        self._devices.add_to(sample, cards, reports)
        if not sample.devices:
            causes = filter(None, (driver.why_none() for driver in self._drivers))
            sample.reasons["devices"], sample.codes["devices"] = next(causes, _NO_DEVICE)


class _Driver:
    """One GPU maker's driver, read on a thread."""

    def __init__(self, maker: Maker, files: Files, pace: Pace) -> None:
        """Raises `Absent` if this machine lacks it."""
        self._maker, self._read = maker, maker.find(files)
        self._subject = maker.topic, files.live
        self._poller: Poller[Inventory] = Poller(pace)
        self._chain = Chain(maker.topic, {maker.source: self._poller})
        self._query: Query | None = None

    def ask(self, query: Query) -> None:
        self._query = query
        self._poller.ask(partial(self._read, query), self._subject)

    def ask_last(self) -> None:
        """A fault just before the job's end must be in its last sample, so this waits."""
        if self._query and self._poller.last_value:
            self._poller.wait(_LAST_SECONDS)
            self.ask(self._query._replace(is_last=True))
            self._poller.wait(_LAST_SECONDS)

    def read(self, origins: dict[str, Origin]) -> list[Card]:
        """Its cards, and in `origins` where they came from."""
        inventory = self._chain.read()
        origin = origins[self._maker.topic] = self._chain.origin()
        if inventory:
            origin.notes = inventory.notes
            cards = inventory.cards
            return [replace(c, metrics={**c.metrics}, reasons={**c.reasons}) for c in cards]
        # The figures have expired, but the devices are still there.
        reason = {"": f"{self._maker.source}: {self._chain.failure()}"}
        cards = self._poller.last_value.cards if self._poller.last_value else []
        return [replace(c, metrics={}, reasons=c.reasons | reason, processes=None) for c in cards]

    def why_none(self) -> Failure | None:
        """Why there may be devices, though it shows none."""
        source, last = self._maker.source, self._poller.last_value
        if failure := self._chain.failures.get(source):
            is_there = failure.code.is_fault or failure.code is Reason.PENDING
            return Failure(f"{source}: {failure.reason}") if is_there else None
        return Failure(last.notes[0], Reason.MISSING) if last and last.notes else None
