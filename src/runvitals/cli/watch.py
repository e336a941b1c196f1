"""Record a running process and its descendants, until it ends or Ctrl-C."""

import argparse
import time

from runvitals.cli.recording_arguments import add_recording_arguments, recorder_options
from runvitals.cli.say import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int, metavar="PID", help="the job's main process")
    add_recording_arguments(parser)
    parser.add_argument("--no-probe", action="store_true", help="never take the job's stacks")


def main(options: argparse.Namespace) -> int:
    recording = recorder_options(options)  # first: it refuses Windows, where the imports fail
    recording.probe = not options.no_probe

    from runvitals.analysis.report import build_report
    from runvitals.recorder.listed import leaving_a_row
    from runvitals.recorder.watch import start_watching
    from runvitals.views.summary import summary

    recorder = start_watching(options.pid, recording)
    writer = recorder.writer
    if not options.quiet:
        say(f"recording PID {options.pid} to {writer.folder}; Ctrl-C stops only the recording")
    with leaving_a_row(writer):
        recorder.follow()
    if not options.quiet:
        print(summary(build_report([writer.stream], time.time()), writer.folder), end="")
    return 0
