"""Follows the latest figures of a stream's living processes, from one sample to the next."""

from collections import defaultdict
from itertools import repeat

from runvitals.recording.batches import Column
from runvitals.recording.blocks import Entry, RowTable
from runvitals.recording.format import ProcessRecord
from runvitals.views.page.layers import ChartLayers
from runvitals.views.page.shares import ById, Claims, Members, Values

_HELD = "footprint_bytes", "anonymous_bytes", "rss_bytes"  # the first that is known counts
_UNSEEN = -1


class Processes:
    def __init__(self, layers: ChartLayers, *, wants_files: bool) -> None:
        self._layers, self._wants_files = layers, wants_files
        self.has_ranks = layers.has_ranks
        self.figures_read = {*_HELD, "private_bytes", "minor_faults"}
        self.figures_read |= {"cpu_seconds"} if self.has_ranks else set()
        self.figures_read |= {"open_files", "open_files_limit"} if wants_files else set()
        self._table: RowTable | None = None  # of the latest rows
        self._columns: defaultdict[str, Column] = defaultdict(list)
        self._living: dict[int, ProcessRecord] = {}
        self._members: Members | None = None
        self._ranks: dict[int, int] = {}
        self._held: ById = {}
        self._faults: ById = {}
        self._inherited: ById = {}  # replaced, never changed, since claims share it
        self._private: dict[int, float | None] = {}
        self._cpu: dict[int, tuple[float, float | None, float | None]] = {}  # t, seconds, cores
        self._files: dict[int, tuple[float, float | None]] = {}  # open files, and their limit

    def change(self, living: dict[int, ProcessRecord]) -> None:
        """Call this when some have started, ended or been renamed."""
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
        """Notes what each shares with its parent, when it is new or its PSS has just been read."""
        inherited = self._inherited = {
            k: x for k, x in self._inherited.items() if k in self._private
        }
        for key, its_held, its_private in zip(ids, held, private, strict=False):
            if its_private not in (None, self._private.get(key)):
                inherited[key] = max(0, its_held - its_private)
            inherited.setdefault(key, its_held)
            self._private[key] = its_private

    def now(self) -> tuple[Claims, Values]:
        """What the processes hold, and the values of the ranks' cores and of open files."""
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

    def _regroup(self) -> Members:
        for states in (self._held, self._faults, self._private, self._cpu, self._files):
            for key in states.keys() - self._living.keys():
                del states[key]
        members: Members = defaultdict(lambda: ([], []))
        self._ranks = {}
        for key, process in self._living.items():
            last = self._layers.last_record(process)
            is_fork = not process.command and process.role != "main"
            members[self._layers.of(last), last.rank][is_fork].append(key)
            if last.rank is not None:
                self._ranks[key] = last.rank
        return members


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
