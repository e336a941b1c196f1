"""What it costs to read a job of many nodes with 64 processes each, beside the first release.

Two nodes are made up (made_up.py), and the others are copies of those under other names. An hour
takes about 5 MB a node for each writer.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import made_up
import released

from runvitals.sources.presence import identify

DISTINCT = 2
TO_PANDAS = "import runvitals, sys; runvitals.load(sys.argv[1]).to_pandas(sys.argv[2])"
FIGURES = {
    "summary": ["-m", "runvitals", "report", "{folder}"],
    "page": ["-m", "runvitals", "report", "{folder}", "--html", "{folder}.html"],
    "pandas": ["-c", TO_PANDAS, "{folder}", "samples"],
    "processes": ["-c", TO_PANDAS, "{folder}", "processes"],
    "devices": ["-c", TO_PANDAS, "{folder}", "devices"],
    "csv": ["-m", "runvitals", "report", "{folder}", "--csv", "-"],
}
CASES = {  # who wrote it, and who reads it
    "release": ("release", "release"),
    "old": ("release", "today"),
    "again": ("release", "today, again"),
    "new": ("today", "today"),
}


def write_job(folder, options, sample, environment):
    """A running job names this process as its recorder; another, one that is no more."""
    recorder = identify(os.getpid())._asdict()
    recorder["started_seconds"] -= options.state != "running"
    folder.mkdir()
    started = time.time() - options.seconds
    for first in range(min(DISTINCT, options.nodes)):
        with tempfile.TemporaryDirectory(dir=folder.parent) as original:
            node = f"original{first}".ljust(100, "-")  # which leaves room in the header
            arguments = original, str(options.seconds), node, options.state, str(options.gpus)
            command = sys.executable, made_up.__file__, *arguments
            subprocess.run(command, input=sample, env=environment, check=True)
            for file in Path(original).iterdir():
                ranks = range(first, options.nodes, DISTINCT)
                copy(file, folder, node, ranks, recorder=recorder, time=started)


def copy(file, folder, original, ranks, **changes):
    """Only a header differs, and keeps its length. Gzip files can be joined."""
    pack, unpack = (gzip.compress, gzip.decompress) if file.suffix == ".gz" else (bytes, bytes)
    line, _, rest = unpack(file.read_bytes()).partition(b"\n")
    header = json.loads(line) | changes if line.startswith(b'{"kind":"header"') else None
    rest = pack(rest) if header else file.read_bytes()
    for rank in ranks:
        node, opening = f"node{rank:03d}", b""
        if header:
            own = json.dumps(header | {"stream": node, "node": node, "rank": rank}, separators=",:")
            opening = pack(own.encode().ljust(len(line)) + b"\n")
        (folder / file.name.replace(original, node)).write_bytes(opening + rest)


def resident_bytes(pid):
    """Of a process and all below it."""
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        lists = [each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return 0
    return own + sum(map(resident_bytes, " ".join(lists).split()))


def measure(arguments, environment):
    """Seconds of CPU, seconds by the clock, and MiB at the peak, children included."""
    started, peak = time.perf_counter(), 0
    job = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=environment)
    while not (ended := os.wait4(job.pid, os.WNOHANG))[0]:
        peak = max(peak, resident_bytes(job.pid))
        time.sleep(0.02)
    _, job.returncode, usage = ended
    if job.returncode:
        sys.exit(f"{' '.join(arguments)} failed")
    wall = time.perf_counter() - started
    return usage.ru_utime + usage.ru_stime, wall, peak / 2**20


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=3600, help="how long the job ran")
    parser.add_argument("--gpus", type=int, default=0, help="on each node")
    parser.add_argument("--state", choices=["ended", "running", "cut"], default="ended")
    parser.add_argument("--figures", nargs="+", choices=FIGURES, default=list(FIGURES)[:3])
    cases = "the release on its own recording; today's code on that one, twice; and on its own"
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), help=cases)
    parser.add_argument("--keep", type=Path, help="keep the recordings there, or use those there")
    return parser.parse_args()


def main():
    options, sample = parse(), made_up.real_sample()
    with tempfile.TemporaryDirectory() as scratch:
        release = released.environment(f"{scratch}/code")
        home = options.keep or Path(scratch)
        home.mkdir(parents=True, exist_ok=True)
        print(f"{options.nodes} nodes x 64 processes x {options.seconds} s, {options.state}")
        print("| Figure | Writer | Reader | CPU | Wall | Peak RSS | Times faster: CPU, wall |")
        print("|---|---|---|---|---|---|---|")
        for figure in options.figures:
            costs, today = {}, os.environ | {"XDG_CACHE_HOME": f"{scratch}/cache-{figure}"}
            environments = {"release": release, "today": today, "today, again": today}
            for case in (case for case in CASES if case in options.cases):
                writer, reader = CASES[case]
                folder = (
                    home
                    / f"{writer}-{options.nodes}x{options.gpus}-{options.seconds}-{options.state}"
                )
                if not folder.exists():
                    write_job(folder, options, sample, environments[writer])
                arguments = [each.format(folder=folder) for each in FIGURES[figure]]
                cpu, wall, peak = costs[case] = measure(arguments, environments[reader])
                base = costs.get("release")
                ratios = f"{base[0] / cpu:.1f}, {base[1] / wall:.1f}" if base else ""
                cost = f"{cpu:.1f} s | {wall:.1f} s | {peak:.0f} MiB"
                print(f"| {figure} | {writer} | {reader} | {cost} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
