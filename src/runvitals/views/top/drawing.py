"""Lines, bars and charts. All text comes through `line`, where it loses any power to steer."""

import math
import textwrap

from rich.text import Text

from runvitals.model.text import printable

Piece = str | tuple[str, str] | Text
Values = list[float | None]

_LEVELS = " ▁▂▃▄▅▆▇█"
_ASCII = str.maketrans("▁▂▃▄▅▆▇█■□·─│├└┤…▲▼", "_..-==###+.-||`|~^v")
_LONGEST = 2000


def line(*pieces: Piece) -> Text:
    """A piece is text, text with its style, or another line."""
    result = Text(end="")
    for piece in pieces:
        if isinstance(piece, Text):
            result.append_text(piece)
        else:
            content, style = (piece, "") if isinstance(piece, str) else piece
            result.append(printable(content[:_LONGEST]), style or None)
    return result


def fitted(piece: Piece, width: int, *, right: bool = False) -> Text:
    result = line(piece)
    if width <= 0:
        return line()
    result.truncate(width, overflow="ellipsis")
    (result.pad_left if right else result.pad_right)(width - result.cell_len)
    return result


def styled(text: Text, style: str) -> Text:
    text.stylize(style)
    return text


def faded(text: Text) -> Text:
    return line((text.plain, "dim"))


def spread(left: Piece, right: Text, width: int) -> Text:
    return line(fitted(left, width - right.cell_len), right)


def wrapped(content: str, width: int, style: str = "") -> list[Text]:
    parts = textwrap.wrap(printable(content[:_LONGEST]), max(1, width), break_on_hyphens=False)
    return [line((part, style)) for part in parts]


def rule(title: str, about: str, width: int) -> Text:
    start = line(("─ ", "dim"), (title, "bold cyan"), " ", (f"{about} " * bool(about), "dim"))
    return line(start, ("─" * (width - start.cell_len), "dim"))


def colour(ratio: float) -> str:
    return "red" if ratio >= 0.9 else "yellow" if ratio >= 0.75 else "green"


def bar(ratio: float | None, width: int, style: str = "", own: float | None = None) -> Text:
    """`own` is the part of `ratio` that is the job's. Unknown is not drawn as empty."""
    if ratio is None:
        return line(("?".center(width), "dim"))
    filled = _cells(ratio, width)
    solid = filled if own is None else min(filled, _cells(own, width))
    marks = "■" * solid + "□" * (filled - solid)
    return line((marks, style or colour(ratio)), ("·" * (width - filled), "dim"))


def chart(values: Values, top: float, style: str, height: int = 1) -> list[Text]:
    """Zero has the lowest mark, so only a gap is blank."""
    most = 8 * height - (height == 1)  # so that those on neighbouring lines do not merge
    eighths = [0 if each is None else max(1, _cells(each / (top or 1), most)) for each in values]
    return [
        line(("".join(_LEVELS[min(8, max(0, each - 8 * row))] for each in eighths), style))
        for row in reversed(range(height))
    ]


def for_encoding(text: Text, encoding: str | None) -> Text:
    """Where the terminal has no Unicode, in characters that it has."""
    if not (encoding or "utf").lower().startswith("utf"):
        text.plain = text.plain.translate(_ASCII).encode("ascii", "replace").decode()
    return text


def _cells(ratio: float, width: int) -> int:
    return min(width, max(0, math.floor(ratio * width + 0.5)))
