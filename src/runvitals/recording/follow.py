"""Reads a stream, or a whole folder, while it is being written."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator

import msgspec

from runvitals.recording.folders import PART_NAME, part_name
from runvitals.recording.format import Header, Record
from runvitals.recording.load import Recording, find_parts, opens_with_rollup
from runvitals.recording.reader import Part, open_part, parse_record, read_records
from runvitals.recording.stream import Stream
from runvitals.sources import presence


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
            if recorder := header.recorder:  # asked first, as its ending is written by then
                identity = presence.Identity(*msgspec.structs.astuple(recorder))
                stream.recorder_alive = presence.is_alive(identity)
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
