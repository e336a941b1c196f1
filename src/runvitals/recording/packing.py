"""Turns a closed part into a smaller file, a little at a time, so that sampling goes on."""

import contextlib
import os
import zlib
from collections.abc import Iterable, Iterator

import msgspec

from runvitals.recording.blocks import pack_block
from runvitals.recording.format import PACKED_FORMAT, Header, Timed
from runvitals.recording.reader import parse_line

_BLOCK_BYTES = 512 << 10  # of plain lines; as objects they take about five times that
GZIP = 16 + zlib.MAX_WBITS  # as zlib's `wbits`


def pack_part(path: str) -> Iterator[None]:
    """Pauses after each full block.

    At every moment, one whole copy is on disk under a name that readers look for.
    """
    unfinished = path + ".tmp"
    try:
        # Looking for short repeats among digits takes long, and makes the file larger.
        compressor = zlib.compressobj(4, wbits=GZIP, strategy=zlib.Z_FILTERED)
        with open(path, "rb") as plain, open(unfinished, "wb") as packed:
            while lines := plain.readlines(_BLOCK_BYTES):
                packed.writelines(map(compressor.compress, packed_lines(lines)))
                if plain.peek(1):
                    yield
            packed.write(compressor.flush())
            packed.flush()
            os.fsync(packed.fileno())
        os.rename(unfinished, path + ".gz")
        os.unlink(path)
    except OSError:  # the plain file will do
        with contextlib.suppress(OSError):
            os.unlink(unfinished)


def packed_lines(lines: Iterable[bytes]) -> Iterator[bytes]:
    """What opens a part keeps a line of its own, and so does what cannot be read."""
    run: list[tuple[bytes, Timed]] = []
    for line in lines:
        match parse_line(line):
            case [Timed() as record]:
                run.append((line, record))
                continue
            case [Header() as header]:
                line = _line(msgspec.structs.replace(header, format=PACKED_FORMAT))
        if run:
            yield _line(pack_block(run))
            run = []
        yield line
    if run:
        yield _line(pack_block(run))


def _line(record: msgspec.Struct) -> bytes:
    return msgspec.json.encode(record) + b"\n"
