"""runvitals beside other monitors, as Markdown tables. `make bench` runs it with no network."""

import argparse
import os
import platform
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import cost
import isolation
import psutil
import slowdown
import spike
from monitors import MONITORS
from trial import Entrant

PARTS = {"spike": spike, "cost": cost, "slowdown": slowdown}
CORES = 2
COMMON_SECONDS = 1


def parse():
    names = [name for name, monitor in MONITORS.items() if monitor.package]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the durations")
    parser.add_argument("--monitors", nargs="+", choices=names, default=names)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    return parser.parse_args()


def enter(names, scratch):
    """No monitor first, then each at the common interval, and at its default if that differs."""
    for name in ["none", *names]:
        monitor, home = MONITORS[name], Path(tempfile.mkdtemp(dir=scratch))
        if monitor.default_seconds != COMMON_SECONDS:
            yield Entrant(monitor, COMMON_SECONDS, home)
        yield Entrant(monitor, None, home)


def describe(entrants):
    packages = dict.fromkeys(entrant.monitor.package for entrant in entrants[1:])
    print(
        f"{len(os.sched_getaffinity(0))} cores, Linux {platform.release()}, Python "
        f"{platform.python_version()}, {len(psutil.pids())} other processes, load "
        f"{os.getloadavg()[0]:.1f}.\n{', '.join(f'{name} {version(name)}' for name in packages)}."
    )


def start_up(entrants):
    """The quickest of each monitor's trials, since its first meets cold caches and no store."""
    starts = {}
    for entrant in entrants:
        starts.setdefault(entrant.monitor.title, []).extend(entrant.start_seconds)
    yield "| Monitor | Trials | Until the job's code starts |\n|---|---|---|"
    for title, seconds in starts.items():
        if seconds:
            yield f"| {title} | {len(seconds)} | {min(seconds) * 1e3:.0f} ms |"


def show(title, lines):
    print(f"\n### {title}\n")
    before = psutil.cpu_times()
    for line in lines:
        print(line, flush=True)
    after = psutil.cpu_times()
    stolen = (after.steal - before.steal) / (sum(after) - sum(before) or 1)
    print(f"\nMeanwhile, the hypervisor took {stolen:.1%} of the machine.")


def main():
    options, started = parse(), time.monotonic()
    isolation.require_only_loopback()
    # With a core to spare, no monitor would take time from the ranks.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    with tempfile.TemporaryDirectory() as scratch:
        entrants = list(enter(options.monitors, scratch))
        describe(entrants)
        for part in options.parts:
            show(part.capitalize(), PARTS[part].table(entrants, options.scale))
        show("Start-up", start_up(entrants))
    print(f"\nThis took {(time.monotonic() - started) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
