"""Which devices a job uses, with its share of each and its allocators' figures."""

from runvitals.core.allocation import Allocation
from runvitals.core.snapshot import Metrics
from runvitals.sampling.sample import Sample
from runvitals.sources.allocators import TorchReports
from runvitals.sources.devices import APPLE_GPU, Card
from runvitals.sources.nvidia.pids import Pids
from runvitals.sources.processes import Reading

# A device whose memory is this close to the host's in size is only reporting the host's.
_SAME_SIZE_BYTES = 1 << 20
_MEMORY = ("memory.total_bytes", "memory.used_bytes", "memory.free_bytes")
_SIZES = ("active_bytes", "reserved_bytes", "peak_active_bytes", "peak_reserved_bytes")


class Devices:
    def __init__(self) -> None:
        # Sets of ids, by what has been seen of each device at any time.
        self.used: frozenset[str] = frozenset()  # by the job
        self._used_by_others: set[str] = set()
        self._unclear: set[str] = set()  # its processes could have been anyone's
        self._unified: set[str] = set()
        self._allocations = Allocations()
        self._pids = Pids()

    def add_to(self, sample: Sample, cards: list[Card], reports: TorchReports) -> None:
        """Add those that the job may use or has used. The rest of `sample` must be there."""
        if reports or self.used:
            self._allocations.add_to(cards, reports, sample.processes)
        for card in cards:
            self._attribute(card, sample.processes)
            if card.used_by_job or card.id in self.used:
                card.used_by_job = True
                self.used |= {card.id}
            elif card.id in self._used_by_others and card.id not in self._unclear:
                card.used_by_job = False
            if card.index is not None or card.used_by_job:
                self._unify(card, sample.metrics)
                sample.devices.append(card)
        sample.devices.sort(key=lambda card: (card.kind, card.index is None, card.index))

    def _attribute(self, card: Card, processes: list[Reading]) -> None:
        if (listed := card.processes) is None:
            return
        own = [process for process in processes if process.pid in listed]
        if not processes:
            reason = "no process of a job was read"
        elif not (own and self._pids.in_host_namespace) and not self._pids.are_all_here(listed):
            reason = "the driver lists PIDs that are not of this namespace"
            self._unclear.add(card.id)
        elif not own:
            reason = "the driver lists no process of the job on it"
            if listed:
                self._used_by_others.add(card.id)
        else:
            reason = "the driver does not say how much a process holds"
            card.used_by_job = True
            held = [listed[process.pid] for process in own]
            for process, size in zip(own, held, strict=True):
                if size:
                    process.device_memory_bytes = (process.device_memory_bytes or 0) + size
            if all(held):
                card.metrics["memory.job_bytes"] = sum(filter(None, held))
        card.reasons["memory.job_bytes"] = reason

    def _unify(self, card: Card, host: Metrics) -> None:
        """A device without memory of its own shows the host's, whatever its driver claims."""
        ram, claimed = host.get("host.memory.total_bytes"), card.metrics.get("memory.total_bytes")
        if card.unified or (ram and claimed and abs(ram - claimed) < _SAME_SIZE_BYTES):
            self._unified.add(card.id)
        if card.id not in self._unified:
            return
        card.unified = True
        for name in _MEMORY:
            card.metrics.pop(name, None)
            card.reasons[name] = "it shares the host's memory, which could not be read"
        if ram:
            free = host["host.memory.available_bytes"]
            card.metrics |= dict(zip(_MEMORY, (ram, ram - free, free), strict=True))


class Allocations:
    """Puts what the job's torch allocators report on the devices that they mean."""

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
