"""Runs the suite's real jobs under `runvitals run` at its defaults, and scores the findings.

    score.py [tuning | held_out] [JOB ...]

A fault counts as named if a finding has its kind and exactly its processes. Needs PyTorch.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kit

RUNVITALS = Path(sys.executable).with_name("runvitals")
AT_ONCE = 3


def run(module, name, scratch):
    record, truth = f"{scratch}/{name}", Path(scratch, f"{name}.json")
    job = [sys.executable, module.__file__, name]
    subprocess.run(
        [RUNVITALS, "run", "-o", record, "--", *job],
        env=os.environ | {"SUITE_TRUTH": str(truth)},
        capture_output=True,
    )
    report = json.loads(subprocess.check_output([RUNVITALS, "report", record, "--json"]))
    return report, json.loads(truth.read_text()) if truth.exists() else None


def judge(kind, report, truth):
    """Whether the findings are right, and by what share a growth rate is off."""
    problems = [each for each in report["findings"] if each["severity"] == "problem"]
    if kind is None:
        return not problems and report["outcome"]["kind"] == "ok", None
    named = [
        f for f in report["findings"] if truth and [f["kind"], f["pids"]] == [kind, truth["pids"]]
    ]
    if not named or not truth["rate"]:
        return bool(named), None
    evidence = named[0]["evidence"]
    return True, evidence.get("bytes_per_second", evidence.get("files_per_second")) / truth[
        "rate"
    ] - 1


def score(part, only, scratch):
    kit.JOBS.clear()
    module = importlib.import_module(part)
    jobs = {name: kind for name, (_, kind) in kit.JOBS.items() if name in only or not only}
    faults, healthy, errors, extra = [], [], [], 0
    with ThreadPoolExecutor(AT_ONCE) as pool:
        results = pool.map(lambda name: run(module, name, scratch), jobs)
        for (name, kind), (report, truth) in zip(jobs.items(), results, strict=True):
            is_right, error = judge(kind, report, truth)
            (faults if kind else healthy).append(is_right)
            errors += [] if error is None else [abs(error)]
            found = [(each["severity"], each["kind"]) for each in report["findings"]]
            extra += sum(
                bool(kind) and severity == "problem" and k != kind for severity, k in found
            )
            rate = "" if error is None else f"rate {error:+.1%}"
            print("ok   " if is_right else "WRONG", name, *map(":".join, found), rate, flush=True)
    print(
        f"{part}: {sum(faults)} of {len(faults)} faults named, with {extra} other problems; "
        f"{sum(healthy)} of {len(healthy)} healthy jobs without a problem; "
        f"{len(errors)} rates, the worst off by {max(errors, default=0):.1%}\n"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:2] or ["tuning", "held_out"]:
            score(part, sys.argv[2:], os.environ.get("SUITE_RECORDS", folder))
