"""Reads Python's tracebacks from text: a job's stderr, or the message of an error from a worker."""

from collections.abc import Iterable, Iterator

import msgspec

from runvitals.core.patterns import lazy_pattern
from runvitals.core.stacks import ExceptionInfo, StackFrame

_COLOUR = lazy_pattern(r"\x1b\[[\d;]{0,20}m")
# The labels of `srun --label`, of `torchrun --tee`, and of torch's hook for unhandled errors.
_LABEL = lazy_pattern(r"(?: {0,4}\d{1,6}: )?(?:\[default\d{1,6}\]:)?(?:\[rank(\d{1,9})\]: ?)?")
_GROUP_MARGIN = lazy_pattern(r"^ {2,20}\| ")
_HEADER = "Traceback (most recent call last):"
_FRAME = lazy_pattern(r' {2}File "(.{1,1000})", line (-?\d{1,9})(?:, in (.+))?')
_EXCEPTION = lazy_pattern(r"([A-Za-z_][\w.<>]{0,200}(?:\([\w.()]{1,200}\))?)(?:: ?(.*))?")
_NAMED_AS_ONE = lazy_pattern(r"(Error|Exception|Interrupt|RemoteTraceback)\)*$")
_LINKS = ("The above exception was the direct cause", "During handling of the above exception")
_NOT_FATAL = ("Exception ignored", "Exception in thread", "--- Logging error", "Task exception was")
# How a message begins that goes on for many lines, which may hold a traceback of their own.
_OPENS_A_REPORT = lazy_pattern(r"$|Caught \S+ in |ray::")
_OF_SEVERAL_LINES = lazy_pattern(r".*:$|.*(CUDA|HIP|NCCL) error|Allocation on device ")
_SENTENCE = lazy_pattern(r"[A-Z][^ ]* .*[.?`]")
_MESSAGE_LINES = 8


class Line(msgspec.Struct, frozen=True):
    number: int
    label: str
    rank: int | None
    text: str


class Printed(msgspec.Struct):
    """One traceback, with those that Python chained to it."""

    chain: list[ExceptionInfo]  # the exception, and then its causes
    lines: list[Line]
    is_aside: bool = False  # Python said that it went on: it was a thread's or a finalizer's

    @property
    def rank(self) -> int | None:
        return self.lines[-1].rank


def split_labels(lines: Iterable[str]) -> list[Line]:
    split = []
    for number, raw in enumerate(lines):
        plain = _COLOUR.sub("", raw)
        label = _LABEL.match(plain)
        assert label
        text = _GROUP_MARGIN.sub("", plain[label.end() :].rstrip())
        split.append(Line(number, label[0].strip(), int(label[1]) if label[1] else None, text))
    return split


def parse_tracebacks(lines: list[Line]) -> list[Printed]:
    """In order. The lines of ranks may be interleaved."""
    by_label: dict[str, list[Line]] = {}
    for line in lines:
        by_label.setdefault(line.label, []).append(line)
    found = (printed for own in by_label.values() for printed in _parse(own))
    return sorted(found, key=lambda printed: printed.lines[-1].number)


def _parse(lines: list[Line]) -> list[Printed]:
    found: list[Printed] = []
    previous_end = 0
    for start, end, error in _exceptions(lines):
        before = [line.text for line in lines[previous_end:start] if line.text]
        if found and before and before[-1].startswith(_LINKS):
            found[-1].chain[0].relation = "cause" if _LINKS[0] in before[-1] else "context"
            found[-1].chain.insert(0, error)
            found[-1].lines += lines[previous_end:end]
        else:
            is_aside = any(text.startswith(_NOT_FATAL) for text in before[-1:])
            found.append(Printed([error], lines[start - is_aside : end], is_aside))
        previous_end = end
    return found


def _exceptions(lines: list[Line]) -> Iterator[tuple[int, int, ExceptionInfo]]:
    """Each exception, with the indexes at which its lines start and end."""
    frames: list[StackFrame] = []
    start, has_header, index = 0, False, 0
    while index < len(lines):
        text = lines[index].text
        if text.endswith(_HEADER):  # a progress bar may have left its line open
            start, has_header, frames = index, True, []
        elif frame := _FRAME.fullmatch(text):
            start = start if frames or has_header else index
            frames.append(StackFrame(frame[1], max(0, int(frame[2])), frame[3] or "<module>"))
        elif text.startswith(" ") or not text:
            if frames and frames[-1].source is None and text.strip(" ^~"):
                frames[-1] = msgspec.structs.replace(frames[-1], source=text.strip())
        elif (named := _EXCEPTION.fullmatch(text)) and _is_exception(named[1], frames, has_header):
            message, end = named[2] or "", _message_end(lines, index, named[1], named[2])
            message = "\n".join([message, *(line.text for line in lines[index + 1 : end])])
            yield start if frames else index, end, ExceptionInfo(named[1], message.strip(), frames)
            has_header, frames, index = False, [], end - 1
        elif not has_header:  # else another process has written into the midst of it
            frames = []
        index += 1


def _is_exception(name: str, frames: list[StackFrame], has_header: bool) -> bool:
    if not frames:
        return name.endswith("RemoteTraceback")
    is_a_class = not (name.islower() or name.isupper()) or "." in name
    return bool(_NAMED_AS_ONE.search(name)) or (has_header and is_a_class)


def _message_end(lines: list[Line], start: int, name: str, first: str | None) -> int:
    """The index after a message's last line. Nothing marks that, so it goes by their looks."""
    is_report = first is not None and bool(_OPENS_A_REPORT.match(first))
    is_long = lines[start].rank is not None or bool(_OF_SEVERAL_LINES.match(first or ""))
    is_quoted, quotes, last = name.endswith("RemoteTraceback"), 0, lines[start].text
    for index in range(start + 1, len(lines)):
        text = lines[index].text
        if is_quoted:
            if (quotes := quotes + (text == '"""')) == 2:
                return index + 1
        elif is_report:
            if text == _HEADER and not last.startswith((*_LINKS, "-- Process ")):
                return index
        elif text.endswith(_HEADER) or text.startswith((*_LINKS, *_NOT_FATAL, "[")):
            return index
        elif text and not text.startswith(("\t", " ")):
            is_prose = last.endswith(".") and _SENTENCE.fullmatch(text)
            if index - start > _MESSAGE_LINES or not (is_long or is_prose):
                return index
        last = text or last
    return len(lines)
