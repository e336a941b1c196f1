"""Lets go of NVML while a device awaits a reset, which the driver refuses as long as it is open."""

import contextlib
import time

from msgspec.structs import replace

from runvitals.sources.devices import Card, Inventory, Query
from runvitals.sources.errors import Unavailable
from runvitals.sources.nvidia.reader import Nvml


class ResetAwareNvml:
    """Every `pause_seconds` it takes one reading, to see whether the reset has been made."""

    def __init__(self, nvml: Nvml, pause_seconds: float) -> None:
        self._nvml, self._pause_seconds = nvml, pause_seconds
        self._while_closed: Inventory | None = None
        self._reopen_at = 0.0

    def read(self, query: Query) -> Inventory:
        if self._while_closed and time.monotonic() < self._reopen_at:
            return self._while_closed
        try:
            inventory = self._nvml.read(query)
        except Unavailable:
            if not self._while_closed:
                raise
            return self._close(self._while_closed)  # the reset may be under way
        if not (due := [card for card in inventory.cards if _awaits_reset(card)]):
            self._while_closed = None
            return inventory
        reason = f"NVML is left closed, so that {due[0].id} can be reset"
        cards = [_with_only_its_health(card, reason) for card in inventory.cards]
        return self._close(Inventory(cards, [reason, *inventory.notes]))

    def _close(self, meanwhile: Inventory) -> Inventory:
        self._while_closed, self._reopen_at = meanwhile, time.monotonic() + self._pause_seconds
        with contextlib.suppress(Unavailable):  # it may not have opened
            self._nvml.stop()
        return meanwhile


def _awaits_reset(card: Card) -> bool:
    """A card with a pending remap works, and may wait for weeks, so that is no reason to close."""
    is_in_use = bool(card.processes)  # then no reset can be made
    return bool(card.metrics.get("health.reset_required")) and not is_in_use


def _with_only_its_health(card: Card, reason: str) -> Card:
    metrics = {name: value for name, value in card.metrics.items() if name.startswith("health.")}
    return replace(card, metrics=metrics, reasons={"": reason}, processes=None)
