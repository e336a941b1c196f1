"""Parses what Python's faulthandler writes as a fatal signal comes."""

from typing import NamedTuple

from runvitals.core.patterns import lazy_pattern
from runvitals.core.stacks import StackFrame, ThreadStack

_OPENING = "Fatal Python error: "
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
}
# From Python 3.14 a thread has its name in brackets. A lone stack is that of the current thread.
_THREAD = lazy_pattern(
    r"(?:(Current t|T)hread 0x[0-9a-f]+(?: \[(.*)\])?|Stack) \(most recent call first\):"
)
_FRAME = lazy_pattern(r'  File (?:"(.*)"|\?\?\?), line (?:(\d{1,9})|\?\?\?|-1) in (.*)')
_ESCAPE = lazy_pattern(r"\\(?:x[0-9a-f]{2}|u(?!d[89a-f])[0-9a-f]{4}|U000[1-9a-f][0-9a-f]{4})")
_LINE_CHARACTERS = 12_000  # faulthandler cuts each name at 500 characters, before it escapes them
_THREADS, _FRAMES = 100, 100  # its own limits


class FaultDump(NamedTuple):
    cause: str  # the name of the signal
    threads: list[ThreadStack]  # the one that crashed first, if it is a Python thread
    is_in_python_thread: bool


def parse_fault_dump(text: str) -> FaultDump | None:
    """The first dump in the text, which may be cut short or have other lines in it."""
    cause, current = None, None
    threads: list[ThreadStack] = []
    for line in text.split("\n"):
        line = line[:_LINE_CHARACTERS].rstrip()
        if _OPENING in line:
            if cause and threads:
                break
            # Any other words are those of Py_FatalError, which aborts.
            cause = cause or _SIGNALS.get(line.partition(_OPENING)[2], "SIGABRT")
        elif cause and (thread := _THREAD.fullmatch(line)):
            if len(threads) == _THREADS:
                break
            threads.append(ThreadStack(thread[2] or "Thread", []))
            current = current if thread[1] == "T" else threads[-1]
        elif threads and len(threads[-1].frames) < _FRAMES and (frame := _FRAME.fullmatch(line)):
            file, function = _unescaped(frame[1] or "<unknown>"), _unescaped(frame[3])
            threads[-1].frames.insert(0, StackFrame(file, int(frame[2] or 0), function))
    if cause is None:
        return None
    # Python lists the newest first.
    threads = [each for each in threads[::-1] if each is current or not _is_the_probes(each)]
    threads.sort(key=lambda thread: thread is not current)
    return FaultDump(cause, threads, current is not None)


def _is_the_probes(thread: ThreadStack) -> bool:
    return bool(thread.frames) and "/runvitals/injob/probe/" in thread.frames[0].file


def _unescaped(name: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[0][2:], 16)), name)
