"""The `runvitals` command: chooses a verb, and turns errors into one line and an exit code."""

import io
import os
import sys

from runvitals.cli.say import say
from runvitals.core.errors import CannotDo, InputError, reason_for


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _run_verb(sys.argv[1:] if arguments is None else arguments)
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


def _run_verb(arguments: list[str]) -> int:
    # Without options there is nothing to parse, and importing argparse would delay the job.
    if arguments[:2] == ["run", "--"] and (command := arguments[2:]):
        from runvitals.cli.job import run_job
        from runvitals.recorder.options import RecorderOptions

        return run_job(command, RecorderOptions("run"))
    from runvitals.cli.parser import make_parser

    options = make_parser(arguments[:1]).parse_args(arguments)
    code: int = options.main(options)
    return code
