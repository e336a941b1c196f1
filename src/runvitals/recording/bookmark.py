"""A stream's roll-up up to some byte of its latest part, so that a summary folds only the rest.

It is one file beside the parts, and is only ever a shortcut. It is written over in place, so a
kill leaves no draft behind, and gzip's checksum tells when it is torn.
"""

import os
import zlib

import msgspec

from runvitals.core.json_limits import has_too_many_values
from runvitals.recording.folders import PART_NAME
from runvitals.recording.frames import Context
from runvitals.recording.rollup import VERSION, Rollup

_GZIP = 16 + zlib.MAX_WBITS
_MOST_BYTES = 256 << 20
_CHECKED_BYTES = 4096


class Bookmark(msgspec.Struct):
    part: int
    offset: int
    records: int  # before the offset, by which a reader finds its place once the part is packed
    checksum: int  # of the bytes before the offset, which differ if the part was cut or edited
    context: Context
    rollup: Rollup


def leave(path: str, part: int, offset: int, records: int, context: Context, rollup: Rollup) -> int:
    """`path` is the part's. Gives the size of the bookmark's text, by which its cost goes."""
    bookmark = Bookmark(part, offset, records, _checksum(path, offset), context, rollup)
    text, packer = msgspec.json.encode(bookmark), zlib.compressobj(1, wbits=_GZIP)
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(_beside(path), flags, 0o666), "wb") as file:
        file.write(packer.compress(text) + packer.flush())
        file.truncate()
    return len(text)


def exists(path: str) -> bool:
    """Whether that part's stream has one with this version of the roll-up."""
    return os.path.isfile(_beside(path))


def find(path: str, part: int) -> Bookmark | None:
    """The one in that part, if it is whole, and true of the part as it is now."""
    if not exists(path):
        return None
    try:
        with open(_beside(path), "rb") as file:
            unpacker = zlib.decompressobj(_GZIP)
            text = unpacker.decompress(file.read(_MOST_BYTES), _MOST_BYTES)
        if has_too_many_values(text):
            return None
        found = msgspec.json.decode(text, type=Bookmark)
        is_usable = unpacker.eof and found.part == part
        return found if is_usable and found.checksum == _checksum(path, found.offset) else None
    except (OSError, ValueError, OverflowError, RecursionError, zlib.error, msgspec.DecodeError):
        return None


def _beside(path: str) -> str:
    """It is hidden, so that a shell's `*` and `*.gz` give only parts."""
    folder, name = os.path.split(path)
    named = PART_NAME.fullmatch(name)
    return os.path.join(folder, f".{named['stream'] if named else name}.{VERSION}.bookmark.gz")


def _checksum(path: str, offset: int) -> int:
    with open(path, "rb") as file:
        start = file.seek(max(0, offset - _CHECKED_BYTES))
        return zlib.crc32(file.read(offset - start))
