"""Divides a job's total among its processes, so that the parts add up to it.

Pages that a fork inherited are its parent's. So a process that is not a fork gets its anonymous
memory, and forks divide the rest: first by what each is known to own, then by page faults.
"""

from collections import defaultdict
from functools import cached_property
from typing import Any

from runvitals.views.page.layers import Layer

Key = str | tuple[object, ...]  # a metric's name, or what else a series is known by
Values = dict[Key, Any]

SHARED_MEMORY, MAPPED_FILES = "shared memory", "mapped files"
TOTALS = "job.memory.used_bytes", "job.memory.unreclaimable_bytes", "job.memory.anonymous_bytes"

_Group = tuple[Layer, int | None]  # and its rank
Members = dict[_Group, tuple[list[int], list[int]]]  # the ids of all but forks, and of forks
ById = dict[int, float]
# What processes other than forks hold, what forks are known to own, and the forks' page faults,
# by which the rest is divided.
_Claim = tuple[float, float, float]


class Claims:
    """What the processes held at one time. Few samples are drawn, so the sums are lazy."""

    def __init__(self, held: ById, faults: ById, inherited: ById, members: Members) -> None:
        self._held, self._faults, self._inherited, self._members = held, faults, inherited, members

    @cached_property
    def _by_group(self) -> dict[_Group, _Claim]:
        claims, held, faults, inherited = {}, self._held, self._faults, self._inherited
        for group, (own, forks) in self._members.items():
            certain = [held[key] for key in own if key in held]
            likely: float = 0
            weight: float = 0
            for key in forks:
                if key in held:
                    weight += faults[key] + 1
                    if (gain := held[key] - inherited.get(key, 0)) > 0:
                        likely += gain
            if certain or weight:
                claims[group] = sum(certain), likely, weight
        return claims

    @cached_property
    def _by_rank(self) -> dict[Key, _Claim]:
        claims = defaultdict(list)
        for (_, rank), claim in self._by_group.items():
            claims[rank].append(claim)
        return {("rank memory", n): _sum(each) for n, each in claims.items() if n is not None}

    @cached_property
    def _in_all(self) -> _Claim:
        return _sum([*self._by_group.values()])

    def layers(self, used: float, held: float | None, anonymous: float | None) -> Values:
        """The arguments are the values of `TOTALS`."""
        held = used if held is None else held
        values: Values = defaultdict(int)
        if anonymous is not None:
            values[SHARED_MEMORY], values[MAPPED_FILES] = held - anonymous, used - held
        for (layer, _), share in self._shares(self._by_group, held, anonymous):
            values[layer] += share
        return values

    def ranks(self, used: float, held: float | None, anonymous: float | None) -> Values:
        return dict(self._shares(self._by_rank, used if held is None else held, anonymous))

    def _shares(
        self, claims: dict[Any, _Claim], held: float, anonymous: float | None
    ) -> list[tuple[Any, int]]:
        pool = held if anonymous is None else anonymous
        certain, likely, faults = self._in_all
        to_certain = min(certain, pool) if faults else pool
        to_likely = min(likely, pool - to_certain)
        by_certain, by_likely = to_certain / (certain or 1), to_likely / (likely or 1)
        by_faults = (pool - to_certain - to_likely) / (faults or 1)
        return [
            (key, round(certain * by_certain + likely * by_likely + faults * by_faults))
            for key, (certain, likely, faults) in claims.items()
        ]


def name_of(key: Key) -> object:
    return key if isinstance(key, str) else key[0]


def _sum(claims: list[_Claim]) -> _Claim:
    certain, likely, faults = map(sum, zip((0, 0, 0), *claims, strict=True))
    return certain, likely, faults
