"""Where a job's Python code stands, or stood when it failed. No value of a variable is in here."""

import re
from collections.abc import Sequence

import msgspec

# Installed packages and their commands, the standard library, code without a file, and our own.
_OF_A_LIBRARY = re.compile(
    r"/(site|dist)-packages/|/lib(64)?/python3\.\d+t?/|/bin/[^/.]+$|^<(?!string>|stdin>)"
    r"|/runvitals/(injob|integrations|recorder)/"
)


class StackFrame(msgspec.Struct, frozen=True, omit_defaults=True):
    file: str
    line: int  # 0 if Python has none for this instruction
    function: str
    source: str | None = None  # the text of that line

    @property
    def is_users_own(self) -> bool:
        return not _OF_A_LIBRARY.search(self.file)


class ExceptionInfo(msgspec.Struct, omit_defaults=True):
    type: str  # as a traceback prints it, such as `KeyError` or `torch.OutOfMemoryError`
    message: str
    frames: list[StackFrame] = []  # outermost first


class ThreadStack(msgspec.Struct, omit_defaults=True):
    name: str
    frames: list[StackFrame]  # outermost first
    native_id: int | None = None
    # The exception that it is handling in an `except` or `finally`, and then that one's causes.
    handling: list[ExceptionInfo] = []


class ProcessStacks(msgspec.Struct, omit_defaults=True):
    pid: int
    threads: list[ThreadStack]  # the main thread first


def own_frame(frames: Sequence[StackFrame]) -> StackFrame | None:
    """The innermost frame of the user's own code."""
    return next((frame for frame in reversed(frames) if frame.is_users_own), None)
