"""Runs the suite's real jobs under `runvitals run` at its defaults, and scores the findings.

A fault counts as named if a finding has its kind, exactly its processes, and any evidence that the
job states, such as a cause or a mount. An error, a crash or a hang counts only if the first problem
has those, and its file and line too. A leak's holder is counted apart: right if its text has one of
the job's names for it as a whole identifier, and otherwise wrong or not given. A healthy job counts
if no run of it got a problem or a warning of a hang. A job that does not end as it states is
broken, and makes this script fail.
"""

import argparse
import importlib
import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kit
from runs import BIN, prepare, record
from verdicts import Verdict, describe, judge, totals

EVERYDAY = ["everyday_tuning", "everyday_held_out"]
ERRORS = ["errors_tuning", "errors_held_out"]
HOLDERS = ["holders_tuning", "holders_held_out"]
PARTS = ["tuning", "held_out", *ERRORS, *HOLDERS, *EVERYDAY]


def jobs_of(part):
    kit.JOBS.clear()
    importlib.import_module(part)
    return dict(kit.JOBS)


def score(part, jobs, options, scratch):
    """Each job with the verdicts on its runs."""
    records = (options.rescore or options.keep or scratch).absolute() / part

    def folders(name):
        if options.rescore:
            return sorted(path.parent for path in records.glob(f"{name}.*/exit_code"))
        runs = options.runs if part in EVERYDAY else 1
        return [records / f"{name}.{n + 1}" for n in range(runs)]

    def score_run(run):
        name, folder = run
        if not options.rescore:
            record(jobs[name], folder, options.runvitals, scratch)
        report = [options.runvitals, "report", folder / "recording", "--json"]
        if (folder / "recording").exists():
            findings = json.loads(subprocess.check_output(report))["findings"]
            verdict = judge(jobs[name], folder, findings)
        else:  # as when the guest cannot start
            findings, verdict = [], Verdict(False, is_broken=True)
        return name, verdict, describe(jobs[name], verdict, folder, findings)

    verdicts = {}
    for alone, at_once in [(False, options.at_once), (True, 1)]:
        names = [name for name, job in jobs.items() if job.alone == alone]
        runs = [(name, folder) for name in names for folder in folders(name)]
        with ThreadPoolExecutor(at_once) as pool:
            for name, verdict, line in pool.map(score_run, runs):
                verdicts.setdefault(name, []).append(verdict)
                print(line, flush=True)
    return [(jobs[name], each) for name, each in verdicts.items()]


def executable(name):
    if path := shutil.which(name):
        return Path(path).absolute()
    raise argparse.ArgumentTypeError(f"{name} is not an executable")


def count(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def make_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"jobs, or parts: {', '.join(PARTS)} (all)")
    add("--runs", type=count, default=3, metavar="N", help="of each everyday program (3)")
    add("--at-once", type=count, default=3, metavar="N", help="jobs at a time (3)")
    add("--runvitals", type=executable, default=str(BIN / "runvitals"), help="the one to score")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--keep", type=Path, metavar="FOLDER", help="keep the recordings, replacing earlier ones")
    add("--rescore", type=Path, metavar="FOLDER", help="score kept recordings, and run no job")
    return parser


def choose(names):
    """The jobs by part. To name a part chooses it, and to name jobs narrows the choice to them."""
    parts = {part: jobs_of(part) for part in PARTS if part in names or not set(names) & set(PARTS)}
    only = set(names) - set(PARTS)
    if unknown := only.difference(*parts.values()):
        sys.exit(f"no such job: {', '.join(sorted(unknown))}")
    chosen = {
        part: {name: job for name, job in jobs.items() if name in only or not only}
        for part, jobs in parts.items()
    }
    return {part: jobs for part, jobs in chosen.items() if jobs}


def main():
    options = make_parser().parse_intermixed_args()
    parts = choose(options.names)
    with tempfile.TemporaryDirectory() as folder:
        if not options.rescore:
            prepare(Path(folder), options.runvitals, any(part in parts for part in EVERYDAY))
        scored = {part: score(part, jobs, options, Path(folder)) for part, jobs in parts.items()}
    if not (everything := [each for part in scored.values() for each in part]):
        sys.exit(f"{options.rescore} holds no recording of these jobs")
    print()
    for part, results in (scored | {"in all": everything}).items():
        if results:
            print(f"{part}: {totals(results)}")
    if broken := sum(each.is_broken for _, verdicts in everything for each in verdicts):
        sys.exit(f"{broken} runs broke, so the score does not hold")


if __name__ == "__main__":
    main()
