"""The `runvitals` command: chooses a verb, and turns errors into one line and an exit code."""

import argparse
import functools
import io
import os
import sys
from importlib import import_module

from runvitals import __doc__ as purpose
from runvitals import __version__
from runvitals.cli.common import say
from runvitals.core.errors import CannotDo, InputError, reason_for

_VERBS = (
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


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = sys.argv[1:] if arguments is None else arguments
        options = _parser(arguments[:1]).parse_args(arguments)
        code: int = options.main(options)
        if sys.stdout:
            sys.stdout.flush()
    except (InputError, CannotDo) as error:
        say(str(error))
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # as after `| head`
            say(reason_for(error))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails again
        return 1
    except MemoryError:
        say("there is not enough memory for this input")
        return 1
    except KeyboardInterrupt:
        return 130
    return code


def _parser(first_word: list[str]) -> argparse.ArgumentParser:
    """Imports only the verb in use, if one is named, because `run` must start its job quickly."""
    parser = _Parser(prog="runvitals", description=purpose)
    parser.add_argument("--version", action="version", version=f"runvitals {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name in [name for name in _VERBS if name in first_word] or _VERBS:
        verb = import_module(f"runvitals.cli.{name}")
        about = verb.__doc__
        own = verbs.add_parser(name, help=about, description=about)
        own.set_defaults(main=verb.main)
        verb.add_arguments(own)
    return parser
