"""Reads the end of what a job wrote to stderr, where that is a regular file."""

import fcntl
import os
import sys
import threading
from collections.abc import Iterable, Iterator

from runvitals.core.patterns import lazy_pattern
from runvitals.core.tails import open_regular, read_tail
from runvitals.recorder.background import try_reading
from runvitals.recorder.options import RecorderOptions
from runvitals.recording.diagnostics import LastWords
from runvitals.recording.format import End
from runvitals.recording.secrets import masked_text
from runvitals.sources.processes import Ending

_TAIL_BYTES, _LINES, _LINE_CHARACTERS = 64 << 10, 600, 1000
_WAIT_SECONDS = 0.5  # the file may be on a filesystem that does not answer
# A warning of ours, or a summary from a `run` that shares the file. Indented lines may follow.
_OURS = lazy_pattern(
    r"(.{0,80}\W)?runvitals: |(Problem {4}|Note {7}|Memory {5}|CPU {8}|GPU {8}|Request {4})\S"
    r"|(Hint {7}|Nodes {6}|Processes {2}|Living on {2}|Record {5})"
    r"|\S+ (ended with exit code|was killed by|raised|(ran out of memory and )?was) \S+ after \d"
)


class StderrTail:
    def __init__(self, options: RecorderOptions) -> None:
        self._options = options
        self._descriptor: int | None = None
        self._start = options.stderr_bytes
        self._tail: tuple[list[str], float] | None = None  # its lines, and when it last changed
        self._has_died = False  # all that `watch` learns of how the job ended
        self._opening: threading.Thread | None = None
        if options.probe and options.mode == "watch":  # it is gone from /proc with the job
            self._opening = try_reading(lambda: self._open(f"/proc/{options.pid}/fd/2"))

    def last_words(self, end: End | None, deaths: Iterable[Ending]) -> list[LastWords]:
        """Called with each sample. Nothing while the job runs, or if it ended well."""
        self._has_died |= any(each.process.pid == self._options.pid for each in deaths)
        if not (end and self._options.probe):
            return []
        if not (end.exit_code or end.cause or (end.how == "gone" and self._has_died)):
            return []
        try_reading(self._read).join(_WAIT_SECONDS)
        if self._tail is None:
            return []
        whole_lines, changed = self._tail
        # Masked whole, since half a secret would not be recognised, and one may span lines.
        lines = masked_text("\n".join(_without_ours(whole_lines))).split("\n")
        short = [line[:_LINE_CHARACTERS] for line in lines[-_LINES:] if line]
        return [LastWords(end.t, short, round(changed - self._options.time, 3))]

    def _open(self, path: str) -> None:
        self._descriptor = open_regular(path)
        if self._start is None:
            self._start = os.fstat(self._descriptor).st_size

    def _read(self) -> None:
        if self._opening:
            self._opening.join()
        elif self._start is not None:
            self._open(_path_of_own_stderr())  # which is the job's, and open only for writing
        if self._descriptor is None or self._start is None:
            return
        tail = read_tail(self._descriptor, self._start, _TAIL_BYTES)
        lines = tail.content.decode(errors="replace").replace("\0", "").split("\n")
        self._tail = lines[tail.is_cut :], tail.changed_time


def _path_of_own_stderr() -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(2, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return "/proc/self/fd/2"


def _without_ours(lines: Iterable[str]) -> Iterator[str]:
    is_ours = False
    for line in lines:
        shown = line.rstrip().rpartition("\r")[2]  # a progress bar draws over itself
        is_ours = bool(_OURS.match(shown)) or (is_ours and shown.startswith(" "))
        if shown and not is_ours:
            yield shown
