"""Reads each GPU maker's driver on a thread. An absent one costs nothing after the start."""

from functools import partial

from msgspec.structs import replace

from runvitals.core.codes import Reason
from runvitals.core.snapshot import Origin
from runvitals.sampling.chain import Chain
from runvitals.sampling.health import Failure
from runvitals.sampling.poller import Pace, Poller
from runvitals.sources.apple.gpu import APPLE
from runvitals.sources.devices import Card, Inventory, Maker, Query
from runvitals.sources.linux.amdgpu import AMD
from runvitals.sources.linux.files import Files
from runvitals.sources.nvidia.maker import NVIDIA

MAKERS = [NVIDIA, AMD, APPLE]


class Driver:
    def __init__(self, maker: Maker, files: Files, pace: Pace) -> None:
        """Raises `Absent` if this machine lacks it."""
        self._maker, self._read = maker, maker.find(files)
        self._subject = maker.topic, files.live
        self._poller: Poller[Inventory] = Poller(pace)
        self._chain = Chain(maker.topic, {maker.source: self._poller})

    def ask(self, query: Query) -> None:
        self._poller.ask(partial(self._read, query), self._subject)

    def read(self, origins: dict[str, Origin]) -> list[Card]:
        """Its cards, and in `origins` where they came from."""
        inventory = self._chain.read()
        origin = origins[self._maker.topic] = self._chain.origin()
        if inventory:
            origin.notes = inventory.notes
            return [
                replace(c, metrics={**c.metrics}, reasons={**c.reasons}) for c in inventory.cards
            ]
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
