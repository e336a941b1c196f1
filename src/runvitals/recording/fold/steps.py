"""Folds the pace of the job's steps, with milestones that are evenly spread over the run."""

from collections.abc import Mapping

from runvitals.recording.events import Step, is_input_phase
from runvitals.recording.frames import Frame
from runvitals.recording.rollup import (
    Counters,
    Loop,
    Milestone,
    PhaseTime,
    PhaseTotal,
    Rollup,
    Stretch,
)

_MILESTONES_KEPT, _LEAST_SPACING_SECONDS = 128, 0.5
# A stretch has a pause if it takes both this many times as long as the pace before it predicts, and
# as long as this many more steps.
_PAUSE_TIMES, _PAUSE_STEPS = 2, 20
LEAP = 10  # a first stretch this many times as fast as the next is a jump to a checkpoint's step


def add_step(loop: Loop, step: Step) -> None:
    last = loop.last_step
    if last and (last.pid, last.thread) == (step.pid, step.thread) and step.step >= last.step:
        if step.step == last.step or step.t <= last.t:
            return
        _add_stretch(loop, Stretch(step.step - last.step, step.t - last.t))
    elif last:  # the count fell or changed hands, so the steps since `last` are unknown
        loop.restarts += 1
    loop.last_step = step


def add_sample(rollup: Rollup, frame: Frame) -> None:
    loop = rollup.history.loop
    step, stones = loop.last_step, loop.milestones
    if step is None or "job.memory.used_bytes" not in frame.metrics:  # or the job has gone
        return
    if stones and step.t - stones[-1].step.t < max(loop.spacing_seconds, _LEAST_SPACING_SECONDS):
        return
    stones.append(Milestone(step, loop.steady, loop.restarts, _counters(rollup, frame)))
    if len(stones) > _MILESTONES_KEPT:
        del stones[1::2]
        loop.spacing_seconds = (step.t - stones[0].step.t) / len(stones)


def _add_stretch(loop: Loop, new: Stretch) -> None:
    usual, loop.latest = (loop.latest or new).step_seconds, new
    if loop.stretches == 1 and usual * LEAP < new.step_seconds:
        # A job may mark step 0, and then resume from a checkpoint.
        loop.whole, loop.steady, loop.milestones = Stretch(), Stretch(), []
    elif new.seconds < usual * max(new.steps * _PAUSE_TIMES, new.steps + _PAUSE_STEPS):
        loop.steady += new
    loop.whole += new
    loop.stretches += 1


def _counters(rollup: Rollup, frame: Frame) -> Counters:
    read = frame.metrics.get
    busy, used = read("job.cpu.busy_seconds"), read("job.cpu.used_seconds")
    devices = [each for each in rollup.devices.values() if each.device.used_by_job]
    throttles = (
        integral.area
        for device in devices
        for name in ("throttled.thermal", "throttled.hardware")
        if (integral := device.integrals.get(name))
    )
    return Counters(
        frame.t,
        held_bytes=read("job.memory.unreclaimable_bytes"),
        throttled_periods=read("cgroup.cpu.throttled_periods"),
        ran_seconds=read("job.cpu.ran_seconds"),
        core_wait_seconds=read("job.cpu.waited_seconds"),
        others_cpu_seconds=None if busy is None or used is None else round(busy - used, 2),
        gpu_throttled_seconds=max(throttles, default=None),
        swapped_in_bytes=read("host.paging.swapped_in_bytes"),
        memory_wait_seconds=read("cgroup.pressure.memory_seconds"),
        disk_wait_seconds=read("cgroup.pressure.io_seconds"),
        input_wait_seconds=_input_wait(rollup),
    )


def _input_wait(rollup: Rollup) -> float | None:
    """Of the process that has waited most, by the job's own marks if it has any."""
    history = rollup.history
    trainers = {pid: each for pid, each in history.progress.items() if each.last_step}
    waits = [each.waited.seconds for each in trainers.values() if each.waited]
    if not waits:
        # Only the loop's own times allow for changes of phase that were left out.
        others = [] if history.loop.is_estimate else trainers.values()
        waits = [*_in_input(history.loop.phases), *(x for o in others for x in _in_input(o.phases))]
    if not waits:
        figures = (life.highest for life in rollup.lives.values() if life.process.pid in trainers)
        waits = [each.get("input_wait_seconds", 0) for each in figures if "watched_seconds" in each]
    return max(waits, default=None)


def _in_input(phases: Mapping[str, PhaseTime | PhaseTotal]) -> list[float]:
    return [round(each.seconds, 3) for name, each in phases.items() if is_input_phase(name)]
