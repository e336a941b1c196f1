"""The stacks of any Python, which py-spy reads from its memory without pausing it."""

import functools
import os
import sys
import sysconfig

import msgspec

from runvitals.core.codes import Reason
from runvitals.core.stacks import StackFrame, ThreadStack
from runvitals.sources.errors import Unavailable
from runvitals.sources.helper import Helper

_OUTER_FRAMES, _INNER_FRAMES = 15, 45  # as the probe keeps them, so that the two stand alike
_OUTPUT_BYTES = 16 << 20
_ATTEMPTS = 3  # a running process may change its stack in the middle of a read


class _Frame(msgspec.Struct):
    name: str
    filename: str
    line: int


class _Thread(msgspec.Struct):
    frames: list[_Frame]  # innermost first
    thread_name: str | None = None
    os_thread_id: int | None = None
    owns_gil: bool = False


def read_stacks(pid: int, timeout_seconds: float) -> list[ThreadStack]:
    """`holds_gil` is set on whichever thread had it just then. Raises `Unavailable`."""
    arguments = "dump", "--json", "--nonblocking", "--full-filenames", "--pid", str(pid)
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            with Helper(_program(), *arguments) as py_spy:
                return parse_dump(py_spy.output(timeout_seconds, _OUTPUT_BYTES), pid)
        except Unavailable as error:
            if "ermission" in str(error) or "sudo" in str(error) or "root" in str(error).split():
                why = "py-spy may not read it; see `runvitals doctor`"
                raise Unavailable(why, Reason.DENIED) from None
            if error.code is not Reason.FAILED or not attempts_left:
                raise Unavailable(f"py-spy: {error}", error.code) from None
    raise AssertionError


def parse_dump(output: bytes, pid: int) -> list[ThreadStack]:
    """The main thread first, and without the probe's own."""
    try:
        threads = msgspec.json.decode(output, type=list[_Thread])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Unavailable("its output is not a list of threads") from None
    oldest_first = (each for each in reversed(threads) if each.frames and not _is_probe(each))
    stacks = [_stack_of(each) for each in sorted(oldest_first, key=lambda t: t.os_thread_id != pid)]
    if not stacks:
        raise Unavailable("no thread is running Python code")
    return stacks


def _stack_of(thread: _Thread) -> ThreadStack:
    # Newer releases of py-spy put the class before the name, which the probe does not.
    frames = [
        StackFrame(frame.filename, max(0, frame.line), frame.name.rpartition(".")[2])
        for frame in reversed(thread.frames)
    ]
    kept = frames[:_OUTER_FRAMES] + frames[_OUTER_FRAMES:][-_INNER_FRAMES:]
    name = thread.thread_name or "Thread"
    return ThreadStack(name, kept, thread.os_thread_id, holds_gil=thread.owns_gil)


def _is_probe(thread: _Thread) -> bool:
    return "/runvitals/injob/probe/" in thread.frames[-1].filename


@functools.cache
def _program() -> str:
    """It is installed with us, in an environment that may not be on PATH."""
    of_the_user = sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))
    folders = os.path.dirname(sys.executable), sysconfig.get_path("scripts"), of_the_user
    paths = (os.path.join(folder, "py-spy") for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK)), "py-spy")
