"""Reads a stream, or a whole folder, while it is being written."""

import itertools
import os
from collections.abc import Callable, Iterator

from runvitals.recording.folders import part_name
from runvitals.recording.format import Record
from runvitals.recording.reader import parse_record, read_records


def follow(folder: str, stream: str, await_more: Callable[[], bool]) -> Iterator[Record]:
    """Every record, from the first. `await_more` pauses, and says if the writer is still there."""
    is_written = True

    def keep_waiting() -> bool:
        """True once more after the writer has gone, for its last words."""
        nonlocal is_written
        was_written, is_written = is_written, is_written and await_more()
        return was_written

    paths = (os.path.join(folder, part_name(stream, part)) for part in itertools.count())
    for path, following in itertools.pairwise(paths):
        while not _exists(path):
            if not keep_waiting():
                return
        try:
            file = open(path, "rb")  # noqa: SIM115
        except FileNotFoundError:  # it has been compressed, so it is whole
            yield from filter(None, read_records(path))
            continue
        with file:
            unfinished = b""
            while True:
                is_closed = _exists(following)  # asked first, so that nothing comes in between
                while chunk := file.read(1 << 16):
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    yield from filter(None, map(parse_record, lines))
                if is_closed:
                    break
                if not keep_waiting():
                    return


def _exists(path: str) -> bool:
    return os.path.exists(path) or os.path.exists(path + ".gz")
