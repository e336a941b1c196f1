"""Printing with rich."""

import html
from collections.abc import Container

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from runvitals.core.text import printable

# A terminal's lines are wrapped to fit it. Those in a file or a pipe are left whole.
_UNWRAPPED = 1000
_LONGEST_CELL = 500


def print_blocks(*blocks: RenderableType) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    print(_rendered(console, blocks))


def as_text(*blocks: RenderableType) -> str:
    return _rendered(Console(width=_UNWRAPPED, color_system=None, force_jupyter=False), blocks)


def as_html(table: Table) -> str:
    """Without colours, so it suits any theme. The classes keep MathJax off a name with a `$`."""
    columns = table.columns
    rows = [("th", tuple(column.header for column in columns))] * table.show_header
    rows += [("td", cells) for cells in zip(*(column.cells for column in columns), strict=True)]
    markup = ""
    for tag, cells in rows:
        markup += "<tr>"
        for column, cell in zip(columns, cells, strict=True):
            own = "th" if column.style == "bold" else tag
            markup += (
                f'<{own} style="text-align: {column.justify}">{html.escape(str(cell))}</{own}>'
            )
        markup += "</tr>"
    return f'<table class="tex2jax_ignore mathjax_ignore">{markup}</table>'


def _rendered(console: Console, blocks: tuple[RenderableType, ...]) -> str:
    with console.capture() as captured:
        for block in blocks:
            console.print(block)
            console.print()
    return "\n".join(line.rstrip() for line in captured.get().splitlines()[:-1])


def labelled_grid() -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    return grid


def new_table(*headings: str, wrapping: Container[str], is_tight: bool = False) -> Table:
    """A heading that starts with `>` is of a column of figures, which is aligned to the right."""
    table = Table(box=None, pad_edge=False, collapse_padding=is_tight)
    for heading in headings:
        if heading.startswith(">"):
            table.add_column(heading[1:], justify="right", no_wrap=True)
        else:
            table.add_column(heading, overflow="fold", no_wrap=heading not in wrapping)
    return table


def clipped(content: str, style: str = "") -> Text:
    """For text from another node, which may be of any length."""
    return text(content[:_LONGEST_CELL] + "..." * (len(content) > _LONGEST_CELL), style)


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)  # as Text, a name is never taken for markup
