"""All the runs under a folder, as `list --json` prints them."""

import msgspec

from runvitals.recording.search import run_folders
from runvitals.views.listing.cache import ListedRun, cached_runs


class Listing(msgspec.Struct, omit_defaults=True):
    format: int
    runs: list[ListedRun]
    unreadable: dict[str, str] = {}  # why, by folder


def list_runs(top: str) -> Listing:
    listing, unread = Listing(1, []), []
    for folder in run_folders(top):
        if (runs := cached_runs(folder)) is None:
            unread.append(folder)
        listing.runs += runs or []
    if unread:  # the rules take longer to import than a thousand rows to read
        from runvitals.views.attempt import read_each
        from runvitals.views.listing.rows import read_runs

        for folder, read in zip(
            unread, read_each("reading new runs", read_runs, unread), strict=True
        ):
            if isinstance(read, str):
                listing.unreadable[folder.path] = read
            else:
                listing.runs += read
    listing.runs.sort(key=lambda run: (run.start_time, run.folder, run.run), reverse=True)
    return listing
