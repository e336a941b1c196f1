"""Text that comes from outside: process names, command lines, paths, signals."""

import os
import signal


def decode(raw: bytes | str) -> str:
    """Valid Unicode from any name, with bytes that are not UTF-8 spelled as `\\xff`."""
    return os.fsencode(raw).decode(errors="backslashreplace")


def printable(text: str) -> str:
    """One line that cannot steer a terminal: control characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


def first_lines(lines: list[str], most: int) -> list[str]:
    """The first `most` lines, and then one that counts the rest."""
    more = len(lines) - most
    return [*lines[:most], f"and {more} more, which --json has"] if more > 0 else lines
