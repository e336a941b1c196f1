"""Describes an exception and its causes, with the fields of `core.stacks.ExceptionInfo`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

_CHAIN, _OUTER_FRAMES, _INNER_FRAMES, _MESSAGE_CHARACTERS = 6, 15, 45, 4000


def describe_chain(error: BaseException | None) -> list[dict[str, object]]:
    """The error first, and then what it was raised from or while handling."""
    chain: list[dict[str, object]] = []
    while error is not None and len(chain) < _CHAIN:
        kind, entries, entry = type(error), [], error.__traceback__
        while entry:
            entries.append((entry.tb_frame, entry.tb_lineno))
            entry = entry.tb_next
        module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
        chain.append(
            {
                "type": module + kind.__qualname__,
                "message": str(error)[:_MESSAGE_CHARACTERS],
                "frames": describe_frames(entries),
            }
        )
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return chain


def describe_frames(entries: "list[tuple[FrameType, int]]") -> list[dict[str, object]]:
    """Outermost first, and without the middle of a deep stack."""
    kept = entries[:_OUTER_FRAMES] + entries[_OUTER_FRAMES:][-_INNER_FRAMES:]
    return [
        {"file": frame.f_code.co_filename, "line": line or 0, "function": frame.f_code.co_name}
        for frame, line in kept
    ]
