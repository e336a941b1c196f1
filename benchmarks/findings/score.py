"""Runs the suite's real jobs under `runvitals run` at its defaults, and scores the findings.

A fault counts as named if a finding has its kind and exactly its processes. An error, a crash or
a hang counts only if the first problem has those, and its file and line too. A healthy job counts
if no run of it got a problem or a warning of a hang. A job that does not end as it states is
broken, and makes this script fail.
"""

import argparse
import contextlib
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import kit
import psutil

EVERYDAY = ["everyday_tuning", "everyday_held_out"]
PARTS = ["tuning", "held_out", "errors_tuning", "errors_held_out", *EVERYDAY]
BIN = Path(sys.executable).parent
ENVIRONMENT = os.environ | {
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Several jobs run at once, so none may start a thread for every core.
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
GRACE_SECONDS = 60  # from SIGTERM to SIGKILL. torchrun gives its ranks 30 of them.
HANG_WARNING = re.compile(r"^runvitals:.*no progress", re.IGNORECASE | re.MULTILINE)


@dataclass
class Verdict:
    is_right: bool
    is_broken: bool = False
    other_problems: int = 0
    rate_error: float | None = None  # the share by which a rate of growth is off
    wrong_processes: int = 0  # problems that name a process that is not at fault
    has_false_warning: bool = False


def jobs_of(part):
    kit.JOBS.clear()
    importlib.import_module(part)
    return dict(kit.JOBS)


def stop_later(run, seconds, folder):
    """End a run as a scheduler would, some seconds after its job has stated the truth."""
    while run.poll() is None and not (folder / "answers.jsonl").exists():
        time.sleep(0.1)
    with contextlib.suppress(subprocess.TimeoutExpired):
        run.wait(seconds)
        return
    supervisor = psutil.Process(run.pid)
    processes = [supervisor, *supervisor.children(recursive=True)]
    run.terminate()
    (folder / "was_stopped").touch()
    with contextlib.suppress(subprocess.TimeoutExpired):
        run.wait(GRACE_SECONDS)
    for process in processes:  # a hung worker may outlive its parent
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def record(job, folder, runvitals, scratch):
    """Leave the recording, the output, the exit code and any truth of one run in the folder."""
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=scratch) as cwd, open(folder / "output", "w") as output:
        Path(cwd, "inputs").symlink_to(scratch / "inputs")
        if job.script:
            Path(cwd, "job.sh").write_text(job.script)
        run = subprocess.Popen(
            [runvitals, "run", "-o", folder / "recording", "--", *job.command],
            cwd=cwd,
            env=ENVIRONMENT
            | {
                "PATH": os.pathsep.join(map(str, [scratch / "bin", BIN, os.environ["PATH"]])),
                "SUITE_TRUTH": str(folder / "truth.json"),
                "SUITE_ANSWERS": str(folder / "answers.jsonl"),
                "HF_HUB_OFFLINE": "1",  # inputs.py has downloaded the models
            },
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        if job.stop_after:
            stop_later(run, job.stop_after, folder)
        run.wait()
    (folder / "exit_code").write_text(str(run.returncode))


def count_wrong(problems, at_fault):
    return sum(not set(each["pids"]) <= set(at_fault) for each in problems)


def judge_healthy(job, folder, problems):
    is_broken = int((folder / "exit_code").read_text()) != job.exit_code
    was_warned = bool(HANG_WARNING.search((folder / "output").read_text(errors="replace")))
    return Verdict(
        not (problems or was_warned or is_broken),
        is_broken,
        wrong_processes=count_wrong(problems, []),
        has_false_warning=was_warned,
    )


def judge_line(folder, problems):
    if not (folder / "answers.jsonl").exists() or (folder / "exit_code").read_text() == "0":
        return Verdict(False, is_broken=True)
    answers = [json.loads(line) for line in (folder / "answers.jsonl").read_text().splitlines()]
    given = [
        {"kind": each["kind"], "pids": sorted(each["pids"])}
        | {key: each["evidence"].get(key) for key in ("file", "line")}
        for each in problems
    ]
    is_right = bool(given) and given[0] in answers
    return Verdict(
        is_right,
        other_problems=len(problems) - is_right,
        wrong_processes=count_wrong(problems, [pid for each in answers for pid in each["pids"]]),
    )


def judge(job, folder, findings):
    problems = [each for each in findings if each["severity"] == "problem"]
    if job.stop_after and not (folder / "was_stopped").exists():
        return Verdict(False, is_broken=True)
    if job.fault is None:
        return judge_healthy(job, folder, problems)
    if job.fault == kit.AT_A_LINE:
        return judge_line(folder, problems)
    if not (folder / "truth.json").exists():
        return Verdict(False, is_broken=True)
    truth = json.loads((folder / "truth.json").read_text())
    named = [f for f in findings if [f["kind"], f["pids"]] == [job.fault, truth["pids"]]]
    verdict = Verdict(
        bool(named),
        other_problems=sum(each["kind"] != job.fault for each in problems),
        wrong_processes=count_wrong(problems, truth["pids"]),
    )
    if named and truth["rate"]:
        evidence = named[0]["evidence"]
        rate = evidence.get("bytes_per_second", evidence.get("files_per_second"))
        verdict.rate_error = rate / truth["rate"] - 1
    return verdict


def describe(verdict, folder, findings):
    word = "BROKE" if verdict.is_broken else "ok   " if verdict.is_right else "WRONG"
    words = [word, folder.name, *(f"{each['severity']}:{each['kind']}" for each in findings)]
    if verdict.rate_error is not None:
        words.append(f"rate {verdict.rate_error:+.1%}")
    if verdict.wrong_processes:
        words.append("(wrong process)")
    if verdict.has_false_warning:
        words.append("(warned of a hang)")
    if verdict.is_broken:
        words.append("\n" + (folder / "output").read_text(errors="replace")[-2000:])
    return " ".join(words)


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
        findings = json.loads(subprocess.check_output(report))["findings"]
        verdict = judge(jobs[name], folder, findings)
        return name, verdict, describe(verdict, folder, findings)

    runs, verdicts = [(name, folder) for name in jobs for folder in folders(name)], {}
    with ThreadPoolExecutor(options.at_once) as pool:
        for name, verdict, line in pool.map(score_run, runs):
            verdicts.setdefault(name, []).append(verdict)
            print(line, flush=True)
    return [(jobs[name], each) for name, each in verdicts.items()]


def totals(scored):
    faults = [verdict for job, verdicts in scored if job.fault for verdict in verdicts]
    healthy = [verdicts for job, verdicts in scored if not job.fault]
    errors = [abs(each.rate_error) for each in faults if each.rate_error is not None]
    clauses = []
    if faults:
        clauses.append(
            f"{sum(each.is_right for each in faults)} of {len(faults)} faults named, "
            f"with {sum(each.other_problems for each in faults)} other problems"
        )
    if healthy:
        runs = Counter(each.is_right for verdicts in healthy for each in verdicts)
        clean = sum(all(each.is_right for each in verdicts) for verdicts in healthy)
        clauses.append(
            f"{clean} of {len(healthy)} healthy jobs without a problem "
            f"({runs[True]} of {runs.total()} runs)"
        )
    if errors:
        clauses.append(f"{len(errors)} rates, the worst off by {max(errors):.1%}")
    wrong = sum(each.wrong_processes for _, verdicts in scored for each in verdicts)
    clauses.append(f"wrong process stated as fact: {wrong}")
    return "; ".join(clauses)


def prepare(scratch, runvitals, needs_inputs):
    (scratch / "bin").mkdir()
    (scratch / "bin/runvitals").symlink_to(runvitals)  # for the jobs that call it themselves
    if needs_inputs:
        (scratch / "inputs").mkdir()
        make_inputs = [sys.executable, Path(__file__).with_name("inputs.py"), scratch / "inputs"]
        subprocess.run(make_inputs, env=ENVIRONMENT, check=True)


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
