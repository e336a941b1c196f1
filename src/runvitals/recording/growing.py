"""A recording that is read again and again while it grows."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator

from runvitals.recording.folders import PART_NAME
from runvitals.recording.format import Header, Record
from runvitals.recording.load import Recording, find_parts, opens_with_rollup, recorder_lives
from runvitals.recording.reader import Part, open_part, parse_record, read_records
from runvitals.recording.stream import Stream


class GrowingRecording(Recording):
    """Each stream is read from its latest roll-up, and from then on only what is added to it."""

    def __init__(self, folder: str, new_stream: Callable[[Header], Stream]) -> None:
        self._parts = find_parts(folder)
        self._new_stream = new_stream
        self._tails: dict[str, _Tail] = {}
        super().__init__(folder, self._parts)

    def refresh(self) -> None:
        """Let `attempts` take in what has been written since."""
        if os.path.isfile(self.folder):
            self._parts = find_parts(self.folder)
        else:
            self._parts = [part for part in self._parts if part.header]
            self._parts += self._new_parts()
        super().__init__(self.folder, self._parts)
        vars(self).pop("attempts", None)

    def _new_parts(self) -> list[Part]:
        known = {part.path.removesuffix(".gz") for part in self._parts}
        names = filter(PART_NAME.fullmatch, os.listdir(self.folder))
        paths = {os.path.join(self.folder, name).removesuffix(".gz") for name in names}
        return list(filter(None, map(open_part, sorted(paths - known))))

    def _summarise(self, header: Header) -> Stream:
        files = [path.removesuffix(".gz") for path in self._files(header)]
        if (tail := self._tails.get(header.stream)) is None:
            start = next(filter(opens_with_rollup, reversed(files)), files[0])
            tail = self._tails[header.stream] = _Tail(self._new_stream(header), start)
        stream = tail.stream
        if stream.rollup.end is None:
            stream.recorder_alive = recorder_lives(header)
            for path in files[files.index(tail.path) :]:
                with contextlib.suppress(FileNotFoundError):  # the next has a roll-up of it
                    tail.read(path)
        return stream


class _Tail:
    """How far a stream has been read. Files are opened anew, which is when NFS looks for news."""

    def __init__(self, stream: Stream, path: str) -> None:
        self.stream, self.path = stream, path
        self._offset: int | None = 0  # None once the file is known to be whole
        self._records = 0

    def read(self, path: str) -> None:
        if path != self.path:
            self.path, self._offset, self._records = path, 0, 0
        for record in filter(None, self._news()):
            self.stream.add(record)
            self._records += 1

    def _news(self) -> Iterator[Record | None]:
        if self._offset is None:
            return
        with contextlib.suppress(FileNotFoundError), open(self.path, "rb") as file:
            if file.read(1) in (b"{", b""):
                file.seek(self._offset)
                for line in file:
                    if not (record := parse_record(line)) and not line.endswith(b"\n"):
                        break  # the rest of it is yet to come
                    self._offset += len(line)
                    yield record
                return
        self._offset = None  # it has been compressed, or is a copy in another encoding
        yield from itertools.islice(filter(None, read_records(self.path)), self._records, None)
