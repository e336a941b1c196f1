"""Chooses the one process whose marks stand for the job's, so that no second counts twice."""

import math

from runvitals.recording.events import Phase, Step
from runvitals.recording.fold import phases, steps
from runvitals.recording.frames import Frame
from runvitals.recording.rollup import Rollup


def add_marks(rollup: Rollup, frame: Frame) -> None:
    loop, context = rollup.history.loop, frame.context
    marks = [
        each
        for each in frame.events
        if isinstance(each, Step) or (isinstance(each, Phase) and context.is_of_the_loop(each))
    ]
    senders = [each.pid for each in marks]
    if (lead := _choose(rollup, frame, senders)) != loop.pid:
        loop.pid, changes = lead, [m.t for m in marks if m.pid == lead and isinstance(m, Phase)]
        phase = None if changes else rollup.phases.get(lead or 0)
        phases.enter(loop, phase, min(changes, default=rollup.t))
    phases.add_changes(loop, [each for each in marks if isinstance(each, Phase)])
    for each in marks:
        if isinstance(each, Step) and each.pid == lead:
            steps.add_step(loop, each)
    for t, process in frame.ended:
        if process.pid == lead:
            loop.pid = None
            phases.enter(loop, None, t)


def _choose(rollup: Rollup, frame: Frame, senders: list[int]) -> int | None:
    """Prefers one that makes steps, then a non-worker, then a low rank, then the current one."""
    loop, progress = rollup.history.loop, rollup.history.progress
    if not {*senders, *rollup.phases} - {loop.pid}:
        return loop.pid
    living = {process.pid: process for process in frame.context.processes.values()}

    def order(pid: int) -> tuple[bool, bool, float]:
        has_steps, process = pid in progress and progress[pid].last_step, living.get(pid)
        rank = math.inf if process is None or process.rank is None else process.rank
        return not has_steps, process is None or process.role == "worker", rank

    # A process that no sample saw has no exit either, so it leads only while it is in a phase.
    is_there = loop.pid in living or loop.pid in senders or loop.phase
    held = [loop.pid] if loop.pid is not None and is_there else []
    return min(
        [*held, *senders, *(p for p in rollup.phases if p in living)], key=order, default=None
    )
