"""Folds the pace of the job's steps, with milestones that are evenly spread over the run."""

from runvitals.recording.events import Step, is_input_phase
from runvitals.recording.frames import Frame
from runvitals.recording.rollup import Counters, Loop, Milestone, Rollup, Stretch

_MILESTONES_KEPT, _LEAST_SPACING_SECONDS = 128, 0.5
_PAUSE_TIMES, _PAUSE_STEPS = 2, 20  # as long as the pace before predicts, and steps' worth more
_LEAP = 10  # times as fast as what follows


def add_step(rollup: Rollup, frame: Frame, step: Step) -> None:
    loop = rollup.history.loop
    last = loop.last_step
    if last and (last.pid, last.thread) == (step.pid, step.thread) and step.step >= last.step:
        if step.step == last.step or step.t <= last.t:
            return
        _add_stretch(loop, Stretch(step.step - last.step, step.t - last.t))
    elif last:  # only the latest step before each sample is recorded, so those between are unknown
        loop.restarts += 1
    loop.last_step, stones = step, loop.milestones
    if stones and step.t - stones[-1].step.t < max(loop.spacing_seconds, _LEAST_SPACING_SECONDS):
        return
    stones.append(Milestone(step, loop.steady, loop.restarts, _counters(rollup, frame, step.pid)))
    if len(stones) > _MILESTONES_KEPT:
        del stones[1::2]
        loop.spacing_seconds = (step.t - stones[0].step.t) / len(stones)


def _add_stretch(loop: Loop, new: Stretch) -> None:
    usual, loop.latest = (loop.latest or new).step_seconds, new
    if loop.stretches == 1 and usual * _LEAP < new.step_seconds:
        # A job may mark step 0, and then resume from a checkpoint.
        loop.whole, loop.steady, loop.milestones = Stretch(), Stretch(), []
    elif new.seconds < usual * max(new.steps * _PAUSE_TIMES, new.steps + _PAUSE_STEPS):
        loop.steady += new
    loop.whole += new
    loop.stretches += 1


def _counters(rollup: Rollup, frame: Frame, pid: int) -> Counters:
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
        input_wait_seconds=_input_wait(rollup, pid),
    )


def _input_wait(rollup: Rollup, pid: int) -> float | None:
    """By the job's own marks if it has any, since those are exact."""
    progress, loop = rollup.history.progress.get(pid), rollup.history.loop
    if progress and progress.waited:
        return progress.waited.seconds
    if marked := [each.seconds for name, each in loop.phases.items() if is_input_phase(name)]:
        return round(sum(marked), 3)
    lives = (life for life in rollup.lives.values() if life.process.pid == pid)
    watched = (life for life in lives if not life.exited and "watched_seconds" in life.highest)
    return next((life.highest.get("input_wait_seconds", 0) for life in watched), None)
