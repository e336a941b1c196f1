"""Which processes share a layer of the memory chart."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from runvitals.core.units import counted
from runvitals.recording.format import ProcessRecord
from runvitals.recording.rollup import Life
from runvitals.views.labels import role_label

_MOST_LAYERS = 10
_LARGE_OTHERS, _LARGE_SHARE = 3, 0.2  # of the largest process


class Layer(NamedTuple):
    """Layers sort in the order of stacking. `rank` or `pid` is -1 if the layer mixes several."""

    order: int
    rank: int = -1
    pid: int = -1


_MAIN, _RANKS, _WORKERS, _OTHERS = range(4)
_ORDER = {"main": _MAIN, "rank": _RANKS, "worker": _WORKERS}


# Each is coarser than the one before.
_GROUPINGS: list[Callable[[Layer], Layer]] = [
    lambda own: own,
    lambda own: Layer(_OTHERS) if own.order == _OTHERS else own,
    lambda own: Layer(_OTHERS) if own.order == _OTHERS else own._replace(pid=-1),
    lambda own: own._replace(pid=-1) if own.order < _WORKERS else Layer(own.order),
    lambda own: Layer(own.order),
]


class ChartLayers:
    def __init__(self, lives: list[Life], blamed: set[int]) -> None:
        """The PIDs in `blamed` get layers of their own. A process is shown in its last role."""
        self._last = {(p.pid, p.started_seconds): p for p in (life.process for life in lives)}
        self.has_ranks = any(process.rank is not None for process in self._last.values())
        self._kept_apart = blamed | _large_others(lives)
        for grouping in _GROUPINGS:
            self._grouping = grouping
            self._members: dict[Layer, list[Life]] = {}
            for life in lives:
                self._members.setdefault(self.of(life.process), []).append(life)
            if len(self._members) <= _MOST_LAYERS + len(self._kept_apart):
                break

    def last_record(self, process: ProcessRecord) -> ProcessRecord:
        return self._last.get((process.pid, process.started_seconds), process)

    def of(self, process: ProcessRecord) -> Layer:
        last = self.last_record(process)
        rank = -1 if last.rank is None else last.rank
        own = Layer(_ORDER.get(last.role, _OTHERS), rank, last.pid)
        if process.pid not in self._kept_apart:
            return self._grouping(own)
        return own._replace(order=_RANKS) if own.order == _OTHERS else own  # under its workers

    def rank_of(self, layer: Layer) -> int | None:
        """The rank whose own process the layer holds. None for a rank's workers or helpers."""
        roles = {life.process.role for life in self._members.get(layer, [])}
        return layer.rank if layer.rank >= 0 and roles & {"main", "rank"} else None

    def label(self, layer: Layer) -> str:
        lives = self._members.get(layer, [])
        if (count := len(lives)) == 1:
            process = lives[0].process
            name = role_label(process.role, process.rank)
            return f"{name if process.role in _ORDER else process.name}, pid {process.pid}"
        if not count:  # a roll-up forgets small processes once thousands have ended
            return "short-lived processes"
        if layer.order == _OTHERS:
            return f"{count} other processes"
        if layer.order == _WORKERS:
            workers = counted(count, "worker") + f" of rank {layer.rank}" * (layer.rank >= 0)
            at_once = _most_at_once(lives)
            return workers + f", {at_once} at a time" * (at_once < count)
        return f"rank {layer.rank} ({count} processes)" if layer.rank >= 0 else f"{count} ranks"


def _large_others(lives: list[Life]) -> set[int]:
    """The PIDs of large processes without a role, such as a trainer that a shell has started."""
    sizes = [(life.highest.get("peak_rss_bytes", 0), life.process) for life in lives]
    sizes.sort(key=lambda pair: -pair[0])
    large = (process for size, process in sizes if size > sizes[0][0] * _LARGE_SHARE)
    return set([process.pid for process in large if process.role not in _ORDER][:_LARGE_OTHERS])


def _most_at_once(lives: list[Life]) -> int:
    changes = [(life.process.t, 1) for life in lives]
    changes += [(life.exit_t, -1) for life in lives if life.exit_t is not None]
    return max(itertools.accumulate(change for _, change in sorted(changes)))
