"""Lets go of NVML while a device awaits a reset, which the driver refuses as long as it is open."""

import time

from msgspec.structs import replace

from runvitals.sources.devices import Card, Inventory, Query
from runvitals.sources.nvidia.reader import Nvml


class MakingWay:
    """Every `pause_seconds` it takes one reading, to see whether the reset has been made."""

    def __init__(self, nvml: Nvml, pause_seconds: float) -> None:
        self._nvml, self._pause_seconds = nvml, pause_seconds
        self._meanwhile = Inventory([], [])
        self._back_at = 0.0

    def read(self, query: Query) -> Inventory:
        if time.monotonic() < self._back_at:
            return self._meanwhile
        inventory = self._nvml.read(query)
        if not (due := [card for card in inventory.cards if _awaits_reset(card)]):
            return inventory
        reason = f"NVML is left closed, so that {due[0].id} can be reset"
        cards = [_with_only_its_health(card, reason) for card in inventory.cards]
        self._meanwhile = Inventory(cards, [reason, *inventory.notes])
        self._back_at = time.monotonic() + self._pause_seconds
        self._nvml.stop()
        return self._meanwhile


def _awaits_reset(card: Card) -> bool:
    """No reset can be made while a process is left on the card."""
    is_due = card.metrics.get("health.reset_required") or card.metrics.get("health.remap_pending")
    return bool(is_due) and not card.processes


def _with_only_its_health(card: Card, reason: str) -> Card:
    metrics = {name: value for name, value in card.metrics.items() if name.startswith("health.")}
    return replace(card, metrics=metrics, reasons={"": reason}, processes=None)
