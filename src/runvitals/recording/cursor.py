"""Reads a stream as frames, whether it is finished or still being written."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping

from runvitals.recording.bookmark import Bookmark, checksum
from runvitals.recording.folders import part_name
from runvitals.recording.format import Header
from runvitals.recording.frames import Decoder, Frame
from runvitals.recording.parts import open_part
from runvitals.recording.reader import FileReader
from runvitals.recording.rollup import Rollup


class Cursor:
    def __init__(self, header: Header, first_part: int = 0) -> None:
        self.files: dict[int, FileReader] = {}  # by part, for those that it has reached
        self._decoder = Decoder(header)
        self._part = first_part

    def skip_to(self, mark: Bookmark, path: str) -> None:
        self._part, self._decoder.context = mark.part, mark.context
        self.files[mark.part] = FileReader(path, mark.offset, mark.records)

    def bookmark(self, rollup: Rollup) -> Bookmark:
        """`rollup` is of the frames so far."""
        file = self.files[self._part]
        place = self._part, file.offset, file.passed, checksum(file.path, file.offset)
        return Bookmark(*place, self._decoder.context, rollup)

    def frames(self, paths: Mapping[int, str]) -> Iterator[Frame]:
        """The frames not yet read. `paths` has the stream's files by part, as they are now."""
        for part in sorted(part for part in paths if part >= self._part):
            self._part, file = part, self.files.setdefault(part, FileReader(paths[part]))
            with contextlib.suppress(FileNotFoundError):  # old parts may be deleted at any time
                yield from self._decoder.decode(file.records())


def follow(
    folder: str, stream: str, await_more: Callable[[], bool]
) -> tuple[Header, Iterator[Frame]] | None:
    """A stream from its start, as it is written. None if it never begins.

    `await_more` pauses, and says whether the writer is still there.
    """
    listings = _listings(folder, stream, await_more)
    for paths in listings:
        if paths and (part := open_part(paths[0])) and part.header:
            batches = map(Cursor(part.header).frames, itertools.chain([paths], listings))
            return part.header, itertools.chain.from_iterable(batches)
    return None


def _listings(folder: str, stream: str, await_more: Callable[[], bool]) -> Iterator[dict[int, str]]:
    """A stream's files, again after each pause, and once more after its writer has gone."""
    paths: dict[int, str] = {}
    for _ in itertools.chain([True], iter(await_more, False), [False]):
        for part in itertools.count(len(paths)):
            path = os.path.join(folder, part_name(stream, part))
            if not _has_begun(path):
                break
            paths[part] = path
        yield paths


def _has_begun(path: str) -> bool:
    """A writer removes a part that it could not write to, and goes on in the one before."""
    with contextlib.suppress(OSError):
        return os.path.getsize(path) > 0
    return os.path.exists(path + ".gz")
