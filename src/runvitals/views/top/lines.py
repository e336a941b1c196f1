"""Lines of styled text. All text comes in through `line`, which escapes control characters.

rich's `Text` is not used, because layout with it costs as much as the rest of a refresh.
"""

import sys
import textwrap
from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size

from runvitals.core.text import printable

Run = tuple[str, str]  # text, and its style as rich spells it
Line = list[Run]
Piece = str | Run | Line

_ASCII = str.maketrans("▁▂▃▄▅▆▇█■□·─│├└┤…▲▼", "_..-==###+.-||`|~^v")
_LONGEST = 2000
LABEL_WIDTH = 9
SEVERITY_COLOURS = {"problem": "red", "note": "yellow", "": ""}


def line(*pieces: Piece) -> Line:
    runs: Line = []
    for piece in pieces:
        if isinstance(piece, list):
            runs += piece
        else:
            text, style = (piece, "") if isinstance(piece, str) else piece
            if text:
                runs.append((printable(text[:_LONGEST]), style))
    return runs


def plain(runs: Line) -> str:
    return "".join([text for text, _ in runs])


def width_of(runs: Line) -> int:
    text = plain(runs)
    return len(text) if text.isascii() else cell_len(text)


def fitted(piece: Piece, width: int, *, right: bool = False) -> Line:
    runs = line(piece)
    if (spare := width - width_of(runs)) >= 0:
        padding = [(" " * spare, "")] if spare else []
        return padding + runs if right else runs + padding
    kept = []
    for text, style in runs:
        if (cells := cell_len(text)) >= width > 0:
            kept.append((set_cell_size(text, width - 1) + "…", style))
        elif width > 0:
            kept.append((text, style))
        width -= cells
    return kept


def labelled(label: str, *pieces: Piece, style: str = "bold") -> Line:
    return line(fitted((label, style), LABEL_WIDTH), *pieces)


def rule(title: str, about: str, width: int) -> Line:
    start = line(("─ ", "dim"), (title, "bold cyan"), " ", (f"{about} " * bool(about), "dim"))
    return line(start, ("─" * (width - width_of(start)), "dim"))


def faded(piece: Piece) -> Line:
    return [(plain(line(piece)), "dim")]


def under_cursor(runs: Line, width: int) -> Line:
    return [(plain(fitted(runs, width)), "reverse")]


def listed(pieces: Iterable[Piece]) -> Line:
    return [run for piece in pieces if piece for run in line((" · ", "dim"), piece)][1:]


def wrapped(text: str, width: int, style: str = "") -> list[Line]:
    parts = textwrap.wrap(printable(text[:_LONGEST]), max(1, width), break_on_hyphens=False)
    return [line((part, style)) for part in parts]


def encodable(runs: Line) -> Line:
    """Falls back to ASCII if the encoding of stdout is not Unicode."""
    if (getattr(sys.__stdout__, "encoding", None) or "utf").lower().startswith("utf"):
        return runs
    return [(t.translate(_ASCII).encode("ascii", "replace").decode(), s) for t, s in runs]
