"""Which processes share a layer of the memory chart."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from runvitals.model.units import counted
from runvitals.recording.format import Process
from runvitals.views.labels import role_label

_MOST_LAYERS = 10


class Layer(NamedTuple):
    """In the order in which they are stacked. A number that does not tell layers apart is -1."""

    order: int
    rank: int = -1
    pid: int = -1


_MAIN, _RANKS, _WORKERS, _OTHERS = range(4)
_ORDER = {"main": _MAIN, "rank": _RANKS, "worker": _WORKERS}


def _apart(process: Process) -> Layer:
    rank = -1 if process.rank is None else process.rank
    return Layer(_ORDER.get(process.role, _OTHERS), rank, process.pid)


# Each is coarser than the one before.
_GROUPINGS: list[Callable[[Layer], Layer]] = [
    lambda own: own,
    lambda own: Layer(_OTHERS) if own.order == _OTHERS else own,
    lambda own: Layer(_OTHERS) if own.order == _OTHERS else own._replace(pid=-1),
    lambda own: own._replace(pid=-1) if own.order < _WORKERS else Layer(own.order),
    lambda own: Layer(own.order),
]


class Layers:
    def __init__(self, processes: list[Process], blamed: set[int]) -> None:
        """The blamed keep layers of their own. A process keeps the role that it had last."""
        self._last = {(p.pid, p.started_seconds): p for p in processes}
        self._blamed = blamed
        for grouping in _GROUPINGS:
            self._grouping = grouping
            self._sizes = Counter(map(self.of, processes))
            if len(self._sizes) <= _MOST_LAYERS + len(blamed):
                break
        self._members = {self.of(process): process for process in processes}

    def __len__(self) -> int:
        return len(self._sizes)

    def at_last(self, process: Process) -> Process:
        return self._last.get((process.pid, process.started_seconds), process)

    def of(self, process: Process) -> Layer:
        own = _apart(self.at_last(process))
        return own if process.pid in self._blamed else self._grouping(own)

    def label(self, layer: Layer) -> str:
        count = self._sizes[layer]
        if count == 1:
            process = self._members[layer]
            name = role_label(process.role, process.rank)
            return f"{process.name if layer.order == _OTHERS else name}, pid {process.pid}"
        if not count:  # a roll-up forgets small processes once thousands have ended
            return "short-lived processes"
        if layer.order == _OTHERS:
            return f"{count} other processes"
        if layer.order == _WORKERS:
            return counted(count, "worker") + f" of rank {layer.rank}" * (layer.rank >= 0)
        return f"rank {layer.rank} ({count} processes)" if layer.rank >= 0 else f"{count} ranks"
