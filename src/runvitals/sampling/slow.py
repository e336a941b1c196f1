"""The sources that can hang. They are asked before a sample, and heard after the rest of it."""

import itertools
from functools import partial
from operator import attrgetter

from runvitals.core.snapshot import Metrics
from runvitals.sampling.chain import Chain, Fixed, Link
from runvitals.sampling.devices import Devices
from runvitals.sampling.drivers import Drivers
from runvitals.sampling.poller import Pace, Poller
from runvitals.sampling.sources import NOT_IN_A_COPY, Sources
from runvitals.sources.apple.system import find_macmon
from runvitals.sources.linux.files import Files
from runvitals.sources.space import read_space

_DISK_SAMPLES, _DISK_SECONDS = 10, 10  # between readings of the disk, at most


class SlowSources:
    """They outlast a one-off reading, so that one which hangs is waited for only once."""

    def __init__(self, files: Files, pace: Pace) -> None:
        self._live = files.live
        self._pace = pace
        # A working folder is often on the network. Waking a thread for it would add 5% to a
        # sample, and disks fill slowly, so it is read only now and then.
        interval = pace.interval_seconds or _DISK_SECONDS
        samples = max(1, min(_DISK_SAMPLES, int(_DISK_SECONDS / interval)))
        self._is_disk_due = itertools.cycle([True] + [False] * (samples - 1))
        keep_seconds = pace.keep_seconds + (samples - 1) * interval
        self._disk: Poller[Metrics] = Poller(pace._replace(keep_seconds=keep_seconds))
        self._feed = None
        self._macmon: dict[str, dict[str, Link[Metrics]]] = {"memory": {}, "chip": {}, "gpu": {}}
        if files.live and (program := find_macmon()):
            from runvitals.sampling.macmon import MacmonLink, shared_feed

            self._feed = shared_feed(program)
            for part, links in self._macmon.items():
                links["macmon"] = MacmonLink(self._feed, pace, attrgetter(part))
        self._drivers = Drivers(files, pace, self._macmon["gpu"])
        self.devices = Devices(self._drivers)

    def groups(self, memory: Chain[Metrics]) -> list[Chain[Metrics]]:
        """Their chains, one of which goes on with the links of `memory`."""
        no_macmon = Fixed("only macmon, on Apple silicon, reports it")
        return [
            Chain(memory.topic, self._macmon["memory"] | memory.links),
            Chain("host.chip", self._macmon["chip"] or {"macmon": no_macmon}, quiet=True),
            Chain("host.disk", {"statvfs": self._disk if self._live else Fixed(NOT_IN_A_COPY)}),
        ]

    def ask(self, sources: Sources) -> None:
        if self._feed:
            self._feed.ask(self._pace)
        if self._live and next(self._is_disk_due):
            folder = f"{sources.folder}/cwd"
            self._disk.ask(partial(read_space, "host.disk", folder, "."), folder)
        self._drivers.ask(sources, self.devices.used)
