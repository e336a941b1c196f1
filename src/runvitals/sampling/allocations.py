"""Puts what the job's torch allocators report on the devices that they mean."""

from collections.abc import Iterable

from runvitals.model.snapshot import Metrics
from runvitals.sources.allocators import Allocation
from runvitals.sources.devices import APPLE_GPU, Card
from runvitals.sources.processes import Reading

Report = tuple[int, Allocation]  # with the PID that it is of

_SUMMED = (
    "active_bytes", "reserved_bytes", "peak_active_bytes", "peak_reserved_bytes", "retries", "ooms"
)  # fmt: skip


class Allocations:
    def __init__(self) -> None:
        self._latest: dict[str, dict[int, Allocation]] = {}  # by device and PID
        self._driverless: dict[str, Allocation] = {}

    def add_to(self, cards: list[Card], reports: Iterable[Report], living: list[Reading]) -> None:
        """Only a device with a new report gets figures. One that no driver shows is added."""
        for allocation in list(self._driverless.values()):
            self._card_of(allocation, cards)
        news: dict[str, tuple[Card, dict[int, Allocation]]] = {}
        for pid, allocation in reports:
            card = self._card_of(allocation, cards)
            news.setdefault(card.id, (card, {}))[1][pid] = allocation
        for card, fresh in news.values():
            pids = {process.pid for process in living}
            earlier = {
                pid: old for pid, old in self._latest.get(card.id, {}).items() if pid in pids
            }
            by_pid = self._latest[card.id] = earlier | fresh
            card.metrics |= _totals(list(by_pid.values()))
            card.reasons["allocator"] = "this allocator does not report it"
            card.used_by_job = True

    def _card_of(self, allocation: Allocation, cards: list[Card]) -> Card:
        if (card := _find(cards, allocation)) is None:
            cards.append(card := _known_only_to_torch(allocation))
            self._driverless[card.id] = allocation
        return card


def _find(cards: list[Card], allocation: Allocation) -> Card | None:
    """Ranks may each call another device `cuda:0`, so the number is the last thing to go by."""
    uuid = allocation.uuid
    kin = [card for card in cards if card.kind == allocation.kind]
    if exact := [card for card in kin if uuid and card.id.endswith(uuid)]:
        return exact[0]
    related = [
        card
        for card in kin
        if allocation.address in card.aliases or (uuid and f"GPU-{uuid}" in card.aliases)
    ]
    if len(related) == 1:
        return related[0]
    is_identified = uuid and allocation.kind != "rocm"  # ROCm's UUIDs are not those of sysfs
    candidates = related if related or is_identified else kin
    return next((card for card in candidates if card.index == allocation.ordinal), None)


def _known_only_to_torch(allocation: Allocation) -> Card:
    kind, ordinal, uuid = allocation.kind, allocation.ordinal, allocation.uuid
    is_apple = kind == "mps"
    card = Card(
        id=APPLE_GPU if is_apple else f"GPU-{uuid}" if uuid else f"{kind}:{ordinal}",
        kind=kind,
        name=allocation.name,
        index=ordinal,
        unified=is_apple,
        reasons={"": "only torch shows this device"},
    )
    if total := allocation.total_bytes:
        card.metrics["memory.limit_bytes" if is_apple else "memory.total_bytes"] = total
    return card


def _totals(allocations: list[Allocation]) -> Metrics:
    def total(field: str) -> int | None:
        values = [getattr(each, field) for each in allocations]
        return None if None in values else sum(values)

    totals: Metrics = {f"allocator.{name}": n for name in _SUMMED if (n := total(name)) is not None}
    if (split := total("split_bytes")) is not None and (reserved := total("reserved_bytes")):
        totals["allocator.fragmentation_ratio"] = round(split / reserved, 4)
    return totals
