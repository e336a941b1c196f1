"""The `runvitals` command: chooses a verb, and turns errors into one line and an exit code."""

import argparse
import io
import os
import sys

from runvitals import __doc__ as purpose
from runvitals import __version__
from runvitals.cli import agent, cluster, doctor, place, report, run, snapshot, watch
from runvitals.cli.common import say
from runvitals.model.errors import CannotDo, InputError, reason_for

_VERBS = {
    "run": run,
    "watch": watch,
    "report": report,
    "snapshot": snapshot,
    "doctor": doctor,
    "agent": agent,
    "cluster": cluster,
    "place": place,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> None:  # type: ignore[override]
        raise InputError(f"{message}; see `{self.prog} --help`")


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parser().parse_args(arguments)
        code: int = _VERBS[options.verb].main(options)
        if sys.stdout:
            sys.stdout.flush()
    except (InputError, CannotDo) as error:
        say(str(error))
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # as after `| head`
            say(reason_for(error))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python fails to flush once more
        return 1
    except KeyboardInterrupt:
        return 130
    return code


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="runvitals", description=purpose, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"runvitals {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, verb in _VERBS.items():
        about = verb.__doc__
        verb.add_arguments(
            verbs.add_parser(name, help=about, description=about, allow_abbrev=False)
        )
    return parser
