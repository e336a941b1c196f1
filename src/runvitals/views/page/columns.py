"""All that is drawn of one stream, as columns with a value for each sample."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from runvitals.recording.batches import Batch, Column
from runvitals.recording.blocks import Entry
from runvitals.recording.events import Phase
from runvitals.recording.format import DeviceRecord, Exit, ProcessRecord
from runvitals.recording.frames import Context
from runvitals.recording.stream import Stream
from runvitals.views.page.panels import PANELS, PEAK, PLOTTED, UNSEEN_PEAK
from runvitals.views.page.phases import PhaseIntervals
from runvitals.views.page.processes import Processes
from runvitals.views.page.shares import TOTALS, Key, Values

TOTAL, ESTIMATED = TOTALS[0], "job.memory.estimated"
PARTS = "parts"  # of the total: for each stream, its `Claims` and the values of `TOTALS`
_LIMIT, _HEADROOM = "job.memory.limit_bytes", "job.memory.headroom_bytes"
_MOVED = "job.io.moved_bytes"


class Samples(NamedTuple):
    t: list[float]  # since the attempt began
    columns: dict[Key, Column]


class StreamColumns:
    def __init__(
        self, stream: Stream, start_time: float, processes: Processes, phases: PhaseIntervals
    ) -> None:
        self._stream, self._offset = stream, stream.header.time - start_time
        self._processes, self._phases = processes, phases
        self._context = Context()
        self._state = processes.now()
        self._t = 0.0
        self._moved: float | None = None

    def read(self, batches: Iterable[Batch]) -> Iterator[Samples]:
        for batch in batches:
            columns, states = self._follow(batch)
            if batch.t:
                columns.update(batch.metrics.items())
                self._add_shares(columns, states)
                self._add_derived(columns, batch.t)
                yield Samples([t + self._offset for t in batch.t], columns)
        self._phases.leave(self._stream.header.stream, self._t + self._offset)

    def _follow(self, batch: Batch) -> tuple[dict[Key, Column], Column]:
        """What the records between samples give: columns, and the states of the processes."""
        context, count, name = self._context, len(batch.t), self._stream.header.stream
        columns: dict[Key, Column] = defaultdict(lambda: [None] * count)
        states = {}
        changed_at = None
        for index, record in batch.others:
            if changed_at is not None and changed_at < index:
                states[changed_at], changed_at = self._processes.now(), None
            if type(record) is Entry:
                if record.table.of == "rows":
                    self._processes.add(record)
                    changed_at = index
                elif count:
                    for key, value in _device_figures(record, context.devices):
                        columns[key][index] = value
                continue
            match record:
                case Phase():
                    self._phases.follow(name, record, self._offset)
                case DeviceRecord():
                    context.devices[record.id] = record
                case ProcessRecord():
                    context.processes[record.id] = record
                case Exit() if process := context.processes.pop(record.id, None):
                    self._phases.leave(name, record.t + self._offset, process.pid)
                case Context():
                    context.processes, context.devices = record.processes, record.devices
            if isinstance(record, (ProcessRecord, Exit, Context)):
                self._processes.change(context.processes)
                changed_at = index
        if changed_at is not None:
            states[changed_at] = self._processes.now()
        state = self._state
        each_state = [state := states.get(index, state) for index in range(count)]
        self._state = state
        return dict(columns), each_state

    def _add_shares(self, columns: dict[Key, Column], states: Column) -> None:
        if TOTAL not in columns:
            return
        unknown = [None] * len(states)
        claims = [each for each, _ in states]
        parts = list(zip(claims, *(columns.get(name, unknown) for name in TOTALS), strict=True))
        columns[PARTS] = [None if part[1] is None else (part,) for part in parts]
        if not any(values for _, values in states) and not self._processes.has_ranks:
            return
        rows: list[Values] = [
            {} if used is None else values | claims.ranks(used, held, anonymous)
            for (claims, used, held, anonymous), (_, values) in zip(parts, states, strict=True)
        ]
        columns |= as_columns(rows)

    def _add_derived(self, columns: dict[Key, Column], times: list[float]) -> None:
        unknown = [None] * len(times)
        limits, rooms = columns.get(_LIMIT, unknown), columns.get(_HEADROOM, unknown)
        columns["counted"] = [
            None if limit is None or room is None else limit - room
            for limit, room in zip(limits, rooms, strict=True)
        ]
        moved = [self._moved, *columns.get(_MOVED, unknown)]
        columns["job traffic"] = [
            None if old is None or new is None or new < old or t <= t0 else (new - old) / (t - t0)
            for old, new, t0, t in zip(moved, moved[1:], [self._t, *times], times, strict=False)
        ]
        self._t, self._moved = times[-1], moved[-1]
        rollup = self._stream.rollup
        if self._stream.header.mode == "run" and rollup.end and self._t == rollup.t:
            # The last sample has the peak of the largest process, but not when that was reached.
            peaks, total = columns.setdefault(PEAK, [*unknown]), columns.get(TOTAL, unknown)[-1]
            if rollup.peak and total != peaks[-1] == rollup.peak.bytes:
                columns[UNSEEN_PEAK] = [*unknown[1:], peaks[-1]]
            peaks[-1] = total


def figures_drawn(stream: Stream) -> set[str]:
    """The metrics to read. A fallback is left out if the stream has the first choice."""
    names = {*TOTALS, ESTIMATED, _HEADROOM, _MOVED}
    for first, *others in (plot.names for panel in PANELS for plot in panel.lines):
        names |= {first, *others} if stream.rollup.last(first) is None else {first}
    return names


def as_columns(rows: list[dict[Key, Any]]) -> dict[Key, Column]:
    return {key: [row.get(key) for row in rows] for key in set().union(*rows)}


def _device_figures(rows: Entry, devices: dict[int, DeviceRecord]) -> list[tuple[Key, Any]]:
    return [
        ((name, devices[key].uuid), value)
        for name, values in rows.table.columns.items()
        if name in PLOTTED
        for key, value in zip(rows.ids, values[rows.start : rows.end], strict=False)
        if key in devices
    ]
