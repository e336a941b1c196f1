"""How the command itself ended."""

import msgspec

from runvitals.recording.stream import Stream

_SIGKILL = 9
_SILENCE_SECONDS, _SILENT_INTERVALS = 60, 10
_KILLED_SECONDS = 3  # of silence, once Slurm is known to be ending the job
_DYING_SECONDS = 2  # the kernel counts a kill before its victim has gone

FAILURES = ("failed", "signal", "oom_kill")
TIMED_OUT = 124  # the exit code of `timeout`


class Outcome(msgspec.Struct, omit_defaults=True):
    kind: str
    exit_code: int | None = None
    signal: int | None = None
    signal_name: str | None = None
    exception: str | None = None
    detached: bool = False  # the recording was stopped while the job ran on


def outcome_of(stream: Stream, now: float) -> Outcome:
    end = stream.rollup.end
    if end is None:
        return Outcome("running" if _is_running(stream, now) else "cut_off")
    if end.how == "signalled":
        kind = "oom_kill" if end.signal == _SIGKILL and _was_oom_killed(stream) else "signal"
        return Outcome(kind, signal=end.signal, signal_name=end.cause)
    if end.how == "exited":
        return Outcome("ok" if end.exit_code == 0 else "failed", exit_code=end.exit_code)
    if end.how == "raised":
        return Outcome("failed", exception=end.cause)
    return Outcome("ok" if end.how == "returned" else "ended", detached=end.how == "detached")


def has_failed(stream: Stream) -> bool:
    return outcome_of(stream, stream.end_time).kind in FAILURES


def _is_running(stream: Stream, now: float) -> bool:
    if stream.recorder_alive is not None:
        return stream.recorder_alive
    patience = max(_SILENCE_SECONDS, _SILENT_INTERVALS * stream.header.interval_seconds)
    if any(each.script_ended or each.notice for each in stream.rollup.stops):
        patience = _KILLED_SECONDS + stream.header.interval_seconds
    return now - (stream.rollup.time or stream.header.time) < patience


def _was_oom_killed(stream: Stream) -> bool:
    """Whether a kill was counted as the command ended. An earlier one was of another process."""
    kill, last_seen = stream.rollup.last_oom_kill, stream.rollup.main_last_seen
    return kill is not None and (last_seen is None or kill >= last_seen - _DYING_SECONDS)
