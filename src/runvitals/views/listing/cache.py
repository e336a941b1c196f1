"""A run's row in the list, kept so that its recording need not be read again.

The row is an extended attribute of the first part, since a new file would confuse programs that
list the folder. Where that cannot be set, it goes to the user's cache. Either may be missing or
damaged.
"""

import contextlib
import functools
import os
import sys
import zlib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import msgspec

from runvitals.analysis.outcome import Outcome
from runvitals.core.user_cache import user_cache
from runvitals.recording.folders import PART_NAME
from runvitals.recording.search import RunFolder

_PACKAGE = Path(__file__).parents[2]
_DECIDING_CODE = "core", "recording", "analysis", "views/listing"
_ATTRIBUTE = "user.runvitals.listed"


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
    for read in (_read_attribute, _read_file):
        with contextlib.suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
            entry = msgspec.json.decode(read(folder), type=_Entry)
            if entry.key == _key(folder, bytes(entry.runs)):
                runs = msgspec.json.decode(entry.runs, type=list[ListedRun])
                return [msgspec.structs.replace(run, folder=folder.path) for run in runs]
    return None


def keep(folder: RunFolder, runs: list[ListedRun], *, may_use_home: bool) -> None:
    """`folder` must be from before the reading. The key is a checksum, so it needs no lock."""
    content = msgspec.json.encode([msgspec.structs.replace(run, folder="") for run in runs])
    entry = msgspec.json.encode(_Entry(_key(folder, content), msgspec.Raw(content)))
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.setxattr(_first_part(folder), _ATTRIBUTE, entry, follow_symlinks=False)
            return
    with contextlib.suppress(OSError):
        if may_use_home and (path := _in_users_cache(folder)):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_bytes(entry)


@functools.cache
def code_digest() -> int:
    """Any change to the rules makes every row stale, without a number to remember to raise."""
    digest = zlib.crc32(import_module("runvitals").__version__.encode())
    for path in sorted(path for part in _DECIDING_CODE for path in _sources(_PACKAGE / part)):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            digest = zlib.crc32(file.read(), digest)
    return digest


def _sources(package: Path) -> Iterator[str]:
    """Every recorder does this as it starts, and `rglob` takes three times as long."""
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = {*subfolders} - {"__pycache__"}
        yield from (f"{folder}/{name}" for name in names if name.endswith(".py"))


def _key(folder: RunFolder, content: bytes) -> int:
    return zlib.crc32(ascii(folder.files).encode() + content, code_digest())


def _read_attribute(folder: RunFolder) -> bytes:
    return os.getxattr(_first_part(folder), _ATTRIBUTE) if sys.platform == "linux" else b""


def _read_file(folder: RunFolder) -> bytes:
    return path.read_bytes() if (path := _in_users_cache(folder)) else b""


def _first_part(folder: RunFolder) -> str:
    """The job's own .jsonl files may lie beside the parts."""
    names = [name for name, _, _ in folder.files]
    return f"{folder.path}/{next(filter(PART_NAME.fullmatch, names), names[0])}"


def _in_users_cache(folder: RunFolder) -> Path | None:
    name = zlib.crc32(os.fsencode(os.path.abspath(folder.path)))
    return Path(path) if (path := user_cache(f"{name:08x}")) else None
