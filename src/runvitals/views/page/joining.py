"""Joins the streams of a node into one run of samples. A sample without values marks a gap."""

import heapq
from collections.abc import Iterator
from itertools import islice, repeat
from math import inf
from typing import NamedTuple

from runvitals.views.page.columns import ESTIMATED, PARTS, TOTAL, Samples, as_columns
from runvitals.views.page.panels import PEAK, UNSEEN_PEAK
from runvitals.views.page.shares import Key, Values, name_of

_EDGE_SECONDS = 0.001
_BATCH = 256
# With a stream for each rank, these add up. All others describe the node, and are alike in each.
_ADDITIVE = {
    TOTAL, PEAK, ESTIMATED, PARTS, "job.cpu.used_cores", "job traffic", "memory.job_bytes",
    "allocator.active_bytes",
}  # fmt: skip


class _Moment(NamedTuple):
    t: float
    values: Values  # none once its stream has ended


def node_samples(streams: list[Iterator[Samples]], interval_seconds: float) -> Iterator[Samples]:
    silence = 2.5 * interval_seconds + 0.5  # a sample may wait for a reading of PSS
    before = -inf
    for samples in streams[0] if len(streams) == 1 else _batched(_merged(streams, silence)):
        times: list[float] = []
        places: list[int | None] = []
        for place, t in enumerate(samples.t):
            if t <= before:
                continue
            if silence < t - before < inf:
                times += before + _EDGE_SECONDS, t - _EDGE_SECONDS
                places += None, None
            times.append(before := t)
            places.append(place)
        if times == samples.t:
            yield samples
        elif times:
            columns = {
                key: [None if place is None else column[place] for place in places]
                for key, column in samples.columns.items()
            }
            yield Samples(times, columns)


def _moments(stream: Iterator[Samples]) -> Iterator[_Moment]:
    t = -inf
    for times, columns in stream:
        for t, *row in zip(times, *columns.values(), strict=True):
            yield _Moment(t, {k: x for k, x in zip(columns, row, strict=True) if x is not None})
    yield _Moment(t, {})


def _batched(moments: Iterator[_Moment]) -> Iterator[Samples]:
    while batch := list(islice(moments, _BATCH)):
        yield Samples([t for t, _ in batch], as_columns([values for _, values in batch]))


def _merged(streams: list[Iterator[Samples]], silence: float) -> Iterator[_Moment]:
    """One moment for each round in which the streams take their samples."""
    latest: dict[int, _Moment] = {}  # of those that have begun and not ended
    sampled: set[int] = set()
    t = 0.0
    numbered = (zip(_moments(each), repeat(number)) for number, each in enumerate(streams))
    for moment, number in heapq.merge(*numbered, key=lambda pair: pair[0].t):
        if number in sampled or (sampled and moment.t - t > silence):
            yield _summed(t, latest, sampled, silence)
            sampled.clear()
        if moment.values:
            sampled.add(number)
            t, latest[number] = moment.t, moment
        else:
            latest.pop(number, None)


def _summed(t: float, latest: dict[int, _Moment], sampled: set[int], silence: float) -> _Moment:
    fresh = {number: moment for number, moment in latest.items() if t - moment.t <= silence}
    rows = [
        values if number in sampled else _without_its_spike(values)
        for number, (_, values) in sorted(fresh.items(), key=lambda pair: pair[1].t)
    ]
    total: Values = {}
    for values in rows:
        total |= values
    for key in [key for key in total if name_of(key) in _ADDITIVE]:
        first, *others = [values[key] for values in rows if key in values]
        # A silent stream's part is unknown.
        total[key] = sum(others, first) if len(fresh) == len(latest) else None
    return _Moment(t, total)


def _without_its_spike(values: Values) -> Values:
    rest: dict[Key, object] = {k: x for k, x in values.items() if k not in (PEAK, UNSEEN_PEAK)}
    return rest | {PEAK: values[TOTAL]} if TOTAL in values else rest
