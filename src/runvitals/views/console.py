"""Printing with rich."""

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from runvitals.core.text import printable

# A terminal's lines are wrapped to fit it. Those in a file or a pipe are left whole.
_UNWRAPPED = 1000


def print_blocks(*blocks: RenderableType) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    with console.capture() as captured:
        for block in blocks:
            console.print(block)
            console.print()
    print("\n".join(line.rstrip() for line in captured.get().splitlines()[:-1]))


def labelled_grid() -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    return grid


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)  # as Text, a name is never taken for markup
