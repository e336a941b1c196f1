"""Run a command and record it."""

import argparse
import os
import signal

from runvitals.cli.job import run_job
from runvitals.cli.recording_arguments import add_recording_arguments, recorder_options
from runvitals.core.errors import InputError
from runvitals.recorder.options import KUBERNETES_LOG


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION ...] -- COMMAND ..."
    add_recording_arguments(parser)
    add = parser.add_argument
    about = "do not look inside the job for its errors and stacks"
    add("--no-probe", action="store_true", help=about)
    tools = "wandb[:PROJECT], mlflow[:URI], tensorboard[:FOLDER] or otlp[:URL]"
    about = f"also send the figures to {tools}; may be repeated"
    add("--export", action="append", default=[], metavar="TOOL[:PLACE]", help=about)
    whom = "the main or rank processes that handle it"
    about = f"when memory runs low, send this (USR1, say) once to {whom}"
    add("--signal-on-low-memory", type=_catchable_signal, metavar="SIGNAL", help=about)
    about = f"also write the summary here, for `kubectl describe` (default {KUBERNETES_LOG})"
    add("--termination-log", nargs="?", const=KUBERNETES_LOG, metavar="PATH", help=about)
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the job")
    parser.set_defaults(parse=parser.parse_args)


def main(options: argparse.Namespace) -> int:
    # In `--label a=1 b=2 -- job`, argparse takes the second label for the start of the command.
    while options.label and "--" in options.command and "=" in options.command[0]:
        options.parse(["--label", *options.command], options)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise InputError("name a command, as in `runvitals run -- python train.py`")
    recording = recorder_options(options)
    recording.low_memory_signal = options.signal_on_low_memory
    recording.probe = not options.no_probe
    if (log := options.termination_log) is not None:
        if log != KUBERNETES_LOG and options.command[0] != "--":  # or PATH may be the command
            raise InputError("with --termination-log, put `--` before the command")
        if not log:
            raise InputError("the termination log's path is empty")
        recording.termination_log = os.path.abspath(os.path.expanduser(log))
    if options.export:
        from runvitals.export.targets import parse_targets

        recording.exports = [*parse_targets(*options.export)]
    return run_job(command, recording, quiet=options.quiet)


def _catchable_signal(text: str) -> int:
    name = text.strip().upper().removeprefix("SIG")
    for candidate in signal.Signals:
        if name in (candidate.name.removeprefix("SIG"), str(candidate.value)):
            if candidate.name in ("SIGKILL", "SIGSTOP"):
                raise argparse.ArgumentTypeError(f"no job can handle {candidate.name}")
            return candidate.value
    raise argparse.ArgumentTypeError(f"{text!r} is not a signal; name one such as USR1")
