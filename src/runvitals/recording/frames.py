"""A recording's series as pandas tables."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from runvitals.model.catalogue import DEVICE_METRICS, METRICS, PROCESS_METRICS
from runvitals.model.errors import InputError
from runvitals.model.rates import Rates
from runvitals.model.snapshot import Metrics
from runvitals.recording import format
from runvitals.recording.reader import read_records
from runvitals.recording.stream import Stream

try:
    import pandas
except ImportError as error:
    raise ImportError("to_pandas() needs pandas: pip install pandas") from error

Row = dict[str, Any]
Records = Iterable[format.Record | None]

_ROWS_PER_CHUNK = 20_000  # rows as dicts take many times the room of a frame
_COMMON = ["time", "elapsed_seconds", "attempt", "node"]
_WHOLE_NUMBERS = ("attempt", "rank", "step", "pid", "index")


def frame(table: str, streams: list[tuple[int, format.Header, list[str]]]) -> pandas.DataFrame:
    """`streams` has each stream's attempt number, header and files."""
    if table not in _TABLES:
        raise InputError(f"there is no table {table!r}; choose from {', '.join(_TABLES)}")
    read_rows, labels, figures = _TABLES[table]
    rows = (
        {"time": header.time + row["elapsed_seconds"], "attempt": attempt, "node": header.node}
        | row
        for attempt, header, files in streams
        for row in read_rows(header, itertools.chain.from_iterable(map(read_records, files)))
    )
    chunks = iter(lambda: list(itertools.islice(rows, _ROWS_PER_CHUNK)), [])
    result = pandas.concat([*map(pandas.DataFrame, chunks)] or [pandas.DataFrame()])
    known = [*_COMMON, *labels, *(name for name in figures if name in result)]
    result = result.reindex(columns=[*known, *(name for name in result if name not in known)])
    result["time"] = pandas.to_datetime(result["time"], unit="s", utc=True).dt.round("ms")
    result = result.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in result})
    return result.sort_values(["attempt", "node"], kind="stable", ignore_index=True)


def _samples(header: format.Header, records: Records) -> Iterator[Row]:
    stream, rates = Stream(header), Rates(header.interval_seconds)
    for record in filter(None, records):
        if isinstance(record, format.Sample):
            metrics = format.named(stream.rollup.columns, record)
            yield {
                "time": record.time,
                "elapsed_seconds": record.t,
                "rank": header.rank,
                "step": stream.rollup.step,
                "phase": stream.phase,
                **_figures(metrics),
                **rates.update(record.t, metrics),
            }
        elif not isinstance(record, format.Rows | format.DeviceRows):
            stream.add(record)


def _processes(header: format.Header, records: Records) -> Iterator[Row]:
    stream = Stream(header)
    for record in filter(None, records):
        if isinstance(record, format.Rows):
            for key, figures in format.each_row(record):
                if life := stream.rollup.lives.get(key):
                    labels = {name: getattr(life.process, name) for name in _PROCESS_LABELS}
                    yield {"elapsed_seconds": record.t, **labels, **_figures(figures)}
        elif not isinstance(record, format.Sample | format.DeviceRows):
            stream.add(record)


def _devices(header: format.Header, records: Records) -> Iterator[Row]:
    stream = Stream(header)
    for record in filter(None, records):
        if isinstance(record, format.DeviceRows):
            for key, figures in format.each_row(record):
                if life := stream.rollup.devices.get(key):
                    device = life.device
                    values = (
                        device.uuid,
                        device.type,
                        device.index,
                        device.name,
                        header.rank,
                        stream.rollup.step,
                    )
                    labels = dict(zip(_DEVICE_LABELS, values, strict=True))
                    yield {"elapsed_seconds": record.t, **labels, **_figures(figures)}
        elif not isinstance(record, format.Sample | format.Rows):
            stream.add(record)


def _marks(_: format.Header, records: Records) -> Iterator[Row]:
    for record in records:
        if isinstance(record, format.Step):
            yield {"elapsed_seconds": record.t, "pid": record.pid, "step": record.step}
        elif isinstance(record, format.Phase):
            yield {"elapsed_seconds": record.t, "pid": record.pid, "phase": record.name}


def _figures(metrics: Metrics) -> Metrics:
    """In a damaged file, a figure may have the name of a label."""
    return {name: value for name, value in metrics.items() if name not in _LABELS}


_PROCESS_LABELS = ["pid", "started_seconds", "name", "role", "rank"]
_DEVICE_LABELS = ["id", "kind", "index", "name", "rank", "step"]
_LABELS = {*_COMMON, *_PROCESS_LABELS, *_DEVICE_LABELS, "phase"}
_TABLES: dict[
    str, tuple[Callable[[format.Header, Records], Iterator[Row]], list[str], list[str]]
] = {
    "samples": (_samples, ["rank", "step", "phase"], list(METRICS)),
    "processes": (_processes, _PROCESS_LABELS, list(PROCESS_METRICS)),
    "devices": (_devices, _DEVICE_LABELS, list(DEVICE_METRICS)),
    "marks": (_marks, ["pid", "step", "phase"], []),
}
