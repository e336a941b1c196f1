"""The job's end of the channel."""

import itertools
import json
import os
import stat
import sys
import time

from runvitals.injob.channel import EVENT_BYTES, PLAIN_FIELDS, SUFFIX, VARIABLE

# Only a write of up to PIPE_BUF bytes is atomic. The rest of a message fits in 112.
_PIECE_BYTES = (4096 if sys.platform == "linux" else 512) - 112
# Opened for reading too, so that a recorder that has gone cannot bring SIGPIPE on the job.
_FLAGS = os.O_RDWR | getattr(os, "O_NONBLOCK", 0)

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_serials = itertools.count()
_dropped: dict[tuple[int, str], int] = {}  # by sender and FIFO, since the last that got through


def send(kind: str, /, **fields: object) -> None:
    """Send an event of `recording/events.py` to each recording in progress.

    It never blocks or raises, and keeps nothing open. What cannot be sent is counted as dropped.
    """
    if not (paths := os.environ.get(VARIABLE)):
        return
    pid = os.getpid()
    for path in paths.split(os.pathsep):
        dropped = _dropped.pop((pid, path), 0) if _dropped else 0
        try:
            encode = _in_pieces if path.endswith(SUFFIX) else _in_plain_form
            _write(path, encode(kind, b"%d %.6f %d" % (pid, time.monotonic(), dropped), fields))
        except Exception:
            _dropped[pid, path] = dropped + 1


def _in_pieces(kind: str, header: bytes, fields: dict[str, object]) -> list[bytes]:
    text = ""
    for name, value in fields.items():  # several times faster than encoding the whole dict
        text += f',"{name}":{value if type(value) is int else _to_json(value)}'
    tag, body = kind.encode(), f"{{{text[1:]}}}".encode("utf-8", "replace")
    if len(body) <= _PIECE_BYTES:
        return [b"%s:0:0:1 %s %s\0" % (tag, header, body)]
    if len(body) > EVENT_BYTES:
        raise ValueError("the event is too large")
    pieces = [body[start : start + _PIECE_BYTES] for start in range(0, len(body), _PIECE_BYTES)]
    serial = next(_serials)
    return [
        b"%s:%d:%d:%d %s %s\0" % (tag, serial, index, len(pieces), header, piece)
        for index, piece in enumerate(pieces)
    ]


def _in_plain_form(kind: str, header: bytes, fields: dict[str, object]) -> list[bytes]:
    values = [fields[name] for name in PLAIN_FIELDS.get(kind, ())]
    text = " ".join(each if isinstance(each, str) else _to_json(each) for each in values)
    return [b"%s %s %s\0" % (kind.encode(), header, text.encode()[:_PIECE_BYTES])]


def _write(path: str, messages: list[bytes]) -> None:
    descriptor = os.open(path, _FLAGS)
    try:
        if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            for message in messages:
                os.write(descriptor, message)
    finally:
        os.close(descriptor)
