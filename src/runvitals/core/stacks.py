"""Where a job's Python code stands, or stood when it failed. No value of a variable is in here."""

from collections.abc import Sequence

import msgspec

from runvitals.core.bounds import Bounded
from runvitals.core.patterns import lazy_pattern

# Installed packages and their commands, the standard library, code without a file, and our own.
_OF_A_LIBRARY = lazy_pattern(
    r"/(site|dist)-packages/|/lib(64)?/python3\.\d+t?/|/bin/[^/.]+$|^<(?!string>|stdin>)"
    r"|/runvitals/(injob|integrations|recorder)/"
)


class StackFrame(msgspec.Struct, frozen=True, omit_defaults=True):
    file: str
    line: int  # 0 if Python has none for this instruction
    function: str
    source: str | None = None  # the text of that line
    is_in_cleanup: bool = False  # in a `finally`, or in an `except` that ends by failing

    @property
    def is_users_own(self) -> bool:
        return not _OF_A_LIBRARY.search(self.file)


class ExceptionInfo(msgspec.Struct, omit_defaults=True):
    type: str  # as a traceback prints it, such as `KeyError` or `torch.OutOfMemoryError`
    message: str
    frames: list[StackFrame] = []  # outermost first
    # To the one before it in a chain: its "cause", its "context", or a group's first "member".
    relation: str | None = None


class Wait(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the kernel says that a thread is doing."""

    kind: str  # one of those in docs/reference/commands.md; a later release may add more
    path: str | None = None
    pids: tuple[int, ...] = ()  # who holds the lock, or the pipe's other end, or the awaited child
    seconds_left: Bounded | None = None  # of a sleep


class ThreadStack(msgspec.Struct, omit_defaults=True):
    name: str
    frames: list[StackFrame]  # outermost first
    native_id: int | None = None
    # The exception that it is handling in an `except` or `finally`, and then that one's causes.
    handling: list[ExceptionInfo] = []
    wait: Wait | None = None
    holds_gil: bool = False  # and did not give it up for the probe
    # Recently it has not woken ("blocked"), run without its native stack changing ("spinning"),
    # run without sleeping ("computing"), woken but not moved ("polling"), or else "working".
    activity: str | None = None
    activity_seconds: Bounded = 0.0


class ProcessStacks(msgspec.Struct, omit_defaults=True):
    pid: int
    threads: list[ThreadStack]  # the main thread first
    missing: str | None = None  # why a Python's threads have no frames
    name: str | None = None
    parent_pid: int | None = None
    role: str | None = None
    rank: int | None = None
    world_size: int | None = None
    is_listening: bool = False  # it has a socket that accepts connections
    uses_gpu: bool = False
    forked_with_threads: bool = False  # false also where that is unknown
    same_as: int | None = None  # its threads are left out, being like those of this PID


def own_frame(frames: Sequence[StackFrame]) -> StackFrame | None:
    """The innermost frame of the user's own code."""
    return next((frame for frame in reversed(frames) if frame.is_users_own), None)
