"""Reads a node's streams once, into series that are few enough for a page."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator

from runvitals.analysis.node import NodeSummary
from runvitals.analysis.report import Report
from runvitals.recording.batches import Batch
from runvitals.recording.stream import Stream
from runvitals.views.attempt import Attempt
from runvitals.views.forks import in_forks
from runvitals.views.page.columns import (
    ESTIMATED,
    PARTS,
    TOTAL,
    Samples,
    StreamColumns,
    figures_drawn,
)
from runvitals.views.page.joining import node_samples
from runvitals.views.page.layers import ChartLayers, Layer
from runvitals.views.page.panels import OPEN_FILES, PEAK, PLOTTED
from runvitals.views.page.phases import PhaseIntervals
from runvitals.views.page.processes import Processes
from runvitals.views.page.shares import Key, Values, name_of
from runvitals.views.page.thinning import Series, cut, worth_keeping
from runvitals.views.progress import progress, read_each

_POINTS = 180_000  # of about 20 bytes each, beside 5 MB of Plotly
_POINTS_PER_STRETCH = 3  # the highest, the lowest, and its share of the samples that are kept whole
_LEAST_STRETCHES, _MOST_STRETCHES = 20, 2500
_LEAST_STRETCHES_IN_FOCUS = 250  # of a node that one of the first findings is about
_SERIES, _SERIES_PER_RANK, _SERIES_PER_DEVICE = 16, 2, 6  # that vary, and so take points
_BLAMED_APART, _FINDINGS_IN_DETAIL = 3, 8
_SAMPLES_WORTH_FORKS, _DOING = 10_000, "drawing the charts"
_OF_THE_TOTAL = PEAK, "rank memory"  # these are estimates whenever the total is


class Track:
    """All that is drawn of one node: its lines, the layers of its memory, and its phases."""

    def __init__(
        self,
        report: Report,
        node: NodeSummary,
        streams: list[Stream],
        read: Callable[[Stream, set[str]], Iterator[Batch]],
        seconds: float,
    ) -> None:
        """`read` gives a stream's batches, with at least the figures that it is asked for."""
        self.node, start_time = node, report.start_time or 0
        findings = [finding for finding in report.findings if finding.node == node.node]
        blamed = [each.pids[0] for each in findings if len(each.pids) == 1][:_BLAMED_APART]
        lives = [life for stream in streams for life in stream.rollup.lives.values()]
        stretches = _stretch_count(report, node)
        layers = ChartLayers(lives, set(blamed))
        self.peak_phases = [each.rollup.peak.phase for each in streams if each.rollup.peak]
        self.phases = PhaseIntervals(width := seconds / stretches)
        self.lines: dict[Key, Series] = {}
        self.stack: list[tuple[float, Values]] = []  # the layers, at the times that the total has
        self.samples = 0  # that have the job's memory
        self._devices = {device.id for device in node.devices}  # only the job's are plotted

        wants_files = any(finding.kind in OPEN_FILES.findings for finding in report.findings)
        samples = []
        for stream in streams:
            processes = Processes(layers, wants_files=wants_files)
            columns = StreamColumns(stream, start_time, processes, self.phases)
            wanted = figures_drawn(stream) | processes.figures_read
            samples.append(columns.read(read(stream, wanted)))
        # Near the times where people zoom in, each sample is a stretch of its own.
        times = [time - start_time for time in _notable_times(report, streams)]
        reach = stretches * streams[0].header.interval_seconds / len(times) / 4
        detailed = [(t - reach, t + reach) for t in times]
        interval = max(stream.header.interval_seconds for stream in streams)
        for batch, edges in cut(node_samples(samples, interval), width, detailed):
            self._add(batch, edges)
        drawn = sorted({key for _, each in self.stack for key in each if isinstance(key, Layer)})
        self.layers = {layer: (layers.label(layer), layers.rank_of(layer)) for layer in drawn}

    def _is_plotted(self, key: Key) -> bool:
        is_of_a_device = isinstance(key, tuple) and isinstance(key[-1], str)
        return name_of(key) in PLOTTED and (not is_of_a_device or key[-1] in self._devices)

    def _add(self, samples: Samples, edges: list[int]) -> None:
        times, columns = samples
        unknown = [None] * len(times)
        totals, estimated = columns.get(TOTAL, unknown), columns.get(ESTIMATED, unknown)
        self.samples += edges[-1] - totals[: edges[-1]].count(None)
        for key in columns.keys() - self.lines.keys():
            if self._is_plotted(key) and columns[key][: edges[-1]].count(None) < edges[-1]:
                self.lines[key] = Series()
        for key, series in self.lines.items():
            column, follows_total = columns.get(key, unknown), name_of(key) in _OF_THE_TOTAL
            own = edges
            if not series.t:  # it begins with the first stretch in which it is known
                known = next(n for n, value in enumerate(column) if value is not None)
                own = edges[bisect_left(edges, known + 1) - 1 :]
            for index in worth_keeping(column, own, is_first=not series.t):
                is_estimate = follows_total and column[index] is not None and bool(estimated[index])
                series.add(times[index], column[index], is_estimate=is_estimate)
        for index in worth_keeping(totals, edges, is_first=not self.stack):
            layers: Counter[Key] = Counter()
            for claims, *figures in columns.get(PARTS, unknown)[index] or ():
                layers.update(claims.layers(*figures))
            self.stack.append((times[index], layers))


def read_tracks(
    attempt: Attempt, nodes: list[NodeSummary], seconds: float, *, may_fork: bool
) -> list[Track]:
    samples = sum(stream.rollup.samples for stream in attempt.streams)
    forks = may_fork and samples > _SAMPLES_WORTH_FORKS
    read_ahead = in_forks if forks and len(attempt.streams) == 1 else None  # each fork reads a part

    def track(number: int, advance: Callable[[float], None] = lambda _: None) -> Track:
        def read(stream: Stream, wanted: set[str]) -> Iterator[Batch]:
            for batch in attempt.batches(stream, wanted, read_ahead):
                yield batch
                advance(len(batch.t))

        streams = [each for each in attempt.streams if each.header.node == nodes[number].node]
        return Track(attempt.report, nodes[number], streams, read, seconds)

    numbers = list(range(len(nodes)))
    if forks and len(nodes) > 1:
        return list(read_each(_DOING, track, numbers, few=1))
    with progress(_DOING, samples) as advance:
        return [track(number, advance) for number in numbers]


def _stretch_count(report: Report, own: NodeSummary) -> int:
    series = sum(
        _SERIES + _SERIES_PER_RANK * len(node.ranks) + _SERIES_PER_DEVICE * len(node.devices)
        for node in report.nodes
    )
    is_in_focus = any(each.node == own.node for each in report.findings[:_BLAMED_APART])
    least = _LEAST_STRETCHES_IN_FOCUS if is_in_focus else _LEAST_STRETCHES
    return min(max(_POINTS // _POINTS_PER_STRETCH // series, least), _MOST_STRETCHES)


def _notable_times(report: Report, streams: list[Stream]) -> list[float]:
    times = [each.end_time for each in report.findings[:_FINDINGS_IN_DETAIL] if each.end_time]
    highest = max(streams, key=lambda each: each.rollup.peak.bytes if each.rollup.peak else 0)
    times += [highest.header.time + highest.rollup.peak.t] if highest.rollup.peak else []
    return [*times, min(s.header.time for s in streams), max(s.end_time for s in streams)]
