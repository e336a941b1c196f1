"""The job stopped making progress, and did not start again."""

from collections.abc import Iterator

from runvitals.analysis.case import Case, Finding, pids_of
from runvitals.analysis.stall import stall_at_the_end
from runvitals.analysis.wording import moment
from runvitals.core.units import duration


def find(case: Case) -> Iterator[Finding]:
    stall = stall_at_the_end(case)
    finished = case.outcome.kind == "ok"
    if stall is None or (finished and not stall.is_idle):  # a last evaluation makes no steps
        return
    # A busy job may be evaluating, and an idle one without steps may be a server.
    kind, by_hand = case.outcome.kind, case.outcome.signal_name == "SIGINT"
    was_ended = kind == "cut_off" or (kind == "signal" and not by_hand)
    is_stuck = stall.is_idle and (kind == "failed" or (stall.has_steps and not finished))
    is_problem = was_ended or is_stuck
    there = [life for life in case.lives if life.exit_t is None or life.exit_t > stall.start + 5]
    trainers = [life for life in there if life.process.role == "rank"]
    others = [life for life in there if life.process.role != "worker"]  # its wrappers are smaller
    trainers = trainers or sorted(others, key=lambda life: life.last.get("rss_bytes", 0))[-1:]
    pid = next(iter(pids_of(trainers)), case.stream.header.pid)
    since = (
        f"It stopped after {duration(stall.start)}{moment(case.rollup.step, case.stream.phase)}."
    )
    usual = f"Steps had never been more than {duration(case.history.longest_step_seconds)} apart."
    if stall.is_idle:
        state = "Since then its processes have used next to no CPU, and read and written nothing."
        suspects = "a lock, a queue, a peer or a filesystem that does not answer"
    else:
        state = "It has gone on using CPU."
        suspects = "a loop without end, or a collective that spins while it waits for a peer"
    yield case.finding(
        "stalled",
        is_problem,
        f"The job made no {'step' if stall.has_steps else 'progress'} in its last "
        f"{duration(stall.seconds)}",
        [since, state, usual if stall.has_steps else None],
        f"Look for {suspects}. `py-spy dump --pid {pid}` shows where a live process is.",
        pids_of(trainers),
        since_seconds=stall.start,
        stalled_seconds=stall.seconds,
        idle=stall.is_idle,
        step=case.rollup.step,
        phase=case.stream.phase,
    )
