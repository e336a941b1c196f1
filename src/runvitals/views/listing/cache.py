"""A run's row in the list, kept so that its recording need not be read again.

It is only a cache: any of it may be missing, damaged or unwritable.
"""

import contextlib
import functools
import os
import zlib
from importlib import import_module
from pathlib import Path

import msgspec

from runvitals.analysis.outcome import Outcome
from runvitals.recording.search import HOME, RunFolder

_PACKAGE = Path(__file__).parents[2]
_DECIDING_CODE = "core", "recording", "analysis", "views/listing"


class ListedRun(msgspec.Struct, kw_only=True, omit_defaults=True):
    name: str
    folder: str
    job: str | None = None
    run: int | None = None  # where the folder's last attempt has several
    attempts: int | None = None  # where there are several
    start_time: float
    duration_seconds: float | None = None
    outcome: Outcome
    step: int | None = None
    peak_memory_bytes: int | None = None
    commit: str | None = None
    labels: dict[str, str]
    problems: list[str]


class _Entry(msgspec.Struct):
    key: int
    runs: msgspec.Raw


def cached_runs(folder: RunFolder) -> list[ListedRun] | None:
    for path in filter(None, (place(folder.path) for place in _PLACES)):
        with contextlib.suppress(OSError, ValueError, RecursionError), open(path, "rb", 0) as file:
            entry = msgspec.json.decode(file.read(), type=_Entry)
            if entry.key == _key(folder, bytes(entry.runs)):
                runs = msgspec.json.decode(entry.runs, type=list[ListedRun])
                return [msgspec.structs.replace(run, folder=folder.path) for run in runs]
    return None


def keep(folder: RunFolder, runs: list[ListedRun]) -> None:
    """`folder` is as it was before it was read. A write that is torn by another fails its key."""
    content = msgspec.json.encode([msgspec.structs.replace(run, folder="") for run in runs])
    entry = msgspec.json.encode(_Entry(_key(folder, content), msgspec.Raw(content)))
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW  # others may share the folder
    for place in _PLACES:
        with contextlib.suppress(OSError):
            if (path := place(folder.path)) is None:
                continue
            if place is _in_users_cache:
                os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            with open(os.open(path, flags, 0o666), "wb") as file:
                file.write(entry)
            return


@functools.cache
def code_digest() -> int:
    """Any change to the rules makes every row stale, without a number to remember to raise."""
    digest = zlib.crc32(import_module("runvitals").__version__.encode())
    for path in sorted(path for part in _DECIDING_CODE for path in (_PACKAGE / part).rglob("*.py")):
        with contextlib.suppress(OSError):
            digest = zlib.crc32(path.read_bytes(), digest)
    return digest


def _key(folder: RunFolder, content: bytes) -> int:
    return zlib.crc32(ascii(folder.files).encode() + content, code_digest())


def _beside_the_parts(folder: str) -> str | None:
    """A folder that the user chose gets nothing but the recording."""
    return f"{folder}/.listed" if os.path.basename(os.path.dirname(folder)) == HOME else None


def _in_users_cache(folder: str) -> str | None:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    name = zlib.crc32(os.fsencode(os.path.abspath(folder)))
    return f"{caches}/runvitals/{name:08x}" if os.path.isabs(caches) else None


_PLACES = _beside_the_parts, _in_users_cache
