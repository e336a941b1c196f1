"""The sources that can hang. They are asked before a sample, and heard after the rest of it."""

from functools import partial
from operator import attrgetter

from runvitals.model.snapshot import Metrics
from runvitals.sampling.chain import Chain, Fixed, Link
from runvitals.sampling.devices import Devices
from runvitals.sampling.drivers import Drivers
from runvitals.sampling.poller import Pace, Poller
from runvitals.sampling.sources import NOT_IN_A_COPY, Sources
from runvitals.sources.apple.system import find_macmon
from runvitals.sources.linux.files import Files
from runvitals.sources.space import read_space


class SlowSources:
    """They outlast a one-off reading, so that one which hangs is waited for only once."""

    def __init__(self, files: Files, pace: Pace) -> None:
        self._live = files.live
        self._pace = pace
        self._disk: Poller[Metrics] = Poller(pace)  # a working folder is often on the network
        self._feed = None
        self._macmon: dict[str, dict[str, Link[Metrics]]] = {"memory": {}, "chip": {}, "gpu": {}}
        if files.live and (program := find_macmon()):
            from runvitals.sampling.macmon import Part, shared_feed

            self._feed = shared_feed(program)
            for part, links in self._macmon.items():
                links["macmon"] = Part(self._feed, pace, attrgetter(part))
        self._drivers = Drivers(files, pace, self._macmon["gpu"])
        self.devices = Devices(self._drivers)

    def groups(self, memory: Chain[Metrics]) -> list[Chain[Metrics]]:
        """Their chains, one of which goes on with the links of `memory`."""
        no_macmon = Fixed("only macmon, on Apple silicon, reports it")
        return [
            Chain(memory.topic, self._macmon["memory"] | memory.links),
            Chain("host.chip", self._macmon["chip"] or {"macmon": no_macmon}, quiet=True),
            Chain("host.disk", {"statvfs": self._disk if self._live else NOT_IN_A_COPY}),
        ]

    def ask(self, sources: Sources) -> None:
        if self._feed:
            self._feed.ask(self._pace)
        if self._live:
            folder = f"{sources.folder}/cwd"
            self._disk.ask(partial(read_space, "host.disk", folder, "."), folder)
        self._drivers.ask(sources, self.devices.used)
