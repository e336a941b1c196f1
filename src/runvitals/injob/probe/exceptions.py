"""Describes an exception and its causes, with the fields of `core.stacks.ExceptionInfo`.

Attributes are read through the built-in types, since a class of the job's may override any.
"""

import builtins
import stat
import sys

from runvitals.injob.probe.originals import open, os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

FULL = 16  # the most detail; each limit below is multiplied by the detail

_OUTER_FRAMES, _INNER_FRAMES, _MESSAGE_CHARACTERS = 1, 3, 500
_FIRST_LINKS, _LAST_LINKS, _LONGEST_CHAIN = 3, 3, 1000
_NAME_CHARACTERS, _WORD_CHARACTERS, _SOURCE_CHARACTERS = 300, 200, 300
_SOURCES, _ITEMS, _FILE_BYTES = 6, 8, 4 << 20
_GROUP: "Any" = getattr(builtins, "BaseExceptionGroup", ())  # from Python 3.11
_OF_RECORD = "/runvitals/recorder/record.py"  # an error passes through it on leaving the block
_OF_A_LIBRARY = (
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3.",
    "/lib64/python3.",
    "<frozen",
)


def describe_chain(error: BaseException | None, detail: int) -> list[dict[str, object]]:
    """The error first, and then what led to it, without the middle of a long chain.

    It calls the errors' `__str__`, so it is only for the thread that has failed.
    """
    links: dict[int, tuple[BaseException, str | None]] = {}
    relation = None
    while error is not None and id(error) not in links and len(links) < _LONGEST_CHAIN:
        links[id(error)] = error, relation
        error, relation = _origin(error)
    kept = [*links.values()]
    del kept[_FIRST_LINKS:-_LAST_LINKS]
    return [_describe(*link, detail) for link in kept]


def read_line(file: str, line: int) -> str | None:
    """The text of a line of source, if its file can be read."""
    try:
        if not stat.S_ISREG(os.stat(file).st_mode):
            return None
        with open(file, "rb", buffering=4096) as lines:
            left = _FILE_BYTES
            for _ in range(line - 1):
                if not (skipped := lines.readline(left)):
                    return None
                left -= len(skipped)
            text = lines.readline(left).decode(errors="replace") if line > 0 else ""
    except (OSError, ValueError, MemoryError):
        return None
    return _shortened(text.strip(), _SOURCE_CHARACTERS) or None


def _shortened(text: str, characters: int) -> str:
    """Its start and its end. A cut word is left out, as half a secret might not be masked."""
    if str.__len__(text) <= characters:
        return str.__str__(text)
    half = characters // 2
    start, end = str.__getitem__(text, slice(half)), str.__getitem__(text, slice(-half, None))
    slack = min(_WORD_CHARACTERS, half // 2)
    start = start[: max(start.rfind(" "), start.rfind("\n"), half - slack)]
    gaps = [index for index in (end.find(" "), end.find("\n")) if index >= 0]
    return f"{start} ... {end[min([*gaps, slack]) :].lstrip(' ')}"


def _field(owner: "Any", name: str, instance: object) -> "Any":
    return vars(owner)[name].__get__(instance)


def _origin(error: BaseException) -> tuple[BaseException | None, str]:
    if issubclass(type(error), _GROUP):
        return _field(_GROUP, "exceptions", error)[0], "member"
    if (cause := _field(BaseException, "__cause__", error)) is not None:
        return cause, "cause"
    is_hidden = _field(BaseException, "__suppress_context__", error)
    return None if is_hidden else _field(BaseException, "__context__", error), "context"


def _describe(error: BaseException, relation: str | None, detail: int) -> dict[str, object]:
    entries, entry = [], _field(BaseException, "__traceback__", error)
    while entry:
        if not entry.tb_frame.f_code.co_filename.endswith(_OF_RECORD):
            entries.append((entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    frames = _describe_frames(entries, detail)
    _add_sources(frames)
    if issubclass(type(error), SyntaxError):
        frames += _syntax_frames(error)
    message = _shortened("\n".join([_message(error), *_notes(error)]), _MESSAGE_CHARACTERS * detail)
    described: dict[str, object] = {"type": _type_name(error), "message": message, "frames": frames}
    return {**described, "relation": relation} if relation else described


def _describe_frames(entries: "list[tuple[FrameType, int]]", detail: int) -> "list[dict[str, Any]]":
    """Outermost first. Of the middle of a deep stack, only the job's own innermost frame stays."""
    outer, inner = _OUTER_FRAMES * detail, _INNER_FRAMES * detail
    if middle := entries[outer:-inner]:
        own = (each for each in reversed(middle) if _may_be_own(each[0].f_code.co_filename))
        entries = [*entries[:outer], *filter(None, [next(own, None)]), *entries[-inner:]]
    return [_frame(each.f_code.co_filename, line, each.f_code.co_name) for each, line in entries]


def _frame(file: str, line: int | None, function: str) -> "dict[str, Any]":
    file, function = _shortened(file, _NAME_CHARACTERS), _shortened(function, _NAME_CHARACTERS)
    return {"file": file, "line": min(max(0, line or 0), 2**31), "function": function}


def _may_be_own(file: str) -> bool:
    """A rough `StackFrame.is_users_own`, which needs modules that the probe may not import."""
    return not any(part in file for part in _OF_A_LIBRARY)


def _add_sources(frames: "list[dict[str, Any]]") -> None:
    """A notebook's cells are only in `linecache`, which also has a file as it was first read."""
    cache = getattr(sys.modules.get("linecache"), "cache", {})
    for frame in [each for each in frames if _may_be_own(each["file"])][-_SOURCES:]:
        file, line = frame["file"], frame["line"]
        if len(cached := cache.get(file, ())) == 4 and 0 < line <= len(cached[2]):
            frame["source"] = _shortened(cached[2][line - 1].strip(), _SOURCE_CHARACTERS)
        elif source := read_line(file, line):
            frame["source"] = source


def _syntax_frames(error: BaseException) -> "list[dict[str, Any]]":
    """Such an error is in a file that never ran."""
    file, line, text = (_field(SyntaxError, name, error) for name in ("filename", "lineno", "text"))
    if type(file) is not str or type(line) is not int:
        return []
    source = {"source": _shortened(text.strip(), _SOURCE_CHARACTERS)} if type(text) is str else {}
    return [_frame(file, line, "<module>") | source]


def _type_name(error: object) -> str:
    module, name = (_field(type, each, type(error)) for each in ("__module__", "__qualname__"))
    is_plain = type(module) is not str or module in ("builtins", "__main__")
    return _shortened(name if is_plain else ".".join((module, name)), _NAME_CHARACTERS)


def _message(error: BaseException) -> str:
    if issubclass(type(error), SyntaxError) and (text := _field(SyntaxError, "msg", error)):
        return _text(text)
    return _text(error)


def _notes(error: BaseException) -> list[str]:
    """And a line for each member of a group, since the chain follows only the first."""
    notes = dict.get(_field(BaseException, "__dict__", error), "__notes__")
    lines = [_text(note) for note in notes[:_ITEMS]] if type(notes) is list else []
    if issubclass(type(error), _GROUP):
        for member in _field(_GROUP, "exceptions", error)[:_ITEMS]:
            lines.append(f"{_type_name(member)}: {_shortened(_message(member), _NAME_CHARACTERS)}")
    return lines


def _text(value: object) -> str:
    try:
        return _shortened(str(value), _MESSAGE_CHARACTERS * FULL)
    except BaseException:
        return "<exception str() failed>"  # as a traceback has it
