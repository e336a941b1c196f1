"""The records of what the recorder saw inside a job. The job's own reports are `events`."""

from typing import Literal

from runvitals.core.holders import HOST, Census, Holder
from runvitals.core.stacks import ProcessStacks, ThreadStack
from runvitals.recording.format import Seconds, Timed
from runvitals.recording.series import Whole


class Stacks(Timed, tag="stacks"):
    # Progress had stopped, the job was told to stop, or one of its processes had just failed.
    reason: Literal["stall", "stop", "error"]
    processes: list[ProcessStacks]


class Resumed(Timed, tag="resumed"):
    """The job has moved on from where its last stacks of a stall found it."""


class Crash(Timed, tag="crash"):
    """The stacks that a process wrote as a fatal signal reached it."""

    pid: Whole
    cause: str  # the name of the signal
    threads: list[ThreadStack]  # the one that crashed first, if it is a Python thread
    is_in_python_thread: bool = True


class LastWords(Timed, tag="last_words"):
    """The end of what a job that did not end well wrote to stderr, where that is a file."""

    lines: list[str]
    written_t: Seconds | None = None  # when the file last changed, by its filesystem's clock


class Holders(Timed, tag="holders"):
    """One walk of a process, with what the sample just before it said of that process."""

    census: Census
    held_bytes: Whole | None = None  # anonymous, shared and swapped
    device_bytes: Whole | None = None  # by the driver
    step: Whole | None = None


class Importing(Timed, tag="importing"):
    """The job had been growing, and was still in its imports."""


def bytes_of(holder: Holder, on_device: bool) -> int:
    """What it has in the host's memory, or on all its devices together."""
    return sum(count for device, count in holder.bytes.items() if (device != HOST) == on_device)


RECORDS = (Stacks, Resumed, Crash, LastWords, Holders, Importing)
