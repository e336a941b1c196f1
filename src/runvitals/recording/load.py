"""Opens a folder of recordings: its streams, and the attempts and runs that they make up."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from runvitals.core.errors import InputError
from runvitals.core.rare_collections import rare_collections
from runvitals.recording import bookmark
from runvitals.recording.attempts import group_attempts
from runvitals.recording.blocks import Wanted
from runvitals.recording.cursor import Cursor
from runvitals.recording.folders import latest_folder
from runvitals.recording.format import Header
from runvitals.recording.frames import Frame
from runvitals.recording.jobs import resolve
from runvitals.recording.outline import BriefBookmark, outline
from runvitals.recording.parts import Part, find_parts, list_files, open_part
from runvitals.recording.reader import read_records
from runvitals.recording.runs import Run
from runvitals.recording.search import HOME, nearest_home
from runvitals.recording.slurm_notices import add_missed_notice
from runvitals.recording.stream import Damage, Stream
from runvitals.recording.stream_files import StreamFiles, are_slow_to_fold
from runvitals.recording.tables import Replay
from runvitals.sources import presence

if TYPE_CHECKING:
    import pandas

Table = Literal["samples", "processes", "devices", "marks"]
_Read = tuple[Stream, Cursor]
_FRAMES_BETWEEN_UPDATES = 50


class Recording:
    """All that was recorded into one folder."""

    _bookmark_kind: type[bookmark.Bookmark] = bookmark.Bookmark

    def __init__(
        self,
        folder: str,
        parts: list[Part],
        run: int | None = None,
        new_stream: Callable[[Header], Stream] = Stream,
    ) -> None:
        """`run` chooses one of each attempt's runs, from 1."""
        self.folder, self.run = folder, run
        self._parts = parts
        self._new_stream = new_stream
        self._read: dict[str, _Read] = {}

    @cached_property
    def runs(self) -> list[list[Run]]:
        """The runs of each attempt, oldest first."""
        runs = group_attempts(list(map(self._catch_up, self._by_stream.values())))
        most = max(map(len, runs), default=1)
        if self.run is not None and not 1 <= self.run <= most:
            raise InputError(f"{self.folder} has no run {self.run}; its last is {most}")
        return runs

    @property
    def attempts(self) -> list[Run]:
        """One run of each attempt: the chosen one, or else the one most worth watching."""
        if self.run is None:
            return list(map(_worth_watching, self.runs))
        return [runs[self.run - 1] for runs in self.runs if self.run <= len(runs)]

    @property
    def unreadable(self) -> list[Damage]:
        """The files of which too little is left to tell their stream."""
        return [Damage(p.path, p.damage) for p in self._parts if p.damage and not p.header]

    def refresh(self) -> None:
        """Let `runs` take in what has been written since."""
        known = {part.path.removesuffix(".gz"): part for part in self._parts if part.header}
        files = list_files(self.folder)
        new = (open_part(path) for path in files if path.removesuffix(".gz") not in known)
        self._parts = [*known.values(), *filter(None, new)]
        for name in ("runs", "_outlined_runs", "_by_stream"):
            vars(self).pop(name, None)

    def read_ahead(
        self, read_each: Callable[[Callable[[str], _Read], list[str]], Iterable[_Read]]
    ) -> None:
        """If there is much to fold, that is left to `read_each`, which may use other processes."""

        def read(name: str) -> _Read:
            self._catch_up(self._by_stream[name])
            return self._read.pop(name)

        slow = {name: files for name, files in self._by_stream.items() if files.lacks_a_bookmark()}
        if len(slow) > 1 and are_slow_to_fold(slow.values()):
            self._read.update(zip(slow, read_each(read, list(slow)), strict=True))

    @rare_collections()
    def to_pandas(self, table: Table = "samples") -> "pandas.DataFrame":
        """The series, with a row for each sample, reading of a process or of a device, or mark."""
        from runvitals.recording.dataframes import dataframe
        from runvitals.recording.inflating import Inflater

        chosen = [
            (attempt, number, stream)
            for attempt, runs in enumerate(self.runs if self._read else self._outlined_runs, 1)
            for number, run in enumerate(runs, 1)
            if self.run in (None, number)
            for stream in run
        ]
        chosen.sort(key=lambda each: (each[0], each[2].header.node))
        has_several_runs = len({number for _, number, _ in chosen}) > 1
        with Inflater([path for *_, each in chosen for path in self.paths(each)]) as inflater:
            replays = (
                (self.replay(attempt, stream, inflated=inflater.take), number * has_several_runs)
                for attempt, number, stream in chosen
            )
            return dataframe(table, replays, sum(each.rollup.samples for *_, each in chosen))

    def replay(
        self,
        attempt: int,
        stream: Stream,
        advance: Callable[[float], None] = lambda _: None,
        inflated: Callable[[str], bytes | None] = lambda _: None,
    ) -> Replay:
        """A stream from its start. `advance` is called with each further share that is read."""
        paths = self._by_stream[stream.header.stream].paths

        def frames() -> Iterator[Frame]:
            told = 0.0
            for number, frame in enumerate(Cursor(stream.header).frames(paths)):
                yield frame
                if number % _FRAMES_BETWEEN_UPDATES == 0:
                    share = max(told, min(1, frame.t / (stream.rollup.t or 1)))
                    advance(share - told)
                    told = share
            advance(1 - told)

        def by_part(only: Wanted) -> Iterator[Iterator[Any]]:
            for _, path in sorted(paths.items()):
                yield read_records(path, only, inflated(path))
                advance(1 / len(paths))

        return Replay(attempt, stream.header, frames(), lambda x: chain.from_iterable(by_part(x)))

    def paths(self, stream: Stream) -> list[str]:
        """Its files, in order."""
        return [*self._by_stream[stream.header.stream].in_order]

    @cached_property
    def _outlined_runs(self) -> list[list[Run]]:
        """As `runs`, with little more in each roll-up than it takes to group the streams."""
        streams = []
        for files in self._by_stream.values():
            is_alive = _recorder_lives(files.header)
            if self.run or not (stream := outline(files.header, files.in_order[-1])):
                return _BriefRecording(self.folder, self._parts, self.run).runs
            stream.recorder_alive = is_alive
            streams.append(stream)
        return group_attempts(streams)

    @cached_property
    def _by_stream(self) -> dict[str, StreamFiles]:
        streams: dict[str, list[Part]] = {}
        for part in self._parts:
            if part.header:
                streams.setdefault(part.header.stream, []).append(part)
        return {name: StreamFiles(parts) for name, parts in streams.items()}

    def _catch_up(self, files: StreamFiles) -> Stream:
        """Folds what has been written since the last call."""
        name, bookmark_file = files.header.stream, None
        if is_new := name not in self._read:
            _, cursor = self._read[name] = self._open(files)
            if self._new_stream is Stream and not cursor.files:  # no bookmark was found
                bookmark_file = files.readers_bookmark_file()
        stream, cursor = self._read[name]
        if is_new or stream.rollup.end is None:
            # Asked first: a recorder that finishes meanwhile has written its ending by then.
            stream.recorder_alive = _recorder_lives(files.header)
            for frame in cursor.frames(files.paths):
                stream.add(frame)
            stream.damage = files.damage()
            for file in cursor.files.values():
                stream.damage += file.damage()
            # A bookmark would hide damage in what it skips.
            if bookmark_file and not stream.damage:
                with contextlib.suppress(OSError):
                    bookmark.keep(bookmark_file, cursor.bookmark(stream.rollup))
            # An empty part is damage unless it is the newest, which may only just have been made.
            for path in (part.path for part in self._parts if not (part.header or part.damage)):
                if name in path and path < files.in_order[-1]:
                    stream.damage.append(Damage(path, "it was truncated, so its series are lost"))
            add_missed_notice(stream)
        for life in stream.rollup.lives.values() if is_new else ():
            for trace in life.traces.values():  # they are most of a large job's memory
                trace.pack()
        return stream

    def _open(self, files: StreamFiles) -> _Read:
        """At a bookmark, or else at its latest cache."""
        stream = self._new_stream(files.header)
        # A subclass of `Stream` wants the latest samples too, which a bookmark would skip.
        if self._new_stream is Stream and (found := files.find_bookmark(self._bookmark_kind)):
            stream.rollup, cursor = found.rollup, Cursor(files.header)
            cursor.skip_to(found, files.in_order[-1])
            return stream, cursor
        return stream, files.cursor_at_latest_cache()


