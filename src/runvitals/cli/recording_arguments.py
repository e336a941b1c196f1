"""The arguments that `run` and `watch` share."""

import argparse

from runvitals.core.errors import InputError
from runvitals.recorder.options import INTERVAL_SECONDS, RecorderOptions


def add_recording_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "where to record; nothing there is overwritten (default: a new one in .runvitals/)"
    add("-o", "--output", metavar="FOLDER", help=about)
    add("--name", help="what to call the run, and find it by (default: after its script)")
    about = "a note that `list` shows, such as lr=3e-4; may be repeated"
    add("--label", action="append", default=[], metavar="KEY=VALUE", help=about)
    about = f"time between samples (default: {INTERVAL_SECONDS})"
    add("--interval", type=float, default=INTERVAL_SECONDS, metavar="SECONDS", help=about)
    add("--no-pss", action="store_true", help="never read PSS; estimate the total from counters")
    add("--quiet", action="store_true", help="print no summary")


def recorder_options(options: argparse.Namespace) -> RecorderOptions:
    recording = RecorderOptions(options.verb, options.output, options.interval, not options.no_pss)
    if not all("=" in label for label in options.label):
        raise InputError("--label takes KEY=VALUE, such as lr=3e-4")
    recording.describe(options.name, dict(label.split("=", 1) for label in options.label))
    return recording
