"""When any process of a node was in each phase."""

from collections.abc import Hashable

_MOST_LANES = 8
_OTHERS = "other phases"


class Phases:
    def __init__(self, resolution_seconds: float) -> None:
        """Spells of one phase that are closer than that become one, so a rare phase stays."""
        self._resolution = resolution_seconds
        self._open: dict[Hashable, tuple[str, float]] = {}
        self._spells: dict[str, list[list[float]]] = {}

    def enter(self, process: Hashable, name: str, t: float) -> None:
        """The empty name leaves the process in none."""
        if left := self._open.pop(process, None):
            self._add(self._spells[left[0]], left[1], max(t, left[1]))
        if name:
            has_room = name in self._spells or len(self._spells) < _MOST_LANES - 1
            lane = name if has_room else _OTHERS
            self._spells.setdefault(lane, [])
            self._open[process] = lane, t

    def lanes(self) -> dict[str, list[list[float]]]:
        lanes: dict[str, list[list[float]]] = {}
        for name, spells in self._spells.items():
            for start, end in sorted(spells):
                self._add(lanes.setdefault(name, []), round(start, 3), round(end, 3))
        return lanes

    def _add(self, spells: list[list[float]], start: float, end: float) -> None:
        last = spells[-1] if spells else None
        if last and start <= last[1] + self._resolution and end >= last[0] - self._resolution:
            last[:] = min(last[0], start), max(last[1], end)
        else:
            spells.append([start, end])
