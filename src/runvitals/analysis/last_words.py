"""What the end of a job's stderr tells of the processes that no probe could enter."""

from collections.abc import Iterator

from runvitals.analysis.case import Case
from runvitals.analysis.chains import Fault, find_fault, identity
from runvitals.analysis.events import Death, JobError
from runvitals.analysis.signatures import Origin, signature_of
from runvitals.analysis.tracebacks import Line, Printed, parse_tracebacks, split_labels
from runvitals.core.fault_dumps import parse_fault_dump
from runvitals.core.patterns import lazy_pattern
from runvitals.core.stacks import ExceptionInfo, own_frame
from runvitals.recording.diagnostics import Crash
from runvitals.recording.rollup import Life

# What launchers, schedulers and libraries write as a process goes.
_ON_THE_WAY_OUT = lazy_pattern(
    r"$|\s|\[?[IWE]\d{3,4} |\[\d{4}-\d\d-\d\d.{0,60}(launch\.py|torch\.distributed)"
    r"|\S+: \w*Warning: "
    r"|(wandb|srun|slurmstepd|make(\[\d+\])?|sys:1): |ERROR conda|(ERROR|WARNING):torch\.dist"
    r"|terminate called|.{0,200}\d+%\||\[rank: \d+\] |-{20}|Primary job |a non-zero exit code"
    r"|mpi(run|exec) |the job to be terminated|Set the environment variable HYDRA_FULL_ERROR"
)
_END_OF_A_LAUNCH = lazy_pattern(r"failed \(exitcode: ")
_WATCHDOG = lazy_pattern(
    r"(?:\[Rank (\d{1,9})\] )?(Watchdog caught collective operation timeout.*)"
)
_UNCAUGHT = lazy_pattern(r"\s*what\(\): +(.+)")
_ENGINE_FAILED = lazy_pattern(r"RuntimeError: Engine core initialization failed|EngineDeadError")
_OF_THE_ENGINE = lazy_pattern(
    r"\((?:EngineCore|Worker|VllmWorker).{0,200}? ([\w.]{1,60}Error): (.+)"
)
_OF_A_GPU = ("gpu_memory", "gpu_error")
_OUTERMOST = ("<module>", "_run_module_as_main")
_EXITING_SECONDS, _SOON_SECONDS = 30, 5
_LINES_SHOWN = 5


def printed_errors(case: Case, deaths: list[Death], reported: list[JobError]) -> list[JobError]:
    """The errors on stderr that no probe reported, dated by the first death they may explain."""
    words = case.history.last_words
    if not words:
        return []
    lines = _of_the_last_launch(split_labels(words.lines))
    faults = dict(_timeouts(lines))
    if not case.is_fully_probed:  # else any traceback that was not reported was caught
        is_fresh = words.written_t is None or case.end_t - words.written_t < _EXITING_SECONDS
        faults = dict(_fatal_tracebacks(lines, case, deaths, is_fresh=is_fresh)) | faults
    seen = [*faults.values(), *(error.fault for error in reported)]
    if not any(each.signature.name in _OF_A_GPU for each in seen):
        faults |= dict(_gpu_errors_without_a_traceback(lines, deaths))
    known = {identity(each) for error in reported for each in error.fault.chain}
    failed = [each for each in deaths if each.exit_code or each.signal == "SIGABRT"]
    last = [each for each in failed if case.end_t - each.t < _EXITING_SECONDS * 2]
    t = min((death.t for death in last), default=case.end_t)
    errors = []
    for (rank, _), fault in faults.items():
        life = _printer(case, rank, fault, t)
        is_of_another_stream = rank is not None and not life and bool(case.stream.trainers)
        if identity(fault.chain[0]) not in known and not is_of_another_stream:
            errors.append(JobError(case, t, fault, "printed", life, own_rank=rank))
    is_explained = errors or any(each.how != "thread" for each in reported)
    if not is_explained and (last_fault := _logged_last(lines, case, words.written_t)):
        errors.append(JobError(case, t, last_fault, "logged", _printer(case, None, last_fault, t)))
    return errors


def printed_crash(death: Death) -> Crash | None:
    """The crash in faulthandler's dump on stderr, if only this process can have written it."""
    case, words = death.case, death.case.history.last_words
    text = "\n".join(line.text for line in split_labels(words.lines)) if words else ""
    alike = [each for each in case.timeline.select(Death, case) if each.signal == death.signal]
    dump = parse_fault_dump(text)
    if dump is None or dump.cause != death.signal or alike[0] is not death:
        return None
    return Crash(death.t, death.life.process.pid, *dump)


