"""A stream's roll-up up to some byte of its latest part, so that a summary folds only the rest.

It is only ever a shortcut. It is written over in place, so a kill leaves no draft behind, and
gzip's checksum tells when it is torn.
"""

import contextlib
import os
import time
import zlib

import msgspec

from runvitals.core.json_limits import has_too_many_values
from runvitals.core.user_cache import user_cache
from runvitals.recording.folders import PART_NAME
from runvitals.recording.format import GZIP, Header
from runvitals.recording.frames import Context
from runvitals.recording.rollup import VERSION, Rollup

_MOST_BYTES, _CHUNK_BYTES = 256 << 20, 256 << 10
_KEPT_SECONDS = 7 * 24 * 3600


class Bookmark(msgspec.Struct):
    part: int
    offset: int
    records: int  # before the offset, by which a reader finds its place once the part is packed
    checksum: int  # which differs if the part was cut or edited
    context: Context
    rollup: Rollup


def beside(path: str) -> str:
    """Where a recorder leaves one. It is hidden, so that a shell's `*` gives only parts."""
    folder, name = os.path.split(path)
    named = PART_NAME.fullmatch(name)
    return os.path.join(folder, f".{named['stream'] if named else name}.{VERSION}.bookmark.gz")


def in_users_cache(header: Header, paths: list[str]) -> str | None:
    """Where a reader leaves one. A change to any part but the last gives another name."""
    import hashlib  # here, since a recorder does not need it

    with contextlib.suppress(OSError):
        earlier = [(each.st_size, each.st_mtime_ns) for each in map(os.stat, paths[:-1])]
        key = os.path.realpath(paths[-1]), earlier, header, VERSION
        return user_cache(f"bookmarks/{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}.gz")
    return None


def leave(file: str, bookmark: Bookmark) -> int:
    """Writes it, and returns its uncompressed size, which is a measure of what that cost."""
    text, packer = msgspec.json.encode(bookmark), zlib.compressobj(1, wbits=GZIP)
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(file, flags, 0o666), "wb") as opened:
        opened.write(packer.compress(text) + packer.flush())
        opened.truncate()
    return len(text)


def keep(file: str, bookmark: Bookmark) -> None:
    """Writes it to the user's cache, and removes old ones, whose recordings may be gone."""
    folder = os.path.dirname(file)
    for each in (os.path.dirname(folder), folder):
        os.makedirs(each, mode=0o700, exist_ok=True)
    leave(file, bookmark)
    for entry in list(os.scandir(folder)):
        if entry.name.endswith(".gz") and entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
            os.unlink(entry)


def find(file: str | None, path: str, part: int, kind: type[Bookmark]) -> Bookmark | None:
    """The one in that file, if it is whole, and true of that part as it is now."""
    if not (file and os.path.isfile(file)):
        return None
    try:
        with open(file, "rb") as opened:
            unpacker = zlib.decompressobj(GZIP)
            packed = opened.read(min(_MOST_BYTES, os.path.getsize(file)))
            text = unpacker.decompress(packed, _MOST_BYTES)
        if has_too_many_values(text, is_a_rollup=True):
            return None
        found = msgspec.json.decode(text, type=kind)
        is_usable = unpacker.eof and found.part == part
        return found if is_usable and found.checksum == checksum(path, found.offset) else None
    except (OSError, ValueError, OverflowError, RecursionError, zlib.error, msgspec.DecodeError):
        return None


def checksum(path: str, offset: int) -> int:
    """The CRC of a part up to `offset`, without its header, which is always read afresh."""
    with open(path, "rb") as file:
        left, value = offset - len(file.readline(max(0, offset))), 0
        while left > 0 and (chunk := file.read(min(left, _CHUNK_BYTES))):
            left, value = left - len(chunk), zlib.crc32(chunk, value)
        return value
