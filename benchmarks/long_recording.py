"""A long recording of 64 processes beside the first release's: its size, summary and page.

Each version writes the same made-up figures (made_up.py), and reads its own recording. Writing
takes about two minutes for each day, and the release's page about 20 s.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import made_up
import released
from large_job import measure


def write(folders, seconds, environments):
    """Side by side. A folder gets its name once it is whole."""
    sample, writers = made_up.real_sample(), {}
    for name, folder in folders.items():
        if not folder.exists():
            unfinished = tempfile.mkdtemp(dir=folder.parent)
            command = sys.executable, made_up.__file__, unfinished, str(seconds), "node", "ended"
            writer = subprocess.Popen(command, stdin=subprocess.PIPE, env=environments[name])
            writer.stdin.write(sample)
            writer.stdin.close()
            writers[writer] = unfinished, folder
    for writer, (unfinished, folder) in writers.items():
        if writer.wait():
            sys.exit(f"{folder} could not be written")
        os.rename(unfinished, folder)


def costs(folder, page, environment):
    report = "-m", "runvitals", "report", str(folder)
    found = {"On disk, MB": sum(file.stat().st_size for file in folder.iterdir()) / 1e6}
    for what, flags in [("Summary", ()), ("Page", ("--html", str(page)))]:
        labels = f"{what}, s of CPU", f"{what}, s by the clock", f"{what}, MiB of RSS"
        found.update(zip(labels, measure([*report, *flags], environment), strict=True))
    return found | {"Page, MB": page.stat().st_size / 1e6}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("days", nargs="?", type=float, default=1)
    parser.add_argument("--keep", type=Path, help="keep the recordings there, or use those there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        environments = {"release": released.environment(f"{scratch}/code"), "today": os.environ}
        home, seconds = options.keep or Path(scratch), round(options.days * 86400)
        home.mkdir(parents=True, exist_ok=True)
        folders = {name: home / f"{name}-{seconds}" for name in environments}
        write(folders, seconds, environments)
        page = Path(scratch, "page.html")
        old, new = (costs(folders[name], page, each) for name, each in environments.items())
    print(f"{options.days:g} days of 64 processes")
    print("| Figure | Release | Today | Release over today |\n|---|---|---|---|")
    for label in old:
        print(f"| {label} | {old[label]:.1f} | {new[label]:.1f} | {old[label] / new[label]:.1f} |")


if __name__ == "__main__":
    main()
