"""A recording's series as pandas tables."""

import itertools

from runvitals.core.errors import InputError
from runvitals.recording.tables import TABLES, Replay

try:
    import pandas
except ImportError as error:
    raise ImportError("to_pandas() needs pandas: pip install pandas") from error

_ROWS_PER_CHUNK = 20_000  # rows as dicts take many times the room of a DataFrame
_WHOLE_NUMBERS = ("attempt", "rank", "step", "pid", "index")


def dataframe(name: str, by_run: dict[int, list[Replay]]) -> pandas.DataFrame:
    """With several runs, the rows have a `run` too."""
    if (table := TABLES.get(name)) is None:
        raise InputError(f"there is no table {name!r}; choose from {', '.join(TABLES)}")
    rows = (
        row | {"run": run} if len(by_run) > 1 else row
        for run, replays in by_run.items()
        for row in table.rows(replays)
    )
    chunks = iter(lambda: list(itertools.islice(rows, _ROWS_PER_CHUNK)), [])
    result = pandas.concat([*map(pandas.DataFrame, chunks)] or [pandas.DataFrame()])
    known = [*table.labels, *(name for name in table.figures if name in result)]
    result = result.reindex(columns=[*known, *(name for name in result if name not in known)])
    result["time"] = pandas.to_datetime(result["time"], unit="s", utc=True).dt.round("ms")
    result = result.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in result})
    return result.sort_values(["attempt", "node"], kind="stable", ignore_index=True)
