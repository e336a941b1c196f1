"""Reads a node's streams once, into series that are few enough for a page."""

from itertools import groupby

from runvitals.analysis.node import NodeSummary
from runvitals.analysis.report import Report
from runvitals.recording.stream import Stream
from runvitals.recording.tables import Replay
from runvitals.views.attempt import Attempt
from runvitals.views.page.layers import ChartLayers
from runvitals.views.page.moments import Moment, node_moments
from runvitals.views.page.phases import PhaseIntervals
from runvitals.views.page.thinning import ThinnedSeries

_POINTS = 180_000  # of about 20 bytes each, beside 5 MB of Plotly
_POINTS_PER_STRETCH = 3  # the highest, the lowest, and its share of the samples that are kept whole
_LEAST_STRETCHES, _MOST_STRETCHES = 20, 2500
_SERIES, _SERIES_PER_RANK, _SERIES_PER_DEVICE = 16, 2, 6  # that vary, and so take points
_BLAMED_APART, _FINDINGS_IN_DETAIL = 3, 8


class Track:
    def __init__(
        self,
        report: Report,
        node: NodeSummary,
        replays: list[tuple[Stream, Replay]],
        start_time: float,
        seconds: float,
    ) -> None:
        self.node, self.streams = node, [stream for stream, _ in replays]
        findings = [finding for finding in report.findings if finding.node == node.node]
        blamed = [each.pids[0] for each in findings if len(each.pids) == 1][:_BLAMED_APART]
        lives = [life for stream in self.streams for life in stream.rollup.lives.values()]
        stretches = _stretch_count(report)
        self.layers = ChartLayers(lives, set(blamed))
        self.phases = PhaseIntervals(width := seconds / stretches)
        self.thinned = ThinnedSeries({device.id for device in node.devices})

        # Near the times where people zoom in, each sample is a stretch of its own.
        times = [time - start_time for time in _notable_times(report, self.streams)]
        reach = stretches * self.streams[0].header.interval_seconds / len(times) / 4

        def stretch_of(moment: Moment) -> object:
            is_near = any(t - reach <= moment.t <= t + reach for t in times)
            return (moment.t,) if is_near else moment.t // width

        moments = node_moments(replays, start_time, self.layers, self.phases)
        for _, stretch in groupby(moments, stretch_of):
            self.thinned.add_stretch(list(stretch))


def read_tracks(attempt: Attempt, start_time: float, seconds: float) -> list[Track]:
    tracks = []
    with attempt.replays("drawing the charts") as replays:
        for node in attempt.report.nodes:
            pairs = zip(attempt.streams, replays, strict=True)
            own = [pair for pair in pairs if pair[0].header.node == node.node]
            tracks.append(Track(attempt.report, node, own, start_time, seconds))
    return tracks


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
