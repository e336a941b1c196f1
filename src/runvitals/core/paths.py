"""Paths as text. Importing pathlib would add a quarter of Python's own start to every run."""

import os
from collections.abc import Iterator


def upward(folder: str) -> Iterator[str]:
    """The folder, and then each above it."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)
