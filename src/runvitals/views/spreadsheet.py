"""One of a recording's tables as CSV. Its columns are the same for every recording."""

import csv
import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from typing import TextIO

from runvitals.core.text import printable
from runvitals.recording.tables import Replay, SeriesTable

# Where a decimal has a comma, a spreadsheet begins a new cell after each semicolon.
_BEFORE_A_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
_EPOCH = datetime.fromtimestamp(0, timezone.utc)


def write_csv(file: TextIO, table: SeriesTable, replays: Iterable[Replay]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*table.labels, *table.figures])
    for row in table.rows(replays):
        time = _EPOCH + timedelta(milliseconds=round(row["time"] * 1000))
        row["time"] = time.isoformat(timespec="milliseconds")
        labels = (_as_text(x) if isinstance(x, str) else x for x in map(row.get, table.labels))
        figures = (round(x, 6) if isinstance(x, float) else x for x in map(row.get, table.figures))
        writer.writerow([*labels, *figures])


def _as_text(text: str) -> str:
    return _BEFORE_A_FORMULA.sub(r"\1'", printable(text))
