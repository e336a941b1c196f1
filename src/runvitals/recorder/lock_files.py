"""Tells a loop that sleeps until a lock file is free, which the kernel shows as any other sleep."""

import itertools
import os
import re
import tokenize

from runvitals.core.stacks import StackFrame, ThreadStack, Wait

_LIBRARIES = re.compile(r"/filelock/|/file_baton\.py$|/(fasteners|portalocker)/")
_TRIES_A_LOCK = re.compile(
    r"while (?!not\b)[\w.()\"'/ ]*\b(exists|isfile|is_file)\(|except FileExistsError|\bLOCK_NB\b"
)
_FILE_NAME = re.compile(r"""["']([\w./-]*lock[\w./-]*)["']""")
_LOOP_LINES, _LINE_CHARACTERS = 8, 300


def polled_lock(thread: ThreadStack) -> Wait | None:
    """Its path is known only where the loop spells it out."""
    if not (thread.frames and thread.wait and thread.wait.kind == "sleep"):
        return None
    if _LIBRARIES.search(thread.frames[-1].file):
        return Wait("file_lock")
    if not _TRIES_A_LOCK.search(loop := _loop_around(thread.frames[-1])):
        return None
    name = _FILE_NAME.search(loop)
    is_of_a_lock = "lock" in (loop + thread.frames[-1].function).lower()
    return Wait("file_lock", name[1] if name else None) if is_of_a_lock else None


def _loop_around(frame: StackFrame) -> str:
    """From the `while` that the frame's line is in, up to that line."""
    if not (frame.file.endswith(".py") and os.path.isfile(frame.file)):
        return ""
    try:
        with tokenize.open(frame.file) as file:
            lines = list(itertools.islice(file, max(0, frame.line - _LOOP_LINES), frame.line))
    except (OSError, ValueError, SyntaxError):
        return ""
    for index in reversed(range(len(lines))):
        is_around = index == len(lines) - 1 or _indent(lines[index]) < _indent(lines[-1])
        if is_around and lines[index].lstrip().startswith("while "):
            return "".join(line[:_LINE_CHARACTERS] for line in lines[index:])
    return ""


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
