"""What findings call processes, devices, limits and moments."""

import os
import re
from collections.abc import Sequence

from runvitals.analysis.case import Case, is_loader
from runvitals.analysis.events import JobError
from runvitals.core.codes import LimitSource
from runvitals.core.stacks import ExceptionInfo, StackFrame
from runvitals.core.units import duration, rank_ranges
from runvitals.recording.command import title
from runvitals.recording.format import DeviceRecord
from runvitals.recording.rollup import Life

SIGTERM_ADVICE = (
    "Look for a time limit, a preemption, or a `kill`. Handle SIGTERM to save a checkpoint."
)
_IN_A_LIBRARY = re.compile(r".*(?:-packages|/lib(?:64)?/python3\.\d+t?)/(.+)")
_LIMIT_NAMES = {
    LimitSource.CGROUP: "the cgroup limit",
    LimitSource.MEMORY_HIGH: "the cgroup's memory.high",
    LimitSource.SLURM: "Slurm's grant",
    LimitSource.HOST: "the host's RAM",
}
_MESSAGE_CHARACTERS, _SOURCE_CHARACTERS = 200, 120


def describe(lives: Sequence[Life]) -> str:
    """Such as "DataLoader worker (pid 41)" or "4 workers"."""
    process = lives[0].process
    if len(lives) > 1:
        if all(life.process.role == "worker" for life in lives):
            return f"{len(lives)} {'DataLoader ' * all(map(is_loader, lives))}workers"
        are_ranks = all(life.process.role == "rank" for life in lives)
        return f"{len(lives)} {'ranks' if are_ranks else 'processes'}"
    if process.role == "worker":
        kind = "DataLoader worker" if is_loader(lives[0]) else "Worker"
        label = kind if process.rank is None else f"{kind} of rank {process.rank}"
    elif process.role in ("main", "rank") and process.rank is not None:
        label = f"Rank {process.rank}"
    else:
        name = script if (script := title(process.command)).endswith(".py") else process.name
        label = "The main process" if process.role == "main" else f"Process {name}"
    return f"{label} (pid {process.pid})"


def describe_ranks(lives: list[Life]) -> str:
    """Such as "Rank 3 (pid 41)" or "Ranks 2-3"."""
    ranks = [life.process.rank or 0 for life in lives]
    if len(lives) > 1:
        return f"Ranks {rank_ranges(ranks)}"
    return f"Rank {ranks[0]} (pid {lives[0].process.pid})"


def name_ranks(ranks: Sequence[int]) -> str:
    """Such as "rank 3", "ranks 0 and 2" or "ranks 0-3, 8"."""
    ranks = sorted(set(ranks))
    if len(ranks) == 2:
        return f"ranks {ranks[0]} and {ranks[1]}"
    return f"rank{'s' * (len(ranks) > 1)} {rank_ranges(ranks)}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def uncapitalised(text: str) -> str:
    """For the middle of a sentence. A name such as "DataLoader" keeps its case."""
    first, space, rest = text.partition(" ")
    return first.lower() + space + rest if first.istitle() else text


def describe_error(error: ExceptionInfo) -> str:
    """On one line, such as "KeyError: 'fox'"."""
    first = error.message.strip().partition("\n")[0].strip()
    return error.type + f": {clipped(first, _MESSAGE_CHARACTERS)}" * bool(first)


def clipped(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: characters - 3] + "..."


def quote_stderr(lines: list[str], characters: int) -> list[str]:
    quoted = [f"  {clipped(line, characters)}" for line in lines]
    return ["The job's last lines on stderr were:", *quoted] if quoted else []


def place(frame: StackFrame) -> str:
    """Such as "train.py:17 in label_of". A library's file comes with its package."""
    inside = _IN_A_LIBRARY.fullmatch(frame.file)
    file = inside[1] if inside else os.path.basename(frame.file)
    return f"{file}:{frame.line} in {frame.function}"


def source_line(frame: StackFrame) -> str:
    """Indented, so that views keep it on a line of its own."""
    return f"  {place(frame)}    {clipped(frame.source or '', _SOURCE_CHARACTERS)}".rstrip()


def describe_device(device: DeviceRecord) -> str:
    return device.uuid if device.index is None else f"{device.type}:{device.index}"


def limit_name(source: LimitSource | None) -> str:
    return _LIMIT_NAMES[source] if source else "its limit"


def describe_limit(case: Case) -> str:
    return limit_name(case.stream.limit_source("job.memory.limit"))


def elapsed(case: Case, t: float) -> str:
    """A stream's time as counted from the start of the run, like the headline and the charts."""
    return duration(max(0, case.start_time - case.timeline.start_time + t))


def moment(step: int | None, phase: str | None) -> str:
    """Such as ", at step 12, in phase train"."""
    return f", at step {step}" * (step is not None) + f", in phase {phase}" * bool(phase)


def who_raised(error: JobError) -> str:
    if error.own_rank is not None:
        return f"Rank {error.rank}" + f" (pid {error.pid})" * (error.life is not None)
    return describe([error.life]) if error.life else "A process"
