"""When any process was in each phase."""

from collections.abc import Hashable

Spells = list[list[float]]

_MOST_NAMES, _MOST_LANES = 200, 8
_OTHERS = "other phases"


class Phases:
    def __init__(self, resolution_seconds: float) -> None:
        """Spells of one phase that are closer than that become one, so a rare phase stays."""
        self._resolution = resolution_seconds
        self._open: dict[Hashable, tuple[str, float]] = {}
        self._spells: dict[str, Spells] = {}

    def enter(self, process: Hashable, name: str, t: float) -> None:
        """The empty name leaves the process in none."""
        if left := self._open.pop(process, None):
            self._add(self._spells[left[0]], left[1], max(t, left[1]))
        if name:
            name = name if name in self._spells or len(self._spells) < _MOST_NAMES else _OTHERS
            self._spells.setdefault(name, [])
            self._open[process] = name, t

    @staticmethod
    def lanes(nodes: "list[Phases]", wanted: list[str | None]) -> dict[str, Spells]:
        """In order of appearance. When there are too many, the wanted keep their own."""
        names = list(dict.fromkeys(name for node in nodes for name in node._spells))
        own = sorted(names, key=lambda name: name not in wanted)
        own = own[: _MOST_LANES - (len(names) > _MOST_LANES)]
        spells = sorted(
            (start, end, name if name in own else _OTHERS)
            for node in nodes
            for name, times in node._spells.items()
            for start, end in times
        )
        lanes: dict[str, Spells] = {}
        for start, end, lane in spells:
            nodes[0]._add(lanes.setdefault(lane, []), round(start, 3), round(end, 3))
        return lanes

    def _add(self, spells: Spells, start: float, end: float) -> None:
        last = spells[-1] if spells else None
        if last and start <= last[1] + self._resolution and end >= last[0] - self._resolution:
            last[:] = min(last[0], start), max(last[1], end)
        else:
            spells.append([start, end])
