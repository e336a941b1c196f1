"""One stream of an attempt, as the timeline and the rules read it."""

from functools import cached_property
from typing import TYPE_CHECKING

from runvitals.analysis.outcome import FAILURES, outcome_of
from runvitals.core.stacks import ExceptionInfo
from runvitals.recording.events import Error
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace
from runvitals.recording.stream import Stream

if TYPE_CHECKING:
    from runvitals.analysis.timeline import Timeline

LOADER_NAME = "pt_data_worker"  # that torch gives the process of a DataLoader worker
_STEPS_IN_FLIGHT_SECONDS = 10  # prefetched batches carry a trainer on for a while
_SAME_STEP_SECONDS = 0.2  # other ranks may finish it, and a file's time is coarse
_CODES_OF_SIGNALS = range(129, 160)


def is_python(life: Life) -> bool:
    process = life.process
    names = (word.rpartition("/")[2] for word in [process.name, *process.command[:1]])
    return process.has_probe or any(name.lower().startswith(("python", "pt_")) for name in names)


def is_loader(life: Life) -> bool:
    return life.process.name == LOADER_NAME


def is_inline(error: ExceptionInfo) -> bool:
    """Whether `python -c` raised it, which is how scripts check for something."""
    return any(frame.file == "<string>" for frame in error.frames[:1])


class Case:
    def __init__(self, stream: Stream, timeline: "Timeline", now: float) -> None:
        self.stream = stream
        self.timeline = timeline
        self.node = stream.header.node
        self.rollup = stream.rollup
        self.history = stream.rollup.history
        self.span, self.last, self.rise = self.rollup.spans.get, self.rollup.last, self.rollup.rise
        self.limit_bytes = self.last("job.memory.limit_bytes")
        self.headroom_bytes = self.last("job.memory.headroom_bytes")
        self.lives = list(stream.rollup.lives.values())
        self.workers = [life for life in self.lives if life.process.role == "worker"]
        self.outcome = outcome_of(stream, now)
        self.has_failed = self.outcome.kind in FAILURES
        self.start_time = stream.header.time
        self.end_t = stream.duration_seconds
        self.interval_seconds = stream.header.interval_seconds

    @property
    def on_node(self) -> list["Case"]:
        """This and its node's other streams. There are others where each rank has its own `run`."""
        return self.timeline.by_node[self.node]

    @cached_property
    def pythons(self) -> list[Life]:
        """The Python processes that are not workers."""
        return [life for life in self.lives if life.process.role != "worker" and is_python(life)]

    @cached_property
    def wrappers(self) -> list[Life]:
        """Shells, and any other programs that are not Python."""
        return [life for life in self.lives if not is_python(life)]

    @cached_property
    def is_fully_probed(self) -> bool:
        return bool(self.pythons) and all(life.process.has_probe for life in self.pythons)

    @cached_property
    def hidden_failure(self) -> Error | None:
        """The error that ended a script's last and longest step, if the script exited with 0."""
        wrappers = {life.process.pid for life in self.wrappers}
        fatal = [each for each in self.history.errors if each.how in ("unhandled", "exit")]
        for error in reversed(fatal) if self.outcome.kind == "ok" else ():
            seconds_left = self.end_t - error.t
            if life := self.life_at(error.pid, error.t):
                is_last = life.process.parent_pid in wrappers and not self.has_successor(
                    life, error.t
                )
                if is_last and seconds_left < error.t - life.process.t + 1:
                    return error
            elif len(wrappers) == len(self.lives) and seconds_left < min(error.t, 1):
                return None if is_inline(error.chain[0]) else error  # it failed as it started
        return None

    @property
    def has_gone_wrong(self) -> bool:
        """Whether it failed, or may have because its exit status could not be seen."""
        return self.has_failed or self.outcome.kind == "ended" or bool(self.hidden_failure)

    def has(self, life: Life) -> bool:
        return any(each is life for each in self.lives)

    def workers_of(self, life: Life) -> list[Life]:
        return [each for each in self.workers if each.process.parent_pid == life.process.pid]

    def life_at(self, pid: int, t: float) -> Life | None:
        """The process that had this PID at `t` or shortly before. PIDs are reused."""

        def seconds_apart(life: Life) -> float:
            return max(0, life.process.t - t, t - (life.exit_t or t))

        lives = (life for life in self.lives if life.process.pid == pid)
        recent = (life for life in lives if life.exit_t is None or life.exit_t > t - 60)
        return min(recent, key=seconds_apart, default=None)

    def has_successor(self, life: Life, t: float) -> bool:
        """Whether its parent started another Python after `t`, as a script's next step or try."""
        parent = life.process.parent_pid
        siblings = (each for each in self.lives if each.process.parent_pid == parent)
        return any(each is not life and each.process.t > t and is_python(each) for each in siblings)

    def trace(self, name: str) -> Trace:
        return self.history.traces.get(name) or Trace()

    def value_at(self, trace: str, t: float) -> float:
        """A trace's value at the last sample up to `t`, or 0 before the first."""
        return next((point.high for point in reversed(self.trace(trace).points) if point.t <= t), 0)

    def sampled_by(self, t: float) -> float:
        """The time by which a sample must have shown what happened at `t`."""
        return t + 2 * self.interval_seconds + 1

    def faulted_bytes(self, *lives: Life) -> float:
        """The most memory that they can have filled or copied, since each page takes a fault."""
        return sum(life.highest.get("minor_faults", 0) for life in lives) * self.stream.page_bytes

    def made_steps_after(self, t: float) -> bool:
        return (self.history.last_step_t or 0) > t + _STEPS_IN_FLIGHT_SECONDS

    def gave_up(self, t: float, exit_code: int | None) -> bool:
        """Whether an exit may be due to an error logged at `t`, not to a signal or later work."""
        has_stepped = (self.history.last_step_t or 0) > t + _SAME_STEP_SECONDS
        return bool(exit_code) and exit_code not in _CODES_OF_SIGNALS and not has_stepped

    def held_by_other_ranks(self, t: float) -> float:
        """What the node's other streams held at `t`, where each rank has a `run` of its own."""
        total = 0.0
        for other in self.on_node:
            its_t = self.start_time + t - other.start_time
            if other is not self and its_t <= other.end_t:
                total += other.value_at("job.memory.used_bytes", its_t)
        return total
