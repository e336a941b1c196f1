"""Appends records to one stream's files. Trouble with the disk costs one warning."""

import contextlib
import os
import threading
import time
import zlib
from collections.abc import Iterator

import msgspec

from runvitals.core.errors import reason_for
from runvitals.core.warn import warn_once
from runvitals.recording import bookmark
from runvitals.recording.folders import part_name
from runvitals.recording.format import LINE_BYTES, End, Header, Record, SampleRecord
from runvitals.recording.frames import Decoder
from runvitals.recording.masking import masked_record
from runvitals.recording.reserve import Reserve, has_room
from runvitals.recording.stream import Stream

_PART_BYTES = 8 << 20
_QUICKLY_READ_BYTES = 64 << 10  # this much of records needs no bookmark
_BOOKMARK_TIMES = 4  # a bookmark may be this many times as long as the records since the last
_RETRY_SECONDS = 2.0
_to_lines = msgspec.json.Encoder().encode_lines


class Writer:
    def __init__(self, folder: str | None, header: Header, part_bytes: int = _PART_BYTES) -> None:
        """Without a folder, records still add up in `stream`."""
        self.folder = folder
        self.stream = Stream(header)
        self.lock = threading.RLock()  # held while the files and `stream` change
        self.is_whole = True  # the files hold all that `stream` does
        self._decoder = Decoder(header)
        self._parts = 0
        self._part_bytes = part_bytes
        self._path = ""
        self._descriptor: int | None = None
        self._opening_size = self._size = 0  # the second is of what follows the opening
        self._records = self._checksum = 0  # of this part
        self._bookmarked_size, self._bookmark_spacing = 0, _QUICKLY_READ_BYTES
        self._retry_at = 0.0
        self._reserve = Reserve()
        self._unpacked: list[str] = []  # full parts
        self._packing: Iterator[None] = iter(())  # what is left to do of those

    @property
    def saved_folder(self) -> str | None:
        """The folder, once anything has been written there."""
        return self.folder if self._parts else None

    def write(self, records: list[Record]) -> None:
        with self.lock:
            self._write(records)

    def _write(self, records: list[Record]) -> None:
        records = [masked_record(record) for record in records]
        last = records[-1] if records else None
        is_last = isinstance(last, End)
        if self.folder is not None and (is_last or time.monotonic() >= self._retry_at):
            try:
                self._store(self.folder, _to_lines(records), is_last=is_last)
                self._records += len(records)
            except OSError as error:
                # The next part opens with a cache, so the summary loses nothing to the gap.
                self.close()
                self.is_whole = False
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                warn_cannot_record(self.folder, error)
        for frame in self._decoder.decode(records):
            self.stream.add(frame)
        if self._descriptor is not None and (is_last or isinstance(last, SampleRecord)):
            self._bookmark(is_last=is_last)

    def _bookmark(self, *, is_last: bool) -> None:
        """Leaves one if it is due. A large one is due less often, which bounds the cost."""
        unread = self._size - self._bookmarked_size
        if unread > self._bookmark_spacing or (is_last and self._size > _QUICKLY_READ_BYTES):
            self._bookmarked_size = self._size
            place = self._parts - 1, self._opening_size + self._size, self._records, self._checksum
            mark = bookmark.Bookmark(*place, self._decoder.context, self.stream.rollup)
            with contextlib.suppress(OSError):  # a summary only takes longer without it
                size = bookmark.leave(bookmark.beside(self._path), mark)
                self._bookmark_spacing = max(_QUICKLY_READ_BYTES, size // _BOOKMARK_TIMES)

    def open(self) -> None:
        """Start the first file now, and raise if that fails."""
        if self.folder is not None:
            self._store(self.folder, b"", is_last=False)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        self._finish(descriptor)

    def _finish(self, descriptor: int | None) -> None:
        """Closes a part, and completes any packing that is under way."""
        if descriptor is not None:
            self._reserve.release(descriptor)
            with contextlib.suppress(OSError):
                os.close(descriptor)
        with self.lock:
            for _ in self._packing:
                pass

    def _store(self, folder: str, lines: bytes, *, is_last: bool) -> None:
        if self._descriptor is not None:
            status = os.fstat(self._descriptor)
            if not status.st_nlink or status.st_size < self._opening_size + self._size:
                self.close()  # what follows needs a header and a context of its own
                self.is_whole = False
                what = "truncated" if status.st_nlink else "deleted"
                warn_once("record", f"the record in {folder} was {what}; only its summary is whole")
        # Making a folder again that the job has removed could break the job's own `mkdir`.
        if self._descriptor is None and (is_last or not self._parts):
            os.makedirs(folder, exist_ok=True)
        if self._descriptor is not None and self._size >= self._part_bytes and not is_last:
            self._rotate(folder, self._descriptor)
        descriptor = self._start_part(folder) if self._descriptor is None else self._descriptor
        _write_all(descriptor, lines)
        self._size += len(lines)
        self._checksum = zlib.crc32(lines, self._checksum)
        self._reserve.keep_ahead(descriptor, self._opening_size + self._size)
        next(self._packing, None)

    def _rotate(self, folder: str, full: int) -> None:
        """Starts the next part, and begins to pack the full one.

        Without room for that, the full one goes on for a while, since closing gives up its reserve.
        """
        from runvitals.recording.packing import pack_parts  # here, to keep the start quick

        path, may_go_on = self._path, self._size < 2 * self._part_bytes
        opening_and_packed = 2 * self._opening_size + self._part_bytes // 4
        if may_go_on and not has_room(full, opening_and_packed):
            return
        try:
            self._start_part(folder)
        except OSError:  # as under a quota, which the disk's free space does not show
            if may_go_on:
                return
            raise
        self._finish(full)
        self._unpacked.append(path)
        self._packing = pack_parts(self._unpacked)

    def _start_part(self, folder: str) -> int:
        header = msgspec.structs.replace(self.stream.header, part=self._parts)
        opening: list[Record] = [header]
        if self._parts or self.stream.rollup.samples:
            opening.append(self._decoder.context)
            cache = self.stream.cache()
            if len(cache.state) < LINE_BYTES - 100:
                opening.append(cache)
        path = os.path.join(folder, part_name(header.stream, header.part))
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
        try:
            _write_all(descriptor, lines := _to_lines(opening))
        except OSError:
            os.unlink(path)
            os.close(descriptor)
            raise
        self._descriptor, self._path, self._opening_size = descriptor, path, len(lines)
        self._size = self._bookmarked_size = 0
        self._records, self._checksum = len(opening), zlib.crc32(lines.partition(b"\n")[2])
        self._parts += 1
        return descriptor


def why_unwritable(folder: str, error: OSError) -> str:
    cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
    return f"cannot record to {folder} ({cause or reason_for(error)})"


def warn_cannot_record(folder: str, error: OSError) -> None:
    warn_once("record", f"{why_unwritable(folder, error)}; the job runs on")


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