class _BriefRecording(Recording):
    """Its roll-ups lack the series of processes, where they come from bookmarks."""

    _bookmark_kind = BriefBookmark


def _worth_watching(runs: list[Run]) -> Run:
    """The latest that has not ended, or else the first that failed, or else the last."""
    unfinished = (run for run in runs[::-1] if any(each.rollup.end is None for each in run))
    failed = (run for run in runs if any(each.ended_badly for each in run))
    return next(unfinished, None) or next(failed, runs[-1])


def load(name: str | os.PathLike[str] | None = None) -> Recording:
    return Recording(*locate(name))


def locate(name: str | os.PathLike[str] | None) -> tuple[str, list[Part], int | None]:
    """The folder of a path, a job's id or a name, its files, and the run if one is named."""
    if name == "":
        raise InputError("the folder's name is empty")
    path, run, stream = resolve(latest_folder(nearest_home()) if name is None else os.fspath(name))
    parts = find_parts(path)
    if not parts and os.path.basename(os.path.abspath(path)) == HOME:
        return *locate(latest_folder(path))[:2], run
    if not parts:
        problem = "holds no" if os.path.isdir(path) else "is not a runvitals"
        raise InputError(f"{path} {problem} recording")
    if all(part.damage and not part.header for part in parts):
        raise InputError(f"{parts[0].path} is damaged: {parts[0].damage}")
    return path, parts, run or (_run_of(stream, path, parts) if stream else None)


def _run_of(stream: str, folder: str, parts: list[Part]) -> int | None:
    """Which of the last attempt's runs has that stream, if there are several."""
    if all(part.header is None or part.header.stream == stream for part in parts):
        return None
    attempts = Recording(folder, parts).runs
    for attempt, runs in enumerate(attempts, 1):
        for number, run in enumerate(runs, 1):
            if any(each.header.stream == stream for each in run):
                if attempt < len(attempts):
                    how = f"runvitals report {folder} --attempt {attempt}"
                    raise InputError(f"that run is not the last in its folder; `{how}` shows it")
                return number if len(runs) > 1 else None
    return None


def _recorder_lives(header: Header) -> bool | None:
    if header.recorder is None:
        return None
    return presence.is_alive(presence.Identity(*msgspec.structs.astuple(header.recorder)))
