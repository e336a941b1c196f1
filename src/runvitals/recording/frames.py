"""Turns records into frames, in which nothing refers to another record."""

from collections.abc import Iterable, Iterator, Mapping

import msgspec

from runvitals.core.rates import Rates
from runvitals.core.snapshot import Metrics
from runvitals.recording import format
from runvitals.recording.events import Phase, Step
from runvitals.recording.format import DeviceRecord, ProcessRecord, Record
from runvitals.recording.series import Whole


class Context(Record, tag="context"):
    """What holds from earlier records. A part opens with it, so that it can be read alone."""

    columns: list[str] = []
    sources: format.Provenance | None = None
    processes: dict[int, ProcessRecord] = {}  # the living
    devices: dict[int, DeviceRecord] = {}
    step: Whole | None = None
    phases: list[Phase] = []  # of each thread that is in one, the latest to change last
    loop_threads: dict[int, int] = {}  # by PID, where it is not the main thread that marks steps

    def copy(self) -> "Context":
        changed_in_place = "processes", "devices", "loop_threads"
        return msgspec.structs.replace(self, **{k: {**getattr(self, k)} for k in changed_in_place})

    def is_of_the_loop(self, phase: Phase) -> bool:
        """Whether it is of the thread that marks steps, and not of one such as a prefetcher."""
        return phase.thread == self.loop_threads.get(phase.pid, 0)

    @property
    def phase(self) -> str | None:
        """The latest to be entered of those that are open. A side thread's is the last resort."""
        return max(reversed(self.phases), key=self.is_of_the_loop).name if self.phases else None


_NOT_EVENTS = format.Exit, DeviceRecord, format.Columns, format.Provenance, Context, format.Header


class Frame(msgspec.Struct):
    """The job at one time, and what has happened since the frame before.

    `context` is the decoder's own, so it holds only until the next frame is asked for.
    """

    context: Context
    t: float
    time: float | None = None  # None if the frame has no sample
    metrics: Metrics = {}
    rates: Metrics = {}
    devices: list[tuple[DeviceRecord, Metrics]] = []
    described: list[ProcessRecord] = []  # new, renamed, or after an exec
    ended: list[tuple[float, ProcessRecord]] = []
    events: list[Record] = []  # the job's own, deaths, the end, and any other kind
    cache: format.Cache | None = None
    rows: list[tuple[format.Rows, list[ProcessRecord | None]]] = []

    def processes(self) -> Iterator[tuple[float, ProcessRecord, Metrics]]:
        """Each row's time, process and figures. Unpacking them is most of a frame's cost."""
        for rows, processes in self.rows:
            for process, figures in zip(processes, _figures(rows.columns), strict=False):
                if process:
                    yield rows.t, process, figures


class Decoder:
    def __init__(self, header: format.Header) -> None:
        self.context = Context()
        self._rates = Rates(header.interval_seconds)
        self._t = 0.0

    def decode(self, records: Iterable[Record]) -> Iterator[Frame]:
        """A sample or a cache closes a frame, and so does the last of these records."""
        frame = None
        for record in records:
            frame = frame or Frame(self.context, self._t)
            self._add(frame, record)
            if isinstance(record, format.SampleRecord | format.Cache):
                yield frame
                frame = None
        if frame:
            yield frame

    def _add(self, frame: Frame, record: Record) -> None:
        context = self.context
        match record:
            case format.SampleRecord():
                frame.t, frame.time, self._t = record.t, record.time, record.t
                frame.metrics = _known(context.columns, record.values)
                frame.rates = self._rates.update(record.t, frame.metrics)
            case format.Rows():
                frame.rows.append((record, list(map(context.processes.get, record.ids))))
            case format.DeviceRows():
                pairs = zip(record.ids, _figures(record.columns), strict=False)
                frame.devices = [(context.devices[k], x) for k, x in pairs if k in context.devices]
                frame.t = record.t
            case format.Cache():
                frame.cache = record
            case _:
                if isinstance(record, ProcessRecord):
                    frame.described.append(record)
                elif isinstance(record, format.Exit) and record.id in context.processes:
                    frame.ended.append((record.t, context.processes[record.id]))
                elif not isinstance(record, _NOT_EVENTS):
                    frame.events.append(record)
                self.follow(record)
                frame.context = self.context

    def follow(self, record: Record) -> None:
        """Keep the context up to date."""
        context = self.context
        match record:
            case Step():
                context.step = record.step
                context.loop_threads.pop(record.pid, None)
                if record.thread:
                    context.loop_threads[record.pid] = record.thread
            case Phase(pid=pid, thread=thread):
                others = [p for p in context.phases if p.pid != pid or p.thread != thread]
                context.phases = [*others, record] if record.name else others
            case ProcessRecord():
                context.processes[record.id] = record
            case format.Exit():
                if process := context.processes.pop(record.id, None):
                    self._forget(process)
            case DeviceRecord():
                context.devices[record.id] = record
            case format.Columns():
                context.columns = record.names
            case format.Provenance():
                context.sources = record
            case Context():
                self.context = record

    def _forget(self, process: ProcessRecord) -> None:
        context = self.context
        if process.role != "main":  # whose phase stays, as the one in which the job ended
            context.phases = [phase for phase in context.phases if phase.pid != process.pid]
            context.loop_threads.pop(process.pid, None)


def _figures(columns: Mapping[str, list[float | None]]) -> Iterator[Metrics]:
    return (_known(columns, values) for values in zip(*columns.values(), strict=False))


def _known(names: Iterable[str], values: Iterable[float | None]) -> Metrics:
    return {name: value for name, value in zip(names, values, strict=False) if value is not None}
