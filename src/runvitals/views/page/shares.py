"""Divides a job's total among its processes, so that the parts add up to it.

Pages that a fork inherited are its parent's. So a process that is not a fork gets its anonymous
memory, and forks divide the rest: first by what each is known to own, then by page faults.
"""

from collections import defaultdict
from functools import cached_property
from itertools import repeat
from typing import Any

from runvitals.recording.batches import Column
from runvitals.recording.blocks import Entry, RowTable
from runvitals.recording.format import ProcessRecord
from runvitals.views.page.layers import ChartLayers, Layer

Key = str | tuple[object, ...]  # a metric's name, or what else a series is known by
Values = dict[Key, Any]

SHARED_MEMORY, MAPPED_FILES = "shared memory", "mapped files"
TOTALS = "job.memory.used_bytes", "job.memory.unreclaimable_bytes", "job.memory.anonymous_bytes"
_HELD = "footprint_bytes", "anonymous_bytes", "rss_bytes"  # the first that is known counts
_UNSEEN = -1

_Group = tuple[Layer, int | None]  # and its rank
_Members = dict[_Group, tuple[list[int], list[int]]]  # the ids of all but forks, and of forks
_ById = dict[int, float]
_Claim = tuple[float, float, float]  # what is certain, what is likely, and page faults


class Claims:
    """What the processes held at one time. Few are drawn, so the sums wait until they are."""

    def __init__(self, held: _ById, faults: _ById, inherited: _ById, members: _Members) -> None:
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


class Processes:
    """Follows the rows of a stream's living processes."""

    def __init__(self, layers: ChartLayers, *, wants_files: bool) -> None:
        self._layers, self._wants_files = layers, wants_files
        self.has_ranks = layers.has_ranks
        self.figures_read = {*_HELD, "private_bytes", "minor_faults"}
        self.figures_read |= {"cpu_seconds"} if self.has_ranks else set()
        self.figures_read |= {"open_files", "open_files_limit"} if wants_files else set()
        self._table: RowTable | None = None  # of the latest rows
        self._columns: defaultdict[str, Column] = defaultdict(list)
        self._living: dict[int, ProcessRecord] = {}
        self._members: _Members | None = None
        self._ranks: dict[int, int] = {}
        self._held: _ById = {}
        self._faults: _ById = {}
        self._inherited: _ById = {}  # replaced, never changed, since claims share it
        self._private: dict[int, float | None] = {}
        self._cpu: dict[int, tuple[float, float | None, float | None]] = {}  # t, seconds, cores
        self._files: dict[int, tuple[float, float | None]] = {}  # and their limit

    def change(self, living: dict[int, ProcessRecord]) -> None:
        """Some have started, ended or been renamed."""
        self._living, self._members = living, None

    def add(self, rows: Entry) -> None:
        if rows.table is not self._table:
            self._table, self._columns = rows.table, _completed(rows.table)
        own, columns = slice(rows.start, rows.end), self._columns
        ids, held, private = (
            rows.table.ids[own],
            columns["held"][own],
            columns["private_bytes"][own],
        )
        if private != [*map(self._private.get, ids, repeat(_UNSEEN))]:
            self._inherit(ids, held, private)
        self._held.update(zip(ids, held))  # noqa: B905
        self._faults.update(zip(ids, columns["minor_faults"][own]))  # noqa: B905
        if self.has_ranks:
            for key, seconds in zip(ids, columns["cpu_seconds"][own], strict=False):
                t, old, _ = self._cpu.get(key, (rows.t, None, None))
                cores = None
                if rows.t > t and seconds is not None and old is not None:
                    cores = max(0, seconds - old) / (rows.t - t)
                self._cpu[key] = rows.t, seconds, cores
        if self._wants_files:
            counts, limits = columns["open_files"], columns["open_files_limit"]
            for key, count, limit in zip(ids, counts[own], limits[own], strict=False):
                self._files[key] = count or 0, limit

    def _inherit(self, ids: list[int], held: Column, private: Column) -> None:
        """A process is new, or its PSS has just been read."""
        inherited = self._inherited = {
            k: x for k, x in self._inherited.items() if k in self._private
        }
        for key, its_held, its_private in zip(ids, held, private, strict=False):
            if its_private not in (None, self._private.get(key)):
                inherited[key] = max(0, its_held - its_private)
            inherited.setdefault(key, its_held)
            self._private[key] = its_private

    def now(self) -> tuple[Claims, Values]:
        """With the series that come straight from the rows."""
        if self._members is None:
            self._members = self._regroup()
        values: Values = {}
        for key, rank in self._ranks.items():
            if key in self._cpu and (cores := self._cpu[key][2]) is not None:
                values["rank cores", rank] = values.get(("rank cores", rank), 0) + cores
        if self._files:
            count, limit = max(self._files.values(), key=lambda each: each[0])
            values |= {"open files": count, "open files limit": limit or None} if count else {}
        return Claims(
            self._held.copy(), self._faults.copy(), self._inherited, self._members
        ), values

    def _regroup(self) -> _Members:
        for states in (self._held, self._faults, self._private, self._cpu, self._files):
            for key in states.keys() - self._living.keys():
                del states[key]
        members: _Members = defaultdict(lambda: ([], []))
        self._ranks = {}
        for key, process in self._living.items():
            last = self._layers.at_last(process)
            is_fork = not process.command and process.role != "main"
            members[self._layers.of(last), last.rank][is_fork].append(key)
            if last.rank is not None:
                self._ranks[key] = last.rank
        return members


def name_of(key: Key) -> object:
    return key if isinstance(key, str) else key[0]


def _sum(claims: list[_Claim]) -> _Claim:
    certain, likely, faults = map(sum, zip((0, 0, 0), *claims, strict=True))
    return certain, likely, faults


def _completed(table: RowTable) -> defaultdict[str, Column]:
    """A column that it lacks is all None. In `held` and the page faults, None becomes 0."""
    count = len(table.ids)
    columns = defaultdict(lambda: [None] * count, table.columns)
    columns["held"] = _first_known([table.columns.get(name) for name in _HELD], count)
    columns["minor_faults"] = _first_known([table.columns.get("minor_faults")], count)
    return columns


def _first_known(choices: list[Column | None], count: int) -> Column:
    columns = [each for each in choices if each and len(each) >= count]
    if columns and None not in columns[0]:
        return columns[0]
    figures = zip(*columns, [0] * count, strict=False)
    return [next(value for value in each if value is not None) for each in figures]
