"""Puts what the job's torch allocators report on the devices that they mean."""

from runvitals.core.allocation import Allocation
from runvitals.core.snapshot import Metrics
from runvitals.sources.allocators import TorchReports
from runvitals.sources.devices import APPLE_GPU, Card
from runvitals.sources.processes import Reading

_SIZES = ("active_bytes", "reserved_bytes", "peak_active_bytes", "peak_reserved_bytes")


class Allocations:
    def __init__(self) -> None:
        self._latest: dict[str, dict[int, Allocation]] = {}  # by device and PID
        self._driverless: dict[str, Allocation] = {}

    def add_to(self, cards: list[Card], reports: TorchReports, living: list[Reading]) -> None:
        """Only a device with a new report gets figures. One that no driver shows is added."""
        for allocation in list(self._driverless.values()):
            self._card_of(allocation, cards)
        reported: dict[str, tuple[Card, dict[int, Allocation]]] = {}
        for pid, allocation in reports:
            card = self._card_of(allocation, cards)
            reported.setdefault(card.id, (card, {}))[1][pid] = allocation
        pids = {process.pid for process in living}
        for card, fresh in reported.values():
            latest = self._latest.get(card.id, {}) | fresh
            together = [each for pid, each in latest.items() if pid in pids]
            # Those that have ended since may have held their memory one after another.
            groups = [together, *([each] for pid, each in fresh.items() if pid not in pids)]
            card.metrics |= _figures(list(filter(None, groups)), list(latest.values()))
            card.reasons["allocator"] = "this allocator does not report it"
            card.used_by_job = True
            kept = (pid for pid, each in latest.items() if pid in pids or each.retries or each.ooms)
            self._latest[card.id] = {pid: latest[pid] for pid in kept}

    def _card_of(self, allocation: Allocation, cards: list[Card]) -> Card:
        if (card := _find(cards, allocation)) is None:
            cards.append(card := _known_only_to_torch(allocation))
            self._driverless[card.id] = allocation
        return card


def _find(cards: list[Card], allocation: Allocation) -> Card | None:
    """Never by its ordinal: each process may call another device `cuda:0`."""
    alike = [card for card in cards if card.kind == allocation.kind]
    uuid, entry = allocation.uuid, allocation.entry
    for card in alike:
        if card.id == _own_id(allocation) or (uuid and card.id.endswith(uuid)):
            return card
    if at_address := [card for card in alike if allocation.address in card.aliases]:
        return at_address[0]
    if uuid and allocation.kind != "rocm":  # ROCm's UUIDs are not those of sysfs
        alike = [card for card in alike if f"GPU-{uuid}" in card.aliases]  # slices of that board
    named = [card for card in alike if entry in card.aliases or card.id.startswith(entry)]
    return named[0] if len(named) == 1 else None


def _own_id(allocation: Allocation) -> str:
    if allocation.kind == "mps":
        return APPLE_GPU
    return f"GPU-{allocation.uuid}" if allocation.uuid else f"{allocation.kind}:{allocation.entry}"


def _known_only_to_torch(allocation: Allocation) -> Card:
    is_apple = allocation.kind == "mps"
    card = Card(
        id=_own_id(allocation),
        kind=allocation.kind,
        name=allocation.name,
        index=allocation.ordinal,
        unified=is_apple,
        reasons={"": "only torch shows this device"},
    )
    if total := allocation.total_bytes:
        card.metrics["memory.limit_bytes" if is_apple else "memory.total_bytes"] = total
    return card


def _figures(groups: list[list[Allocation]], every: list[Allocation]) -> Metrics:
    """Counts cover `every` process. Sizes are of the largest group that held memory together."""
    figures: dict[str, float | None] = {name: _total(every, name) for name in ("retries", "ooms")}
    for name in _SIZES:
        totals = (total for group in groups if (total := _total(group, name)) is not None)
        figures[name] = max(totals, default=None)
    split, reserved = _total(groups[0], "split_bytes"), _total(groups[0], "reserved_bytes")
    if split is not None and reserved:
        figures["fragmentation_ratio"] = round(split / reserved, 4)
    return {f"allocator.{name}": value for name, value in figures.items() if value is not None}


def _total(allocations: list[Allocation], field: str) -> int | None:
    values = [getattr(each, field) for each in allocations]
    return None if None in values else sum(values)
