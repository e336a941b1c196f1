"""What several verbs share."""

import argparse
import contextlib
from collections.abc import Callable, Iterator

from runvitals.core.errors import InputError


def print_json(value: object) -> None:
    import json

    import msgspec

    # The standard library writes plain ASCII, which survives any terminal and any locale.
    print(json.dumps(msgspec.to_builtins(value), indent=2))


@contextlib.contextmanager
def suggesting_pid() -> Iterator[None]:
    """A number that is no job's id may have been meant as a PID."""
    from runvitals.recording.jobs import UnknownJob

    try:
        yield
    except UnknownJob as error:
        raise InputError(f"{error}; a process takes --pid") from None


def size_argument(text: str) -> int:
    from runvitals.core.sizes import parse_size

    try:
        return parse_size(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def ranged(kind: type[float], least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= (number := kind(text)) <= most:
                return number
        whole = "whole " * (kind is int)
        raise argparse.ArgumentTypeError(f"{text!r} is not a {whole}number from {least} to {most}")

    return parse


def add_pid_and_root_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pid", type=int, help="the job's main process")
    parser.add_argument("--root", metavar="FOLDER", help="read a copy of /proc and /sys instead")
