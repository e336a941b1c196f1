"""Finds the recordings around a user: the `.runvitals` above them, and the runs under a folder."""

import contextlib
import os
import stat
from collections import deque
from collections.abc import Iterator

import msgspec

from runvitals.core.paths import upward

HOME = ".runvitals"
ELSEWHERE = ".elsewhere"  # in HOME, with links to the folders that users chose


class RunFolder(msgspec.Struct, frozen=True):
    path: str
    files: list[tuple[str, int, int]]  # the name, size and `st_mtime_ns` of each that may be a part

    @property
    def written_time(self) -> float:
        return max(written for _, _, written in self.files) / 1e9


def homes() -> list[str]:
    """Each `.runvitals` from here upward, nearest first.

    Those beyond a repository's top, or in a folder such as /tmp, belong to other work.
    """
    found = []
    with contextlib.suppress(OSError):  # the working folder may have been deleted
        for up, folder in enumerate(upward(os.getcwd())):
            if up and os.stat(folder).st_mode & stat.S_ISVTX:
                break
            found += [os.path.join(*[os.pardir] * up, HOME)] * os.path.isdir(f"{folder}/{HOME}")
            if os.path.isdir(f"{folder}/.git"):
                break
    return found


def nearest_home() -> str:
    return next(iter(homes()), HOME)


def run_folders(top: str) -> Iterator[RunFolder]:
    """The folders at any depth that may hold a recording, once each. Links are not descended."""
    seen, waiting = set(), deque([(os.path.normpath(top), True)])
    while waiting:
        path, goes_deeper = waiting.popleft()
        path = path.removeprefix("./")
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            entries = list(os.scandir(path))
        except OSError:
            continue
        if files := _files(entries):
            is_ours = os.path.basename(os.path.dirname(path)) == ELSEWHERE
            yield RunFolder(_shortest(os.path.realpath(path)) if is_ours else path, files)
        for entry in entries if goes_deeper else []:
            with contextlib.suppress(OSError):
                if entry.name == HOME:
                    waiting.append((entry.path, True))
                elif entry.is_symlink():  # last, so that a folder goes by its own name
                    waiting.append((entry.path, False))
                elif entry.is_dir() and (entry.name == ELSEWHERE or entry.name[0] != "."):
                    waiting.appendleft((entry.path, True))


def _files(entries: "list[os.DirEntry[str]]") -> list[tuple[str, int, int]]:
    files = []
    for entry in entries:
        if entry.name.endswith((".jsonl", ".jsonl.gz")):
            with contextlib.suppress(OSError):  # it may have just been compressed
                files.append((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns))
    return sorted(files)


def _shortest(path: str) -> str:
    with contextlib.suppress(OSError):
        return min(path, os.path.relpath(path), key=len)
    return path
