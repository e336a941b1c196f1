"""Judges the findings of a run against its job's truth, and words the verdicts."""

import json
import re
from collections import Counter
from dataclasses import dataclass

import kit

HANG_WARNING = re.compile(r"^runvitals:.*no progress", re.IGNORECASE | re.MULTILINE)


@dataclass
class Verdict:
    is_right: bool
    is_broken: bool = False
    other_problems: int = 0
    rate_error: float | None = None  # the share by which a rate of growth is off
    wrong_processes: int = 0  # problems that name a process that is not at fault
    has_false_warning: bool = False
    has_right_holder: bool = False
    wrong_holders: tuple[str, ...] = ()


def count_wrong(problems, at_fault):
    return sum(not set(each["pids"]) <= set(at_fault) for each in problems)


def judge_healthy(folder, problems):
    was_warned = bool(HANG_WARNING.search((folder / "output").read_text(errors="replace")))
    return Verdict(
        not (problems or was_warned),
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


def names_fault(finding, job, at_fault):
    pids = set(finding["pids"])
    return (
        finding["kind"] == job.fault
        and (pids == set(at_fault) if job.needs_every_pid else pids <= set(at_fault))
        and all(finding["evidence"].get(key) == value for key, value in job.evidence.items())
    )


def stated_holders(findings):
    return [holder for each in findings if (holder := each["evidence"].get("holder"))]


def is_known_by(holder, names):
    return not set(re.findall(r"\w+", holder)).isdisjoint(names)


def judge_fault(job, folder, findings, problems):
    if not (folder / "truth.json").exists():
        return Verdict(False, is_broken=True)
    truth = json.loads((folder / "truth.json").read_text())
    named = [each for each in findings if names_fault(each, job, truth["pids"])]
    verdict = Verdict(
        bool(named),
        other_problems=sum(each["kind"] != job.fault for each in problems),
        wrong_processes=count_wrong(problems, truth["pids"]),
    )
    if named and truth["rate"]:
        evidence = named[0]["evidence"]
        rate = evidence.get("bytes_per_second", evidence.get("files_per_second"))
        verdict.rate_error = rate / truth["rate"] - 1
    if job.holder_names is not None:
        verdict.wrong_holders = tuple(
            each for each in stated_holders(findings) if not is_known_by(each, job.holder_names)
        )
        verdict.has_right_holder = bool(stated_holders(named)) and not verdict.wrong_holders
    return verdict


def judge(job, folder, findings):
    problems = [each for each in findings if each["severity"] == "problem"]
    if job.stop_after and not (folder / "was_stopped").exists():
        return Verdict(False, is_broken=True)
    if job.exit_code not in (None, int((folder / "exit_code").read_text())):
        return Verdict(False, is_broken=True)
    if job.fault is None:
        return judge_healthy(folder, problems)
    if job.fault == kit.AT_A_LINE:
        return judge_line(folder, problems)
    return judge_fault(job, folder, findings, problems)


def describe(job, verdict, folder, findings):
    is_ok = verdict.is_right and not verdict.wrong_holders
    word = "BROKE" if verdict.is_broken else "ok   " if is_ok else "WRONG"
    words = [word, folder.name, *(f"{each['severity']}:{each['kind']}" for each in findings)]
    if verdict.rate_error is not None:
        words.append(f"rate {verdict.rate_error:+.1%}")
    for key in job.evidence:
        words += [f"{key}={each['evidence'][key]}" for each in findings if key in each["evidence"]]
    if verdict.has_right_holder:
        words.append("(right holder)")
    elif verdict.wrong_holders:
        words += [f"(wrong holder: {each})" for each in verdict.wrong_holders]
    elif job.holder_names:
        words.append("(no holder)")
    if verdict.wrong_processes:
        words.append("(wrong process)")
    if verdict.has_false_warning:
        words.append("(warned of a hang)")
    if verdict.is_broken:
        words.append("\n" + (folder / "output").read_text(errors="replace")[-2000:])
    return " ".join(words)


def holder_totals(scored):
    leaks = [
        (job, each) for job, verdicts in scored if job.holder_names is not None for each in verdicts
    ]
    if not leaks:
        return []
    held = [each for job, each in leaks if job.holder_names]
    right = sum(each.has_right_holder for each in held)
    missing = sum(not (each.has_right_holder or each.wrong_holders) for each in held)
    return [
        f"{right} of {len(held)} holders right, and {missing} not given",
        f"wrong holder stated as fact: {sum(bool(each.wrong_holders) for _, each in leaks)}",
    ]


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
    clauses += holder_totals(scored)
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
