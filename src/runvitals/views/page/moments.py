"""A node's values at each sample. A moment without any marks a gap, or the end of a stream."""

import heapq
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from runvitals.recording.frames import Frame
from runvitals.recording.rollup import Peak
from runvitals.recording.stream import Stream
from runvitals.recording.tables import Replay
from runvitals.views.page.layers import ChartLayers, Layer
from runvitals.views.page.marks import PhaseIntervals
from runvitals.views.page.shares import MAPPED_FILES, SHARED_MEMORY, MemorySplit, Values, name_of

TOTAL, PEAK, UNSEEN_PEAK = "job.memory.used_bytes", "job.memory.peak_bytes", "unseen peak"
ESTIMATED = "job.memory.estimated"

_EDGE_SECONDS = 0.001
# With a stream for each rank, these add up. All others describe the node, and are alike in each.
_ADDITIVE = {
    TOTAL, PEAK, ESTIMATED, SHARED_MEMORY, MAPPED_FILES, "job.cpu.used_cores", "job traffic",
    "memory.job_bytes", "allocator.active_bytes",
}  # fmt: skip


class Moment(NamedTuple):
    t: float  # since the attempt began
    values: Values


def node_moments(streams: list[Iterator[Moment]], interval_seconds: float) -> Iterator[Moment]:
    silence = 2.5 * interval_seconds + 0.5  # a sample may wait for a reading of PSS
    before: float | None = None
    for moment in streams[0] if len(streams) == 1 else _merged(streams, silence):
        if before is not None and moment.t <= before:
            continue
        if before is not None and moment.t - before > silence:
            yield from (Moment(t, {}) for t in (before + _EDGE_SECONDS, moment.t - _EDGE_SECONDS))
        yield moment
        before = moment.t


def stream_moments(
    stream: Stream, replay: Replay, start_time: float, layers: ChartLayers, phases: PhaseIntervals
) -> Iterator[Moment]:
    header, shares = stream.header, MemorySplit(layers)
    offset, t = header.time - start_time, 0.0
    moved: tuple[float, float] | None = None
    for frame in replay.frames:
        phases.follow(header.stream, frame, offset)
        shares.add(frame)
        if frame.time is None:
            continue
        t, values = frame.t, _values(frame) | shares.divide(frame.metrics)
        total = frame.metrics.get("job.io.moved_bytes")
        if moved and total is not None and t > moved[0] and total >= moved[1]:
            values["job traffic"] = (total - moved[1]) / (t - moved[0])
        moved = None if total is None else (t, total)
        if header.mode == "run" and stream.rollup.end and t == stream.rollup.t:
            values = _last_sample(values, stream.rollup.peak)
        yield Moment(t + offset, values)
    phases.leave(header.stream, t + offset)
    yield Moment(t + offset, {})


def _values(frame: Frame) -> Values:
    values: Values = {
        (name, device.uuid): x for device, figures in frame.devices for name, x in figures.items()
    }
    values.update(frame.metrics.items())
    values.update(frame.rates.items())
    limit, room = map(values.get, ("job.memory.limit_bytes", "job.memory.headroom_bytes"))
    if limit is not None and room is not None:
        values["counted"] = limit - room
    if frame.context.step is not None:
        values["step"] = frame.context.step
    return values


def _last_sample(values: Values, peak: Peak | None) -> Values:
    """The last sample has the peak of the largest process, but not when that was reached."""
    if values.get(PEAK) == values.get(TOTAL):
        return values
    is_the_peak = peak is not None and values.get(PEAK) == peak.bytes
    return _without_its_spike(values) | ({UNSEEN_PEAK: values[PEAK]} if is_the_peak else {})


def _merged(streams: list[Iterator[Moment]], silence: float) -> Iterator[Moment]:
    """One moment for each round in which the streams take their samples."""
    latest: dict[int, Moment] = {}  # of those that have begun and not ended
    sampled: set[int] = set()
    t = 0.0
    numbered = (zip(moments, repeat(number)) for number, moments in enumerate(streams))
    for (next_t, values), number in heapq.merge(*numbered, key=lambda pair: pair[0].t):
        if number in sampled or (sampled and next_t - t > silence):
            yield _summed(t, latest, sampled, silence)
            sampled.clear()
        if values:
            sampled.add(number)
            t, latest[number] = next_t, Moment(next_t, values)
        else:
            latest.pop(number, None)


def _summed(t: float, latest: dict[int, Moment], sampled: set[int], silence: float) -> Moment:
    total: Values = {}
    fresh = {number: moment for number, moment in latest.items() if t - moment.t <= silence}
    for number, (_, values) in sorted(fresh.items(), key=lambda pair: pair[1].t):
        if number not in sampled:
            values = _without_its_spike(values)
        for key, value in values.items():
            if not isinstance(key, Layer) and name_of(key) not in _ADDITIVE:
                total[key] = value
            elif len(fresh) == len(latest):  # a silent stream's part is unknown
                total[key] = value + total.get(key, 0)
    return Moment(t, total)


def _without_its_spike(values: Values) -> Values:
    rest = {key: value for key, value in values.items() if key not in (PEAK, UNSEEN_PEAK)}
    return rest | {PEAK: values[TOTAL]} if TOTAL in values else rest