def last_lines(case: Case) -> list[str]:
    """The end of stderr, without a launcher's report, which says only that a rank failed."""
    lines = split_labels(case.history.last_words.lines if case.history.last_words else [])
    reports = (each for each in parse_tracebacks(lines) if _is_of_a_launcher(each))
    left_out = {line for each in reports for line in each.lines}
    own = [line for line in lines if line not in left_out and line.text]
    telling = [each for each in own if each.text[0] == " " or not _ON_THE_WAY_OUT.match(each.text)]
    shown = (telling or own)[-_LINES_SHOWN:]
    return [f"{line.label} {line.text}" if line.label else line.text for line in shown]


def _of_the_last_launch(lines: list[Line]) -> list[Line]:
    """The lines since torchrun last started its ranks, which it may do several times."""
    ends = [index for index, line in enumerate(lines) if _END_OF_A_LAUNCH.search(line.text)]
    return lines[ends[-2] + 1 :] if len(ends) > 1 else lines


def _timeouts(lines: list[Line]) -> Iterator[tuple[tuple[int | None, object], Fault]]:
    """The timeouts of NCCL's watchdog, which no probe sees, since its thread is not Python's."""
    for line in reversed(lines):
        if found := _WATCHDOG.search(line.text):
            rank = line.rank if line.rank is not None or not found[1] else int(found[1])
            yield (rank, None), find_fault([ExceptionInfo("c10::DistBackendError", found[2])])


def _gpu_errors_without_a_traceback(
    lines: list[Line], deaths: list[Death]
) -> Iterator[tuple[tuple[int | None, object], Fault]]:
    """What made C++ abort, or what vLLM's engine logged before its parent gave up."""
    has_aborted = any(death.signal == "SIGABRT" for death in deaths)
    has_lost_its_engine = any(_ENGINE_FAILED.search(line.text) for line in lines)
    for line in reversed(lines):
        if has_aborted and (found := _UNCAUGHT.match(line.text)):
            fault = find_fault([ExceptionInfo("c10::Error", found[1])])
        elif has_lost_its_engine and (found := _OF_THE_ENGINE.match(line.text)):
            fault = find_fault([ExceptionInfo(found[1], found[2])])
        else:
            continue
        if fault.signature.name in _OF_A_GPU:
            yield (line.rank, fault.signature.name), fault
            return


def _fatal_tracebacks(
    lines: list[Line], case: Case, deaths: list[Death], *, is_fresh: bool
) -> Iterator[tuple[tuple[int | None, object], Fault]]:
    """The tracebacks that ended a process.

    torch puts a rank before only those that are unhandled. Any other must start at the program's
    top, be followed by nothing but an exit, and go with Python's exit code for an error.
    """
    tracebacks = parse_tracebacks(lines)
    theirs = {line for each in tracebacks for line in each.lines}
    others = (each for each in lines if each not in theirs and not _ON_THE_WAY_OUT.match(each.text))
    last = max((each.number for each in others), default=-1)
    codes = {death.exit_code for death in deaths} | {case.outcome.exit_code}
    has_raised = 1 in codes or case.outcome.kind == "ended"
    for printed in (each for each in tracebacks if not each.is_aside):
        fault, frames = find_fault(printed.chain), printed.chain[0].frames
        is_from_the_top = bool(frames) and frames[0].function in _OUTERMOST
        is_last = printed.lines[-1].number > last and is_fresh and has_raised
        if printed.rank is not None:
            yield (printed.rank, None), fault
        elif is_from_the_top and is_last:
            yield (None, fault.identity), fault


def _logged_last(lines: list[Line], case: Case, written_t: float | None) -> Fault | None:
    """A traceback that the job's own code caught, and wrote as the very last thing it did."""
    if written_t is None or case.end_t - written_t > _SOON_SECONDS:
        return None
    for printed in parse_tracebacks(lines)[-1:]:
        is_last = printed.lines[-1] is lines[-1] and not _ON_THE_WAY_OUT.match(lines[-1].text)
        is_caught = own_frame(printed.chain[0].frames[:1]) is not None and not printed.is_aside
        if is_last and is_caught and case.gave_up(written_t, case.outcome.exit_code):
            return find_fault(printed.chain)
    return None


def _is_of_a_launcher(printed: Printed) -> bool:
    return printed.chain[0].type.endswith("ChildFailedError")


def _printer(case: Case, rank: int | None, fault: Fault, t: float) -> Life | None:
    """The process that printed it, where only one can have."""
    if rank is not None:
        return case.stream.trainers.get(rank)
    # A rank may print its error and be ended before it exits, so a status does not single one out.
    suspects = [
        life
        for life in case.pythons
        if life.process.role != "other" or life.exit_t is None or life.exit_t >= t
    ]
    parents = {life.process.parent_pid for life in suspects}
    is_of_a_parent = signature_of(fault.chain[0]).origin in (Origin.CHILD, Origin.STOP)
    if is_of_a_parent or fault.chain[0].type.endswith("CalledProcessError"):
        suspects = [life for life in suspects if life.process.pid in parents] or suspects
    else:
        suspects = [life for life in suspects if life.process.pid not in parents]
    return suspects[0] if len(suspects) == 1 else None
