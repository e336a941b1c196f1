"""A filesystem that the job writes to ran out of space or inodes, or is about to."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from runvitals.analysis.depletion import Depletion, find_depletion
from runvitals.analysis.disks import Room, disk_named_in, is_written_by_the_job, rooms_of
from runvitals.analysis.events import JobError, TimelineEvent
from runvitals.analysis.exhaustion import failed_at, fatal_cause, has_failed_otherwise
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.wording import describe
from runvitals.core.units import duration, size
from runvitals.recording.rollup import Life

# The files of a tmpfs count as shared memory.
RULE = Rule(
    "disk_full",
    Scope.NODE,
    explains=Topic.OUT_OF_DISK | Topic.DEATH | Topic.SHARED_GROWTH,
    label="disk full",
)

# For a problem and for a note, the disk must be full within so many times the run's length.
# Training writes for as long as it runs. A download or a conversion ends with its input.
_OF_TRAINING, _OF_UNFINISHED_WORK, _OF_FINISHED_WORK, _OF_OTHERS = (5, 20), (1, 5), (0, 1), (0, 2)
_CHECKPOINT = re.compile(r"(?i)(?:checkpoint|ckpt|epoch|iter|step)[-_=]?\d")
_LEAST_SECONDS = 10
_LEAST_FALL = {"bytes": 4 << 20, "inodes": 100}
_ONE_FILE = 0.8  # of the gain, from which one file or a download accounts for it
_TELLING_FILE = 0.01  # of the gain; a smaller one may be a log beside what fills the disk
_NOT_OF_SPACE = ("quota exceeded", "File too large")
_ADVICE = {
    "bytes": "Keep fewer checkpoints and outputs, or write them to a larger disk.",
    "inodes": "Pack small files into archives or shards, and delete those that are done with.",
    "unknown": "Free some of it, or write to a larger disk.",
    "others": "Free some of it, or write to a disk that others do not fill.",
}


class DiskEvidence(Evidence):
    mount: str
    resource: str
    total_bytes: int
    filled_by: str
    free_bytes: float | None = None
    total_inodes: int | None = None
    free_inodes: float | None = None
    path: str | None = None
    bytes_per_second: float | None = None
    inodes_per_second: float | None = None
    seconds_left: float | None = None


class _Filling(NamedTuple):
    room: Room
    start: float
    end: float
    free: float


def find(case: Case) -> Drafts[DiskEvidence]:
    rooms = rooms_of(case.history.disks)
    if (
        draft := _as_the_cause(case, rooms)
        or _as_used_up(case, rooms)
        or _as_running_out(case, rooms)
    ):
        yield draft


def _as_the_cause(case: Case, rooms: list[Room]) -> Draft[DiskEvidence] | None:
    if (cause := fatal_cause(case, "disk")) is None:
        return None
    error = cause if isinstance(cause, JobError) and cause.fault.signature.name == "disk" else None
    text = " ".join(each.message for each in error.fault.chain) if error else ""
    if any(words in text for words in _NOT_OF_SPACE):
        return None
    named, until = disk_named_in(text, case.history.disks), case.sampled_by(cause.t)
    suspects = []
    for room in rooms:
        filling = _up_to_its_fullest(room, cause.t, until)
        _, start, end, free = filling
        disk, is_filler = room.life.disk, room.filler(start, end)[0] == "job"
        is_written = room.life is named or is_filler or (not named and disk.file is not None)
        if error is None:
            is_suspect = room.is_exhausted(free) and is_written_by_the_job(room, start, end)
        elif room.is_full(free):
            is_suspect = is_written or (not named and (disk.is_named or room.gain(start, end) > 0))
        else:
            is_suspect = (is_written or not named) and room.was_outgrown(cause.t, until)
        if is_suspect:
            is_sure = bool(error) and is_written and room.is_full(free)
            weight = is_sure, room.life is named, room.is_exhausted(free), is_written, disk.is_named
            suspects.append((weight, filling))
    if not suspects:
        return None
    (is_sure, *_), filling = max(suspects, key=lambda suspect: suspect[0])
    room, free = filling.room, filling.free
    summary = f"{_subject(room)} {'probably ' * (not room.is_full(free))}ran out of {_lack(room)}"
    summary += ", which is probably why the job failed" * (not is_sure and room.is_full(free))
    state = f"It had {room.out_of_total(free)} free."
    if not room.is_full(free):
        state += " That is no more than the job wrote at one go, and it may have removed the file."
    return _draft(case, True, summary, [state], filling, cause)


def _as_used_up(case: Case, rooms: list[Room]) -> Draft[DiskEvidence] | None:
    """A disk that the job used up and then went on, perhaps without what it meant to save."""
    for room in sorted(rooms, key=lambda each: each.life.disk.file is None):
        filling = _up_to_its_fullest(room, case.end_t, case.rollup.t)
        if room.is_exhausted(filling.free) and room.filler(filling.start, filling.end)[0] == "job":
            summary = f"{_subject(room)} ran out of {_lack(room)}"
            state = f"It had {room.out_of_total(filling.free)} free."
            details = [state, "Later writes may have failed."]
            return _draft(case, not has_failed_otherwise(case), summary, details, filling)
    return None


def _as_running_out(case: Case, rooms: list[Room]) -> Draft[DiskEvidence] | None:
    found = [
        (room, depletion)
        for room in rooms
        if (depletion := find_depletion(room.trace, case.rollup.t, parts=4, shortest=0.5))
        if depletion.fall >= _LEAST_FALL[room.resource] and case.end_t >= _LEAST_SECONDS
        if is_written_by_the_job(room, depletion.start, depletion.end)
    ]
    if not found:
        return None
    # An overlay and the disk beneath it read alike, so the one that the job was seen on goes first.
    room, depletion = min(
        found, key=lambda each: each[1].seconds_left * (1 if each[0].life.disk.file else 1.1)
    )
    start, end, _, free = depletion
    (problem_runs, note_runs), left = _runs_ahead(case, room, depletion), depletion.seconds_left
    if left > case.end_t * note_runs:
        return None
    is_problem = left < case.end_t * problem_runs and not has_failed_otherwise(case)
    summary = f"{_subject(room)} is running out of {_lack(room)}"
    state = f"It has {room.out_of_total(free)} free."
    outlook = f"At that rate it is full in {duration(left)}."
    draft = _draft(case, is_problem, summary, [state, outlook], _Filling(room, start, end, free))
    setattr(draft.evidence, f"{room.resource}_per_second", depletion.per_second)
    draft.evidence.seconds_left, draft.evidence.since_seconds = left, start
    return draft


def _runs_ahead(case: Case, room: Room, depletion: Depletion) -> tuple[int, int]:
    if room.filler(depletion.start, depletion.end)[0] == "others":
        return _OF_OTHERS
    file, is_finished = room.life.disk.file, case.outcome.kind == "ok"
    is_training = case.rollup.step is not None or (file and _CHECKPOINT.search(file.path))
    if is_training and not (is_finished and _is_a_copy(case, room, depletion)):
        return _OF_TRAINING
    return _OF_FINISHED_WORK if is_finished else _OF_UNFINISHED_WORK


def _is_a_copy(case: Case, room: Room, depletion: Depletion) -> bool:
    """Whether what the disk gained is one file, or about what came over the network."""
    file, received = room.life.disk.file, case.rise("host.network.received_bytes") or 0
    is_one_file = file is not None and file.bytes >= depletion.fall * _ONE_FILE
    is_download = _ONE_FILE <= received / depletion.fall <= 1 / _ONE_FILE**2
    return room.resource == "bytes" and (is_one_file or is_download)


def _up_to_its_fullest(room: Room, t: float, until: float) -> _Filling:
    free, end = room.least(t, until)
    return _Filling(room, room.start_of_fall(end), end, free)


def _subject(room: Room) -> str:
    return f"The filesystem at {room.life.disk.mount}"


def _lack(room: Room) -> str:
    return "space" if room.resource == "bytes" else "inodes"


def _draft(
    case: Case,
    is_problem: bool,
    summary: str,
    state: list[str],
    filling: _Filling,
    cause: TimelineEvent | None = None,
) -> Draft[DiskEvidence]:
    room, start, end, free = filling
    disk, (filler, _) = room.life.disk, room.filler(start, end)
    seen = DiskEvidence(disk.mount, room.resource, disk.total_bytes, filler)
    seen.free_bytes, seen.total_inodes = disk.free_bytes, disk.total_inodes
    seen.free_inodes = disk.free_inodes
    setattr(seen, f"free_{room.resource}", free)
    file = disk.file
    if file and room.resource == "bytes" and file.bytes >= room.gain(start, end) * _TELLING_FILE:
        seen.path = file.path
    pid = file.pid if file and seen.path else disk.writer_pid
    writer = case.life_at(pid, end) if pid and filler != "others" else None
    if writer is None and filler == "job" and isinstance(cause, JobError):
        writer = cause.life
    details = [*failed_at(cause, seen), state[0], *_who_wrote(filling, writer, seen), *state[1:]]
    if disk.type == "tmpfs":
        details.append("It is a tmpfs, so its files take up memory too.")
    advice = _ADVICE[room.resource if filler == "job" else filler]
    lives = [writer] if writer and filler == "job" else []
    return Draft(case, is_problem, summary, details, advice, seen, lives, cause)


def _who_wrote(filling: _Filling, writer: Life | None, seen: DiskEvidence) -> Iterator[str]:
    room, start, end, _ = filling
    gain, (filler, written) = room.gain(start, end), room.filler(start, end)
    if gain <= 0:
        if room.is_full(filling.free):
            yield "It was already that full when it was first read."
        return
    sentence = f"{room.words(gain)} were taken up in {duration(end - start)}"
    if written is not None:
        is_bytes = room.resource == "bytes"
        amount = f"wrote {size(written)}" if is_bytes else f"made {written:,.0f} write calls"
        sentence += {
            "job": f", while the job {amount}",
            "others": f", while the job {amount} in all, so others probably added the rest",
            "unknown": f". The job {amount} in all, so how much of that is its own cannot be told",
        }[filler]
    yield sentence + "."
    if writer and seen.path:
        yield f"{describe([writer])} was seen writing {seen.path}"
    elif writer and filler == "job":
        yield f"{describe([writer])} wrote most."
