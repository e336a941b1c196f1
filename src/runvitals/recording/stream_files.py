"""The files of one stream, and the latest place in them from which it can be folded."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from runvitals.recording import bookmark
from runvitals.recording.cursor import Cursor
from runvitals.recording.format import Cache
from runvitals.recording.parts import Part
from runvitals.recording.reader import first_lines, parse_line
from runvitals.recording.rollup import VERSION
from runvitals.recording.stream import Damage, open_cache

_QUICKLY_FOLDED_BYTES = 1 << 20


class StreamFiles:
    def __init__(self, parts: list[Part]) -> None:
        header = min(parts, key=lambda part: bool(part.damage)).header
        assert header
        self.header = header  # an undamaged one, if any part has that
        self.paths = {part.header.part: part.path for part in parts if part.header}
        self.in_order = [path for _, path in sorted(self.paths.items())]
        self._parts = parts

    def damage(self) -> list[Damage]:
        """What was found wrong with the headers."""
        return [Damage(part.path, part.damage) for part in self._parts if part.damage]

    def size(self) -> int:
        with contextlib.suppress(OSError):  # a part may just have been packed
            return sum(os.path.getsize(part.path) for part in self._parts)
        return 0

    def lacks_a_bookmark(self) -> bool:
        return not any(map(os.path.isfile, self._bookmark_files()))

    def find_bookmark(self, kind: type[bookmark.Bookmark]) -> bookmark.Bookmark | None:
        """The recorder's, or else one that an earlier reader has left."""
        path, part = self.in_order[-1], max(self.paths)
        found = (bookmark.find(file, path, part, kind) for file in self._bookmark_files())
        return next(filter(None, found), None)

    def readers_bookmark_file(self) -> str | None:
        """Where a reader keeps its bookmark. None for a stream that is too short to need one."""
        is_long = are_slow_to_fold([self])
        return bookmark.in_users_cache(self.header, self.in_order) if is_long else None

    def cursor_at_latest_cache(self) -> Cursor:
        """At the latest part that opens with a cache of this version, or else at the start."""
        later = sorted((part for part in self.paths if part != 0), reverse=True)
        return Cursor(self.header, next((n for n in later if _has_fresh_cache(self.paths[n])), 0))

    def _bookmark_files(self) -> Iterator[str]:
        yield bookmark.beside(self.in_order[-1])
        yield from filter(None, [self.readers_bookmark_file()])


def are_slow_to_fold(streams: Iterable[StreamFiles]) -> bool:
    return sum(files.size() for files in streams) > _QUICKLY_FOLDED_BYTES


def _has_fresh_cache(path: str) -> bool:
    try:
        records = [each for line in first_lines(path, 4) for each in parse_line(line) or []]
    except FileNotFoundError:
        return False
    cache = records[2] if len(records) > 3 else None  # after the header and the context
    return isinstance(cache, Cache) and cache.version == VERSION and open_cache(cache) is not None
