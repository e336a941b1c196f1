"""Reads a node's streams once, into series that are few enough for a page.

Time is cut into stretches, and each keeps only its highest value, its lowest and its gaps.
"""

from itertools import groupby

import msgspec

from runvitals.analysis.node import NodeSummary
from runvitals.analysis.report import Report
from runvitals.recording.stream import Stream
from runvitals.recording.tables import Replay
from runvitals.views.page.layers import ChartLayers, Layer
from runvitals.views.page.marks import PhaseIntervals
from runvitals.views.page.moments import (
    ESTIMATED,
    PEAK,
    TOTAL,
    Moment,
    node_moments,
    stream_moments,
)
from runvitals.views.page.panels import PLOTTED
from runvitals.views.page.shares import MAPPED_FILES, SHARED_MEMORY, Key, name_of

_POINTS = 180_000  # of about 20 bytes each, beside 5 MB of Plotly
_POINTS_PER_STRETCH = 3  # the highest, the lowest, and its share of the samples that are kept whole
_LEAST_STRETCHES, _MOST_STRETCHES = 20, 2500
_SERIES, _SERIES_PER_RANK, _SERIES_PER_DEVICE = 16, 2, 6  # that vary, and so take points
_BLAMED_APART, _FINDINGS_IN_DETAIL = 3, 8
_OF_THE_TOTAL = PEAK, "rank memory"  # these are estimates whenever it is one


class Series(msgspec.Struct, eq=False, omit_defaults=True):
    t: list[float] = []
    y: list[float | None] = []  # None is a gap
    estimates: list[int] = []  # the indexes of the values that were not measured

    @property
    def highest(self) -> float:
        return max(filter(None, self.y), default=0)

    def add(self, t: float, value: float | None, *, is_estimate: bool = False) -> None:
        if isinstance(value, float):
            value = round(value) if abs(value) >= 1000 else round(value, 3)
        count = len(self.y)
        are_alike = sum(index >= count - 2 for index in self.estimates[-2:]) == 2 * is_estimate
        if self.y[-2:] == [value, value] and are_alike:  # a level stretch needs only its ends
            self.t[-1] = round(t, 3)
        else:
            self.estimates += [count] * is_estimate
            self.t.append(round(t, 3))
            self.y.append(value)


class Track:
    def __init__(
        self, report: Report, node: NodeSummary, replays: dict[Stream, Replay], seconds: float
    ) -> None:
        self.node, start_time = node, report.start_time or 0
        self.streams = [stream for stream in replays if stream.header.node == node.node]
        findings = [finding for finding in report.findings if finding.node == node.node]
        blamed = [each.pids[0] for each in findings if len(each.pids) == 1][:_BLAMED_APART]
        lives = [life for stream in self.streams for life in stream.rollup.lives.values()]
        stretches = _stretch_count(report)
        self.layers = ChartLayers(lives, set(blamed))
        self.phases = PhaseIntervals(width := seconds / stretches)
        self.lines: dict[Key, Series] = {}
        self.stack: list[Moment] = []  # all layers are kept at the times that the total is
        self.samples = 0  # that have the job's memory
        self._devices = {device.id for device in node.devices}  # only the job's are plotted
        self._known: set[Key] = set()
        self._stacked: list[Key] = []

        # Near the times where people zoom in, each sample is a stretch of its own.
        times = [time - start_time for time in _notable_times(report, self.streams)]
        reach = stretches * self.streams[0].header.interval_seconds / len(times) / 4

        def stretch_of(moment: Moment) -> object:
            is_near = any(t - reach <= moment.t <= t + reach for t in times)
            return (moment.t,) if is_near else moment.t // width

        streams = [
            stream_moments(each, replays[each], start_time, self.layers, self.phases)
            for each in self.streams
        ]
        interval = max(stream.header.interval_seconds for stream in self.streams)
        for _, stretch in groupby(node_moments(streams, interval), stretch_of):
            self._add_stretch(list(stretch))

    def _add_stretch(self, moments: list[Moment]) -> None:
        readings = [moment.values for moment in moments]
        self.samples += sum(TOTAL in values for values in readings)
        for key in set().union(*readings) - self._known:
            self._known.add(key)
            is_of_a_device = isinstance(key, tuple) and isinstance(key[-1], str)
            if name_of(key) in PLOTTED and (not is_of_a_device or key[-1] in self._devices):
                self.lines[key] = Series()
            elif isinstance(key, Layer) or key in (TOTAL, SHARED_MEMORY, MAPPED_FILES):
                self._stacked.append(key)
        for key, series in self.lines.items():
            column = [values.get(key) for values in readings]
            follows_total = name_of(key) in _OF_THE_TOTAL
            for index in _worth_keeping(column, is_first=not series.t):
                t, values = moments[index]
                is_estimate = follows_total and key in values and bool(values.get(ESTIMATED))
                series.add(t, column[index], is_estimate=is_estimate)
        for index in _worth_keeping([each.get(TOTAL) for each in readings], not self.stack):
            t, values = moments[index]
            self.stack.append(Moment(t, {k: values[k] for k in self._stacked if k in values}))


def _worth_keeping(column: list[float | None], is_first: bool) -> list[int]:
    """The extremes, and the first and last gap with the values beside them."""
    known = [value for value in column if value is not None]
    kept = {column.index(max(known)), column.index(min(known))} if known else set()
    if len(known) < len(column):
        first, last = column.index(None), len(column) - 1 - column[::-1].index(None)
        kept |= {first - 1, first, last, last + 1}
    return sorted(index for index in kept | {0 if is_first else -1} if 0 <= index < len(column))


def _stretch_count(report: Report) -> int:
    series = sum(
        _SERIES + _SERIES_PER_RANK * len(node.ranks) + _SERIES_PER_DEVICE * len(node.devices)
        for node in report.nodes
    )
    return min(max(_POINTS // _POINTS_PER_STRETCH // series, _LEAST_STRETCHES), _MOST_STRETCHES)


def _notable_times(report: Report, streams: list[Stream]) -> list[float]:
    times = [each.end_time for each in report.findings[:_FINDINGS_IN_DETAIL] if each.end_time]
    highest = max(streams, key=lambda each: each.rollup.peak.bytes if each.rollup.peak else 0)
    times += [highest.header.time + highest.rollup.peak.t] if highest.rollup.peak else []
    return [*times, min(s.header.time for s in streams), max(s.end_time for s in streams)]
