"""One line for the user, on stderr."""

import contextlib
import sys

from runvitals.core.text import printable


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        if sys.stderr:
            print(f"runvitals: {printable(message)}", file=sys.stderr, flush=True)
