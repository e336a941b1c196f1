"""Each maker's chain of devices. One that is not on this machine costs nothing after the start."""

import os
from collections.abc import Callable, Collection, Mapping
from functools import partial

import msgspec

from runvitals.core.snapshot import Metrics, Origin, Skipped
from runvitals.sampling.chain import Chain, Link
from runvitals.sampling.poller import Pace, Poller
from runvitals.sampling.sources import NOT_IN_A_COPY, Sources, reads_directly
from runvitals.sources.allocators import cuda_uuids
from runvitals.sources.apple.system import is_apple_silicon
from runvitals.sources.devices import Card, Inventory
from runvitals.sources.errors import Absent
from runvitals.sources.linux.files import Files
from runvitals.sources.nvidia.library import require_library

# Given the job and the ids of hidden devices that it uses, a reading for another thread to make.
Prepare = Callable[[Sources, Collection[str]], Callable[[], Inventory]]


_FROM_MACMON = (
    "utilisation_ratio",
    "scaled_utilisation_ratio",
    "power_watts",
    "temperature_celsius",
)


class Drivers:
    def __init__(self, files: Files, pace: Pace, macmon: dict[str, Link[Metrics]]) -> None:
        self._present: list[_Driver] = []
        self._absent: dict[str, Origin] = {}
        self._apple_load = Chain("devices.apple.load", macmon, quiet=True)
        self._has_seen_apple = False
        for topic, source, find in _MAKERS:
            try:
                self._present.append(_Driver(topic, source, find(files), pace))
            except Absent as error:
                self._absent[topic] = Origin(None, 0.0, [Skipped(source, str(error))])

    def ask(self, sources: Sources, used: Collection[str]) -> None:
        for driver in self._present:
            driver.poller.ask(driver.prepare(sources, used), (driver.topic, sources.files.live))

    def read(self, origins: dict[str, Origin]) -> list[Card]:
        """Every card, and in `origins` where each maker's came from."""
        origins.update(self._absent)
        cards = []
        for driver in self._present:
            cards += driver.read(origins)
        if self._apple_load.links:
            self._add_apple_load(cards, origins)
        return cards

    def why_none(self) -> str:
        for driver in self._present:
            if trouble := driver.trouble():
                return trouble
        return "no device found"

    def _add_apple_load(self, cards: list[Card], origins: dict[str, Origin]) -> None:
        load = self._apple_load.read()
        origins[self._apple_load.topic] = self._apple_load.origin()
        self._has_seen_apple |= load is not None or is_apple_silicon()
        if not self._has_seen_apple:
            return
        if not (card := next((card for card in cards if card.kind == "mps"), None)):
            from runvitals.sources.apple.gpu import blank_card

            cards.append(card := blank_card())
            card.reasons["memory.limit_bytes"] = origins["devices.apple"].skipped[0].reason
        card.metrics |= load or {}
        if failure := self._apple_load.failure():
            card.reasons |= dict.fromkeys(_FROM_MACMON, failure)


class _Driver:
    def __init__(self, topic: str, source: str, prepare: Prepare, pace: Pace) -> None:
        self.topic = topic
        self.prepare = prepare
        self.poller: Poller[Inventory] = Poller(pace)
        self._source = source
        self._chain = Chain(topic, {source: self.poller})

    def read(self, origins: dict[str, Origin]) -> list[Card]:
        inventory = self._chain.read()
        origin = origins[self.topic] = self._chain.origin()
        if inventory:
            origin.notes = inventory.notes
            return [
                msgspec.structs.replace(card, metrics={**card.metrics}, reasons={**card.reasons})
                for card in inventory.cards
            ]
        # The figures have expired, but the devices are still there.
        reason = f"{self._source}: {self._chain.failure()}"
        return [
            msgspec.structs.replace(
                card, metrics={}, reasons=card.reasons | {"": reason}, processes=None
            )
            for card in (self.poller.last_value.cards if self.poller.last_value else [])
        ]

    def trouble(self) -> str | None:
        """Why there may be devices, though it shows none."""
        if failure := self._chain.failures.get(self._source):
            return None if failure.kind == "absent" else f"{self._source}: {failure.reason}"
        return next(iter(self.poller.last_value.notes if self.poller.last_value else []), None)


def _nvidia(files: Files) -> Prepare:
    _require_live(files)
    require_library()
    try:
        # Here, and not on the thread: a fork would inherit an import's lock held.
        from runvitals.sources.nvidia.reader import Nvml
    except ImportError:
        raise Absent("the package nvidia-ml-py is not installed") from None
    nvml = Nvml()

    def prepare(sources: Sources, used: Collection[str]) -> Callable[[], Inventory]:
        order = cuda_uuids() if sources.job.pid == os.getpid() else []
        return partial(nvml.read, _visibility(sources), order, used)

    return prepare


def _amd(files: Files) -> Prepare:
    own_files = Files() if files.live else files  # `files` is for one thread only
    absent = Absent("sysfs shows no AMD card")
    if not reads_directly(files) or not own_files.names("/sys/class/drm"):
        raise absent
    from runvitals.sources.linux import amdgpu

    if not (folders := amdgpu.find_folders(own_files)):
        raise absent
    return lambda sources, used: partial(
        amdgpu.read_cards, own_files, folders, _visibility(sources), used
    )


def _apple(files: Files) -> Prepare:
    _require_live(files)
    if not is_apple_silicon():
        raise Absent("this is not Apple silicon")
    from runvitals.sources.apple.gpu import read_cards

    return lambda *_: read_cards


def _require_live(files: Files) -> None:
    if not files.live:
        raise Absent(NOT_IN_A_COPY)


def _visibility(sources: Sources) -> Mapping[str, str]:
    makers = ("CUDA", "HIP", "ROCR")
    names = ["CUDA_DEVICE_ORDER", *(f"{maker}_VISIBLE_DEVICES" for maker in makers)]
    environment = sources.environment
    return {name: environment[name] for name in names if name in environment}


_MAKERS = [
    ("devices.nvidia", "nvml", _nvidia),
    ("devices.amd", "sysfs", _amd),
    ("devices.apple", "metal", _apple),
]
