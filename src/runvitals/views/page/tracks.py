"""Reads a node's streams once, into series that are few enough for a page."""

from collections.abc import Callable
from typing import NamedTuple

from runvitals.analysis.node import NodeSummary
from runvitals.analysis.report import Report
from runvitals.recording.stream import Stream
from runvitals.recording.tables import Replay
from runvitals.views.attempt import Attempt
from runvitals.views.page.layers import ChartLayers, Layer
from runvitals.views.page.moments import TOTAL, node_moments
from runvitals.views.page.panels import is_plotted
from runvitals.views.page.phases import Phases
from runvitals.views.page.shares import MAPPED_FILES, SHARED_MEMORY, Key
from runvitals.views.page.thinning import Thinned

_POINTS = 180_000  # of about 20 bytes each, beside 5 MB of Plotly
_POINTS_PER_STRETCH = 3  # the highest, the lowest, and its share of the samples that are kept whole
_LEAST_STRETCHES, _MOST_STRETCHES = 20, 2500
_SERIES, _SERIES_PER_RANK, _SERIES_PER_DEVICE = 16, 2, 6  # that move
_BLAMED_APART, _FINDINGS_IN_DETAIL = 3, 8


class Track(NamedTuple):
    node: NodeSummary
    streams: list[Stream]
    layers: ChartLayers
    thinned: Thinned
    phases: Phases


def read_tracks(attempt: Attempt, start_time: float, seconds: float) -> list[Track]:
    report = attempt.report
    series = sum(
        _SERIES + _SERIES_PER_RANK * len(node.ranks) + _SERIES_PER_DEVICE * len(node.devices)
        for node in report.nodes
    )
    stretches = _POINTS // _POINTS_PER_STRETCH // series
    stretches = min(max(stretches, _LEAST_STRETCHES), _MOST_STRETCHES)
    with attempt.replays("drawing the charts") as replays:
        tracks = []
        for node in report.nodes:
            pairs = zip(attempt.streams, replays, strict=True)
            own = [pair for pair in pairs if pair[0].header.node == node.node]
            tracks.append(_read(report, node, own, start_time, seconds, stretches))
        return tracks


def _read(
    report: Report,
    node: NodeSummary,
    replays: list[tuple[Stream, Replay]],
    start_time: float,
    seconds: float,
    stretches: int,
) -> Track:
    findings = [finding for finding in report.findings if finding.node == node.node]
    blamed = [each.pids[0] for each in findings if len(each.pids) == 1][:_BLAMED_APART]
    streams = [stream for stream, _ in replays]
    lives = [life for stream in streams for life in stream.rollup.lives.values()]
    layers, phases = ChartLayers(lives, set(blamed)), Phases(seconds / stretches)
    devices = {device.id for device in node.devices}

    def is_line(key: Key) -> bool:
        is_of_a_device = isinstance(key, tuple) and isinstance(key[-1], str)
        return is_plotted(key) and (not is_of_a_device or key[-1] in devices)

    thinned = Thinned(is_line, _is_stacked)
    times = [each.end_time for each in report.findings[:_FINDINGS_IN_DETAIL] if each.end_time]
    highest = max(streams, key=lambda each: each.rollup.peak.bytes if each.rollup.peak else 0)
    times += [highest.header.time + highest.rollup.peak.t] if highest.rollup.peak else []
    times += [min(each.header.time for each in streams), max(each.end_time for each in streams)]
    reach = stretches * streams[0].header.interval_seconds / len(times) / 4
    stretch_of = _stretches(seconds / stretches, [time - start_time for time in times], reach)
    thinned.add(node_moments(replays, start_time, layers, phases), stretch_of)
    return Track(node, streams, layers, thinned, phases)


def _stretches(width: float, moments: list[float], reach: float) -> Callable[[float], object]:
    """Near those moments, where people zoom in, each sample is a stretch of its own."""
    windows = [(t - reach, t + reach) for t in moments]
    return lambda t: (t,) if any(a <= t <= b for a, b in windows) else t // width


def _is_stacked(key: Key) -> bool:
    return isinstance(key, Layer) or key in (TOTAL, SHARED_MEMORY, MAPPED_FILES)
