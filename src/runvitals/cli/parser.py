"""The parser of the command line, which each verb adds its own arguments to."""

import argparse
import functools
from importlib import import_module

from runvitals import __doc__ as purpose
from runvitals import __version__
from runvitals.core.errors import InputError

VERBS = (
    "run", "watch", "list", "report", "compare", "top", "stacks",
    "snapshot", "doctor", "agent", "cluster", "place",
)  # fmt: skip


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: object) -> None:
        # argparse formats each argument to check it, and would import `shutil` to learn the width.
        unmeasured = functools.partial(argparse.HelpFormatter, width=80)
        super().__init__(formatter_class=unmeasured, allow_abbrev=False, **settings)  # type: ignore[arg-type]

    def format_help(self) -> str:
        self.formatter_class = argparse.HelpFormatter
        return super().format_help()

    def error(self, message: str) -> None:  # type: ignore[override]
        raise InputError(f"{message}; see `{self.prog} --help`")


def make_parser(first_word: list[str]) -> argparse.ArgumentParser:
    """Imports only the verb in use, if one is named, because `run` must start its job quickly."""
    parser = _Parser(prog="runvitals", description=purpose)
    parser.add_argument("--version", action="version", version=f"runvitals {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name in [name for name in VERBS if name in first_word] or VERBS:
        verb = import_module(f"runvitals.cli.{name}")
        about = verb.__doc__
        own = verbs.add_parser(name, help=about, description=about)
        own.set_defaults(main=verb.main)
        verb.add_arguments(own)
    return parser
