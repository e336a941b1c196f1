"""The sources that can hang. They are asked before a sample, and collected at its end."""

import itertools
from collections.abc import Sequence
from functools import partial

from runvitals.core.codes import Reason
from runvitals.core.snapshot import Metrics
from runvitals.sampling.chain import Chain, absent
from runvitals.sampling.devices import Devices
from runvitals.sampling.poller import Pace, Poller
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sources.allocators import Report
from runvitals.sources.apple.system import find_macmon
from runvitals.sources.errors import IN_A_COPY
from runvitals.sources.linux.files import Files
from runvitals.sources.space import read_space

_DISK_SAMPLES, _DISK_SECONDS = 10, 10  # between readings of the disk, at most


class SlowSources:
    """They outlast a one-off reading, so that one which hangs is waited for only once."""

    def __init__(self, files: Files, pace: Pace) -> None:
        self._live = files.live
        # A working folder is often on the network. Waking a thread for it would add 5% to a
        # sample, and disks fill slowly, so it is read only now and then.
        interval = pace.interval_seconds or _DISK_SECONDS
        samples = max(1, min(_DISK_SAMPLES, int(_DISK_SECONDS / interval)))
        self._is_disk_due = itertools.cycle([True] + [False] * (samples - 1))
        keep_seconds = pace.keep_seconds + (samples - 1) * interval
        self._disk: Poller[Metrics] = Poller(pace._replace(keep_seconds=keep_seconds))
        self._devices = Devices(files, pace)
        self._macmon = None
        if files.live and (program := find_macmon()):
            from runvitals.sampling.macmon import Macmon

            self._macmon = Macmon(program, pace)

    def groups(self, memory: Chain[Metrics]) -> list[Chain[Metrics]]:
        """Their chains, and that of the host's memory, where macmon comes first."""
        chip = absent("only macmon, on Apple silicon, reports it", Reason.OTHER_PLATFORM)
        if macmon := self._macmon:
            memory = Chain(memory.topic, {"macmon": macmon.link("memory")} | memory.links)
        return [
            memory,
            Chain("host.chip", {"macmon": macmon.link("chip") if macmon else chip}, quiet=True),
            Chain("host.disk", {"statvfs": self._disk if self._live else absent(*IN_A_COPY)}),
        ]

    def ask(self, sources: Sources) -> None:
        if self._macmon:
            self._macmon.ask()
        if self._live and next(self._is_disk_due):
            folder = f"{sources.folder}/cwd"
            self._disk.ask(partial(read_space, "host.disk", folder, "."), folder)
        self._devices.ask(sources)

    def add_devices(self, sample: Sample, reports: Sequence[Report]) -> None:
        cards = self._devices.read(sample.sources)
        if self._macmon:
            self._macmon.add_gpu_load(cards, sample.sources)
        self._devices.add_to(sample, cards, reports)
