"""Finds the errors of a stream: those that its probes reported, and those at the end of stderr."""

import re

from runvitals.analysis.case import LOADER_NAME, Case
from runvitals.analysis.chains import find_fault
from runvitals.analysis.deaths import TOGETHER_SECONDS
from runvitals.analysis.events import Death, JobError
from runvitals.analysis.last_words import printed_errors
from runvitals.analysis.signatures import Origin
from runvitals.core.stacks import own_frame
from runvitals.recording.events import Error
from runvitals.recording.format import ProcessRecord
from runvitals.recording.rollup import Life

_LOST_WORKER = re.compile(r"worker \(pid(?:\(s\))? (\d{1,9})\) (?:is killed by signal: ([\w ]+))?")
_SIGNALS = {
    "Killed": "SIGKILL",
    "Terminated": "SIGTERM",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Segmentation fault": "SIGSEGV",
}
_STOPPING_SECONDS = 60  # a launcher that is told to stop first ends its ranks


def find_errors(case: Case, deaths: list[Death]) -> list[JobError]:
    """The errors in order. One that ended a process is also noted on that death."""
    records = [each for each in case.history.errors if each.chain]
    records = [each for each in records if each.how != "logged" or _led_to_exit(case, each, deaths)]
    errors = [_reported(case, each) for each in records if each.how != "forwarded"]
    forwarded = [_reported(case, each) for each in records if each.how == "forwarded"]
    errors += printed_errors(case, deaths, errors)
    for error in errors:
        if error.fault.is_remote:
            _find_worker(error, errors, forwarded, deaths)
        elif error.fault.signature.name == "lost_worker":
            _name_lost_worker(error, deaths)
        elif error.origin is Origin.STOP:
            _date_stop(error, deaths)
    for error in errors:
        link_to_death(error, deaths)
    return sorted(errors, key=lambda error: error.t)


def link_to_death(error: JobError, deaths: list[Death]) -> None:
    """Note the error on its process's death, unless it is a thread's or comes of a signal."""
    if error.how != "thread" and error.origin is not Origin.STOP:
        for life in filter(None, (error.life, error.worker if error.fault.is_remote else None)):
            its = (each for each in deaths if each.life.process.pid == life.process.pid)
            if death := next((each for each in its if each.t > error.t - 1), None):
                death.error = error


def _led_to_exit(case: Case, record: Error, deaths: list[Death]) -> bool:
    """Whether a logged error ended its process.

    Libraries format tracebacks that they never show, so the job's own code must be in it.
    """
    its = (each for each in deaths if each.life.process.pid == record.pid and each.t > record.t - 1)
    code = record.exit_code or next((each.exit_code for each in its), None)
    is_own = any(own_frame(each.frames) for each in record.chain)
    return is_own and case.gave_up(record.t - (record.seconds_before or 0), code)


def _reported(case: Case, record: Error) -> JobError:
    life = case.life_at(record.pid, record.t) or _unsampled(case, record)
    is_a_fork = life.process.role == "worker" and not life.process.command  # with its parent's rank
    fault, rank = find_fault(record.chain), None if is_a_fork else record.rank
    return JobError(case, record.t, fault, record.how, life, record.thread_name, rank)


def _unsampled(case: Case, record: Error) -> Life:
    """A process that came and went between two samples."""
    files = [frame.file for frame in record.chain[0].frames[:1]]
    is_worker = record.how == "forwarded" or any("multiprocessing/" in each for each in files)
    is_loader = any(each.endswith("/data/_utils/worker.py") for each in files)
    deaths = (each.death for each in case.history.deaths if each.death.pid == record.pid)
    parent = next((death.parent_pid for death in deaths), None)
    name, role = LOADER_NAME if is_loader else "python", "worker" if is_worker else "other"
    return Life(ProcessRecord(record.t, -1, record.pid, name, role, parent))


def _find_worker(
    error: JobError, errors: list[JobError], forwarded: list[JobError], deaths: list[Death]
) -> None:
    """Set `error.worker` to the process that first raised what its parent has raised again."""

    def are_alike(other: JobError) -> bool:
        is_its_child = other.life and other.life.process.parent_pid in (error.pid, None)
        return bool(is_its_child) and other.fault.identity == error.fault.identity

    is_launcher = error.fault.chain[0].type.endswith("ProcessRaisedException")
    others = [each for each in errors if each is not error and each.how != "thread"]
    if is_launcher and any(other.fault.identity == error.fault.identity for other in others):
        error.is_echo = True
    elif is_launcher:  # it reports the first of its children to exit
        children = (each for each in deaths if each.life.process.parent_pid == error.pid)
        first = next((each for each in children if each.exit_code or each.is_unexplained), None)
        error.worker, error.t = (first.life, first.t) if first else (None, error.t)
    elif error.fault.remote_pid:
        error.worker = error.case.life_at(error.fault.remote_pid, error.t)
    elif alike := [each for each in forwarded if are_alike(each) and each.t <= error.t + 1]:
        # Workers fetch ahead, so others may have met the same line since, with other data.
        wanted = error.fault.error.message.partition("\n")[0]
        same = (each for each in alike if each.fault.error.message.partition("\n")[0] == wanted)
        error.worker = next(same, alike[0]).life


def _name_lost_worker(error: JobError, deaths: list[Death]) -> None:
    """Take a dead worker's PID and signal from the message, since its loader reaps it at once."""
    messages = " ".join(each.message for each in reversed(error.fault.chain))
    if lost := _LOST_WORKER.search(messages):
        error.worker = error.case.life_at(pid := int(lost[1]), error.t)
        for death in deaths:
            if death.life.process.pid == pid and death.is_unexplained:
                error.worker, death.signal = death.life, _SIGNALS.get(lost[2])


def _date_stop(error: JobError, deaths: list[Death]) -> None:
    """Date the error back to when the signal came, or else to when a child died of it."""
    told = [each.t for each in error.case.rollup.stops if each.signal]
    children = [each.t for each in deaths if each.life.process.parent_pid == error.pid]
    stopped = (t for t in [*told, *children] if 0 <= error.t - t < _STOPPING_SECONDS)
    error.t = next(stopped, error.t) - TOGETHER_SECONDS
