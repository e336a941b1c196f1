"""Steps that the probe's thread takes with no thread of the job running in between.

Python hands the GIL over only between bytecodes. A lazy iterator made of built-ins runs none, so
whatever one call drains from such iterators happens all at once.
"""

from itertools import chain, starmap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any


def step(built_in: "Callable[..., Any]", *arguments: object) -> "Iterator[Any]":
    """A call that is made only when it is drained."""
    return starmap(built_in, [arguments])


def run(*steps: "Iterator[object]") -> None:
    list(chain(*steps))
