"""All the runs under a folder, as `list --json` prints them."""

import math
import re

import msgspec

from runvitals.recording.search import RunFolder, run_folders
from runvitals.views.listing.cache import ListedRun, cached_runs

_Cached = tuple[RunFolder, list[ListedRun] | None]


class Listing(msgspec.Struct, omit_defaults=True):
    format: int
    runs: list[ListedRun]
    unreadable: dict[str, str] = {}  # why, by folder


def list_runs(top: str, lines: int | None = None) -> Listing:
    """With `lines`, runs that are too old for a table of that many lines may be left out."""
    listing, unread = Listing(1, []), []
    cached = [(folder, cached_runs(folder)) for folder in run_folders(top)]
    if lines and sum(runs is None for _, runs in cached) > lines:
        cached = _newest(cached, lines)
    for folder, runs in cached:
        unread += [folder] * (runs is None)
        listing.runs += runs or []
    if unread:  # the rules take longer to import than a thousand rows to read
        from runvitals.views.listing.rows import read_runs
        from runvitals.views.progress import read_each

        reads = read_each("reading new runs", read_runs, unread)
        for folder, read in zip(unread, reads, strict=True):
            if isinstance(read, str):
                listing.unreadable[folder.path] = read
            else:
                listing.runs += read
    listing.runs.sort(key=lambda run: (run.start_time, run.folder, run.run or 0), reverse=True)
    return listing


def _newest(folders: list[_Cached], lines: int) -> list[_Cached]:
    """The folders of the newest runs, found cheaply from their headers. An array is kept whole."""
    from runvitals.recording.jobs import read_headers

    def line_of(folder: RunFolder) -> str:
        return re.sub(r"(slurm-[0-9]+)_[0-9]+$", r"\1", folder.path)

    started: dict[str, float] = {}
    for folder, runs in folders:
        times = (
            [r.start_time for r in runs] if runs else [h.time for h in read_headers(folder.path)]
        )
        if times:
            started[line_of(folder)] = max(*times, started.get(line_of(folder), -math.inf))
    older = set(sorted(started, key=lambda line: (started[line], line))[:-lines])
    return [each for each in folders if line_of(each[0]) not in older]
