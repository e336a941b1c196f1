"""Opens a folder of recordings: its streams, and the attempts that they make up."""

import itertools
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import msgspec

from runvitals.core.errors import InputError, reason_for
from runvitals.recording.folders import HOME, latest_folder
from runvitals.recording.format import Header, Record
from runvitals.recording.reader import Part, open_part, read_records
from runvitals.recording.replay import Replay
from runvitals.recording.rollup import Rollup
from runvitals.recording.stream import Stream
from runvitals.sources import presence

if TYPE_CHECKING:
    import pandas

Table = Literal["samples", "processes", "devices", "marks"]

_RECORDS_UNTOLD = 200


class Recording:
    """All that was recorded into one folder."""

    def __init__(self, folder: str, parts: list[Part]) -> None:
        self.folder = folder
        self._headers: dict[str, Header] = {}
        self._paths: dict[str, dict[int, str]] = {}
        for path, header in parts:
            if header:
                self._headers[header.stream] = header
                self._paths.setdefault(header.stream, {}).setdefault(header.part, path)

    @cached_property
    def attempts(self) -> list[list[Stream]]:
        """Oldest first. Streams that overlap in time are one attempt."""
        streams = [self._summarise(header) for header in self._headers.values()]
        attempts: list[list[Stream]] = []
        reached = -float("inf")
        for stream in sorted(streams, key=lambda stream: stream.header.time):
            if stream.header.time > reached:
                attempts.append([])
            attempts[-1].append(stream)
            reached = max(reached, float("inf") if stream.is_being_written else stream.end_time)
        return attempts

    def to_pandas(self, table: Table = "samples") -> "pandas.DataFrame":
        """The series, with a row for each sample, reading of a process or of a device, or mark."""
        from runvitals.recording.dataframes import frame

        attempts = enumerate(self.attempts, 1)
        return frame(table, [self.replay(n, each) for n, streams in attempts for each in streams])

    def replay(
        self, attempt: int, stream: Stream, advance: Callable[[float], None] = lambda _: None
    ) -> Replay:
        """All of a stream's records. `advance` is told of each further share of them."""

        def records() -> Iterator[Record]:
            told, files = 0.0, map(read_records, self._files(stream.header))
            for number, record in enumerate(filter(None, itertools.chain.from_iterable(files))):
                yield record
                if number % _RECORDS_UNTOLD == 0:
                    share = min(1, getattr(record, "t", 0) / (stream.rollup.t or 1))
                    advance(max(0, share - told))
                    told = max(told, share)
            advance(1 - told)

        return Replay(attempt, stream.header, records())

    def _files(self, header: Header) -> list[str]:
        return [path for _, path in sorted(self._paths[header.stream].items())]

    def _summarise(self, header: Header) -> Stream:
        stream = Stream(header)
        stream.recorder_alive = recorder_lives(header)
        files = self._files(header)
        start = next((i for i in reversed(range(len(files))) if opens_with_rollup(files[i])), 0)
        for record in itertools.chain.from_iterable(map(read_records, files[start:])):
            if record is None:
                stream.torn_lines += 1
            else:
                stream.add(record)
        return stream


def load(folder: str | os.PathLike[str] | None = None) -> Recording:
    return Recording(*locate(folder))


def locate(folder: str | os.PathLike[str] | None) -> tuple[str, list[Part]]:
    path = latest_folder() if folder is None else os.path.expanduser(os.fspath(folder))
    if not path:
        raise InputError("the folder's name is empty")
    parts = find_parts(path)
    if not parts and os.path.basename(os.path.abspath(path)) == HOME:
        return locate(latest_folder(path))
    if not parts:
        problem = "holds no" if os.path.isdir(path) else "is not a runvitals"
        raise InputError(f"{path} {problem} recording")
    return path, parts


def find_parts(path: str) -> list[Part]:
    try:
        if os.path.isfile(path):
            files = [path]
        else:
            names = (name for name in os.listdir(path) if name.endswith((".jsonl", ".jsonl.gz")))
            files = [os.path.join(path, name) for name in sorted(names)]
        return [part for file in files if _may_be_part(file) and (part := open_part(file))]
    except OSError as error:
        raise InputError(f"cannot read {reason_for(error)}") from None


def recorder_lives(header: Header) -> bool | None:
    """Ask before reading: a recorder that finishes meanwhile has written its ending by then."""
    if header.recorder is None:
        return None
    return presence.is_alive(presence.Identity(*msgspec.structs.astuple(header.recorder)))


def _may_be_part(path: str) -> bool:
    return os.path.isfile(path) or os.path.isfile(path + ".gz")


def opens_with_rollup(path: str) -> bool:
    return any(isinstance(record, Rollup) for record in itertools.islice(read_records(path), 2))
