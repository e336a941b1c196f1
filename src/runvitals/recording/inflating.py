"""Inflates the next few parts on threads, while their reader decodes the one before.

zlib gives up the GIL, so this uses a second core in a user's program, where a fork is not safe.
"""

import contextlib
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from runvitals.recording.format import GZIP

_THREADS, _PARTS_AHEAD = 2, 2
_MOST_BYTES = 16 << 20  # a recorder's parts are shorter, but for one with a large cache


class Inflater(contextlib.AbstractContextManager["Inflater"]):
    def __init__(self, paths: list[str]) -> None:
        """`paths` are in the order in which they will be taken."""
        self._waiting: Iterator[str] = (path for path in paths if path.endswith(".gz"))
        self._begun: dict[str, Future[bytes | None]] = {}
        self._threads = ThreadPoolExecutor(_THREADS, "runvitals-inflate")

    def take(self, path: str) -> bytes | None:
        """Its whole text, or None if its reader had better open it, as when it is damaged."""
        while len(self._begun) <= _PARTS_AHEAD and (ahead := next(self._waiting, None)):
            # It is read here, since a thread waits 5 ms for the GIL after each call.
            try:
                if os.path.getsize(ahead) < _MOST_BYTES:
                    self._begun[ahead] = self._threads.submit(_inflate, Path(ahead).read_bytes())
            except (OSError, RuntimeError):  # it is gone, or no thread can start
                self._waiting = iter(())
        return begun.result() if (begun := self._begun.pop(path, None)) else None

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)


def _inflate(packed: bytes) -> bytes | None:
    """None for a file of many gzip members, since each costs a copy of what follows it."""
    members: list[bytes] = []
    with contextlib.suppress(zlib.error, MemoryError):
        while len(members) < 8 and (room := _MOST_BYTES - sum(map(len, members))):
            unpacker = zlib.decompressobj(GZIP)
            members.append(unpacker.decompress(packed, room))
            if not unpacker.eof:
                break
            if not (packed := unpacker.unused_data):
                # Text in another encoding is for the reader too.
                return b"".join(members) if members[0].startswith(b'{"') else None
    return None
