"""How to tell an engine of a plan's GPUs: their names, and their share of memory."""

import re
from collections.abc import Sequence
from math import ceil

from runvitals.cluster.state import Node
from runvitals.core.errors import CannotDo
from runvitals.core.snapshot import Device
from runvitals.core.units import percent
from runvitals.placement.capacity import named_devices
from runvitals.placement.emitted import joined
from runvitals.placement.plan import Excluded, Place, Plan, Shard, label

VISIBILITY = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}

_UUID = re.compile(r"(GPU|MIG)-[0-9A-Za-z-]+")


class Cards:
    def __init__(self, nodes: list[Node]) -> None:
        self._devices = {
            (node.node, name): device
            for node in nodes
            for name, device in named_devices(node.snapshot.devices if node.snapshot else [])
        }

    def memory_share(self, places: Sequence[Place | Shard]) -> float | None:
        """The largest share of its whole memory that each of these GPUs can give, if known."""
        if not places or not all(map(self._total, places)):
            return None
        least = min(1000 * place.capacity_bytes // self._total(place) for place in places)
        return min(least, 1000) / 1000

    def fit_one_share(self, plan: Plan) -> bool:
        share = self.memory_share(plan.shards)
        return plan.fits and (
            share is None or all(s.bytes <= self._total(s) * share for s in plan.shards)
        )

    def at_each_share(self, places: list[Place]) -> list[tuple[list[Place], list[Excluded]]]:
        """What the GPUs offer at each share, and those too full for it, largest total first."""
        shares = {place: self.memory_share([place]) or 0 for place in places}

        def at(share: float) -> tuple[list[Place], list[Excluded]]:
            able = (place for place in places if shares[place] >= share)
            reason = f"the same share is taken of every GPU, and it cannot give {percent(share)}"
            too_full = [Excluded(p.node, reason, p.device) for p in places if shares[p] < share]
            return [Place(p.node, p.device, ceil(self._total(p) * share)) for p in able], too_full

        offers = map(at, sorted(set(shares.values())))
        return sorted(offers, key=lambda offer: -sum(p.capacity_bytes for p in offer[0]))

    def is_slice(self, shard: Place | Shard) -> bool:
        return bool((device := self._device(shard)) and device.id.startswith("MIG-"))

    def number(self, shard: Shard) -> int:
        """Its index as the node's agent gives it. A process sees a MIG slice as its only GPU."""
        return 0 if self.is_slice(shard) else shard.index

    def uuid(self, node: str, index: int) -> str | None:
        """Only of a CUDA device, since vLLM takes no UUID on ROCm."""
        device = self._devices.get((node, f"cuda:{index}"))
        return device.id if device and _UUID.fullmatch(device.id) else None

    def visible(self, shards: list[Shard], by_uuid: bool = True) -> list[str]:
        """The variable that shows a process only these GPUs of one node, in this order."""
        kind = shards[0].kind
        if kind not in VISIBILITY:
            return []
        uuids = [self.uuid(shard.node, shard.index) for shard in shards]
        names = uuids if by_uuid and self.have_uuids(shards) else [shard.index for shard in shards]
        return [f"{VISIBILITY[kind]}={joined(names)}"]

    def have_uuids(self, shards: list[Shard]) -> bool:
        return all(shard.kind == "cuda" and self.uuid(shard.node, shard.index) for shard in shards)

    def may_be_renumbered(self, node: str) -> bool:
        """CUDA puts the fastest card first, and numbers boards, not their MIG slices."""
        own = [device for (name, _), device in self._devices.items() if name == node]
        models = {(each.name, each.metrics.get("memory.total_bytes")) for each in own}
        return len(models) > 1 or any(each.id.startswith("MIG-") for each in own)

    def check(self, plan: Plan) -> None:
        """Refuses GPUs that one process cannot be given."""
        for shard in plan.shards:
            beside = [each for each in plan.shards if each.node == shard.node]
            if other := next((each for each in beside if each.kind != shard.kind), None):
                raise CannotDo(f"one process cannot use both {label(shard)} and {other.device}")
            if self.is_slice(shard) and len(beside) > 1:
                cause = "which a process can only count on using alone"
                raise CannotDo(f"{label(shard)} is a MIG slice, {cause}; this plan needs more")
            if self.is_slice(shard) and not self.uuid(shard.node, shard.index):
                raise CannotDo(f"{label(shard)} is a MIG slice, and its driver gives it no UUID")

    def _total(self, place: Place | Shard) -> int:
        device = self._device(place)
        return int(device.metrics.get("memory.total_bytes", 0)) if device else 0

    def _device(self, place: Place | Shard) -> Device | None:
        return self._devices.get((place.node, place.device))
