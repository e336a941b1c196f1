"""List the recorded runs, newest first."""

import argparse
import os
import sys

from runvitals.cli.common import print_json
from runvitals.cli.say import say
from runvitals.core.errors import InputError, reason_for
from runvitals.core.text import first_lines, printable

_UNREADABLE_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "where to search, at any depth (default: the nearest .runvitals, here or above)"
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help=about)
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(options: argparse.Namespace) -> int:
    import shutil

    from runvitals.recording.search import nearest_home
    from runvitals.views.listing.gather import list_runs
    from runvitals.views.listing.table import run_table

    home = nearest_home()
    top = home if options.folder is None else _readable(options.folder)
    is_for_a_screen = not options.json and sys.stdout and sys.stdout.isatty()
    screen = shutil.get_terminal_size() if is_for_a_screen else None
    listing = list_runs(top, screen.lines if screen else None)
    if options.json:
        print_json(listing)
        return 0
    if listing.runs:
        print("\n".join(run_table(listing.runs, home, screen)), flush=True)
    else:
        print(f"There are no runs under {printable(top)}. `runvitals run -- COMMAND` records one.")
        if options.folder is None:
            print("For those recorded with -o and no --name, try `runvitals list FOLDER`.")
    skipped = [f"skipped {folder}: {why}" for folder, why in listing.unreadable.items()]
    for line in first_lines(skipped, _UNREADABLE_SHOWN):
        say(line)
    return 0


def _readable(folder: str) -> str:
    if not folder:
        raise InputError("the folder's name is empty")
    try:
        os.scandir(folder := os.path.expanduser(folder)).close()
    except OSError as error:
        raise InputError(f"cannot read {reason_for(error)}") from None
    return folder
