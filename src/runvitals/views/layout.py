"""Plain text in paragraphs, with a label in front of each."""

import textwrap

from runvitals.core.text import printable

LABEL_WIDTH, TEXT_WIDTH = 11, 89


def paragraphs(blocks: list[list[str]]) -> str:
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block) + "\n"


def labelled(sections: dict[str, list[str]]) -> list[str]:
    return [
        ("" if index else label).ljust(LABEL_WIDTH) + line
        for label, lines in sections.items()
        for index, line in enumerate(lines)
    ]


def wrap(text: str, indent: str = "", width: int = TEXT_WIDTH) -> list[str]:
    """To fit beside a label, with paths and flags kept whole. Later lines begin with `indent`."""
    return textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
