"""One of a recording's tables as CSV. Its columns are the same for every recording."""

import csv
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone
from typing import Any, TextIO

from runvitals.core.rates import ColumnRates
from runvitals.core.text import printable
from runvitals.recording.blocks import unpack_columns
from runvitals.recording.tables import COMMON, TABLES, Replay, SeriesTable, Stretch

# Where a decimal has a comma, a spreadsheet begins a new cell after each semicolon.
_BEFORE_A_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
_EPOCH = datetime.fromtimestamp(0, timezone.utc)


def write_csv(file: TextIO, table: SeriesTable, replays: Iterable[Replay]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*COMMON, *table.labels, *table.figures])
    for replay in replays:
        rates = ColumnRates(replay.header.interval_seconds, table.figures)
        for stretch in table.stretches(replay, unpack_columns):
            figures = stretch.figures
            if table is TABLES["samples"]:
                figures |= rates.update(stretch.elapsed_seconds, figures)
            unknown = [None] * len(stretch.subjects)
            columns = (_rounded(figures.get(name, unknown)) for name in table.figures)
            rows = zip(_labels(table, replay, stretch), *columns, strict=True)
            writer.writerows(row[0] + row[1:] for row in rows if row[0])


def _labels(table: SeriesTable, replay: Replay, stretch: Stretch) -> Iterator[tuple[Any, ...]]:
    """The cells before each row's figures. They are empty for a row that is left out."""
    common = replay.attempt, replay.header.node
    subjects = {id(each): each for each in stretch.subjects if each is not None}
    cells = {key: _cells(common + table.describe(each)) for key, each in subjects.items()}
    keys = map(id, stretch.subjects)
    by_record = stretch.time, stretch.elapsed_seconds, stretch.sizes, *stretch.facts
    for time, elapsed, size, *its_facts in zip(*by_record, strict=True):
        facts = _cells(its_facts)
        moment = _EPOCH + timedelta(milliseconds=round(time * 1000))
        times = moment.isoformat(timespec="milliseconds"), repr(elapsed)
        for key in itertools.islice(keys, size):
            yield times + cells[key] + facts if key in cells else ()


def _cells(labels: Iterable[Any]) -> tuple[Any, ...]:
    return tuple([_as_text(each) if isinstance(each, str) else each for each in labels])


def _rounded(values: list[Any]) -> list[Any]:
    if float not in map(type, values):
        return values
    return [None if value is None else round(value, 6) for value in values]


@functools.lru_cache(maxsize=1024)
def _as_text(text: str) -> str:
    return _BEFORE_A_FORMULA.sub(r"\1'", printable(text))
