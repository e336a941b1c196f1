"""Which devices a job uses, and its share of each."""

from runvitals.core.snapshot import Metrics
from runvitals.sampling.allocations import Allocations
from runvitals.sampling.sample import Sample
from runvitals.sources.allocators import TorchReports
from runvitals.sources.devices import Card
from runvitals.sources.nvidia.pids import Pids
from runvitals.sources.processes import Reading

# A device whose memory is this close to the host's in size is only reporting the host's.
_SAME_SIZE_BYTES = 1 << 20
_MEMORY = ("memory.total_bytes", "memory.used_bytes", "memory.free_bytes")


class Devices:
    def __init__(self) -> None:
        # Sets of ids, by what has been seen of each device at any time.
        self.used: frozenset[str] = frozenset()  # by the job
        self._used_by_others: set[str] = set()
        self._unclear: set[str] = set()  # its processes could have been anyone's
        self._unified: set[str] = set()
        self._allocations = Allocations()
        self._pids = Pids()
        self._held: dict[int, int] = {}  # on all devices, by PID

    def add_to(self, sample: Sample, cards: list[Card], reports: TorchReports) -> None:
        """Add those that the job may use or has used. The rest of `sample` must be there."""
        if reports or self.used:
            self._allocations.add_to(cards, reports, sample.processes)
        before, self._held = self._held, {}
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
        for process in sample.processes if before or self._held else ():
            process.device_memory_bytes = self._held.get(process.pid)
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
                    self._held[process.pid] = self._held.get(process.pid, 0) + size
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
