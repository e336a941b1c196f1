"""All that the page's scripts draw: a view of each node, and one that compares them."""

from collections.abc import Iterator
from typing import NamedTuple

from runvitals.analysis.report import Report
from runvitals.core.text import printable
from runvitals.views.attempt import Attempt
from runvitals.views.page.curves import Curve, lines, stack
from runvitals.views.page.marks import Json, death_marks, finding_marks
from runvitals.views.page.outliers import outliers
from runvitals.views.page.owners import (
    COLOURS,
    Colours,
    Owner,
    in_natural_order,
    short_names,
    spare_colours,
)
from runvitals.views.page.panels import MEMORY, PANELS, Panel
from runvitals.views.page.phases import Intervals, phase_lanes
from runvitals.views.page.thinning import Series
from runvitals.views.page.tracks import Track, read_tracks

_Indexes = dict[Series, int]  # the views share their series, so a curve has only the index of one


class _Chart(NamedTuple):
    panel: Panel
    curves: list[Curve]
    findings: list[int]  # their numbers
    odd: list[Series]  # the outliers
    compares: bool  # it lays several nodes over each other


def build_charts(attempt: Attempt, *, may_fork: bool) -> Json:
    report, start = attempt.report, attempt.report.start_time or 0
    ends = (max(each.header.time + each.rollup.t, each.end_time) for each in attempt.streams)
    seconds = max(max(ends) - start, 0.001)
    nodes = {node.node: node for node in report.nodes}
    names = short_names(in_natural_order(nodes))
    tracks = read_tracks(attempt, [nodes[name] for name in names], seconds, may_fork=may_fork)
    groups = [tracks] * (len(tracks) > 1) + [[track] for track in tracks]
    charts = [list(_charts(group, report, names)) for group in groups]
    colours = Colours({name: nodes[name].ranks for name in names}, _notable(report, charts[0]))
    deaths = death_marks(attempt.streams, start)
    indexes: _Indexes = {}
    views = []
    for group, own in zip(groups, charts, strict=True):
        node = printable(group[0].node.node) if len(group) == 1 else None  # None compares all
        views.append({
            "node": node,
            "charts": [_described(chart, colours, indexes) for chart in own],
            "phases": _phases(group, report),
            "deaths": [death for death in deaths if node in (None, death["node"])],
        })  # fmt: skip
    return {
        "start_time": start,
        "seconds": seconds,
        "samples": max(track.samples for track in tracks),
        "names": {printable(name): printable(short) for name, short in names.items()},
        "findings": finding_marks(report, start),
        "series": list(indexes),
        "views": views,
    }


def _charts(tracks: list[Track], report: Report, names: dict[str, str]) -> Iterator[_Chart]:
    nodes, compares = {track.node.node for track in tracks}, len(tracks) > 1
    for panel in PANELS:
        findings = [
            number
            for number, finding in enumerate(report.findings, 1)
            if finding.kind in panel.findings and finding.node in nodes
        ]
        curves = list(lines(panel, tracks, names))
        figures = [curve.series for curve in curves if curve.style not in ("limit", "faint")]
        if not figures and panel is not MEMORY:  # the memory chart's faint line is not the job's
            figures = [curve.series for curve in curves if curve.style == "faint"]
        if len(figures) < 1 + panel.lines[0].is_by_rank:
            continue
        if not findings and max(series.highest for series in figures) < panel.least:
            continue
        peers = [c.series for c in curves if c.style == "line" and c.owner is not None]
        layers = list(stack(tracks[0])) if panel is MEMORY and not compares else []
        yield _Chart(panel, layers + curves, findings, outliers(peers, panel.unit), compares)


def _notable(report: Report, charts: list[_Chart]) -> list[Owner]:
    """The nodes and ranks that a problem blames, and then those that differ from the rest."""
    ranks = {(process.node, process.pid): process.rank for process in report.processes}
    owners: list[Owner | None] = []
    for finding in report.findings:
        if finding.severity == "problem" and len(finding.pids) == 1:
            owners += [finding.node, ranks.get((finding.node, finding.pids[0]))]
    for chart in charts:
        owner_of = {curve.series: curve.owner for curve in chart.curves}
        owners += map(owner_of.get, chart.odd)
    return [owner for owner in owners if owner is not None]


def _described(chart: _Chart, colours: Colours, indexes: _Indexes) -> Json:
    panel = chart.panel
    taken = [colours.of(curve.owner) for curve in chart.curves if curve.owner is not None]
    keys = list(dict.fromkeys(curve.colour_key for curve in chart.curves if curve.owner is None))
    spare = dict(zip(keys, spare_colours(taken, len(keys)), strict=True))
    curves = []
    for label, style, series, owner, colour_key, note in chart.curves:
        colour = spare[colour_key] if owner is None else colours.of(owner)
        is_in_crowd = owner is not None and style == "line" and colours.is_in_crowd(owner)
        curves.append({
            "label": printable(label),
            "note": printable(note),
            "style": style,
            "colour": None if is_in_crowd and (chart.compares or len(taken) > COLOURS) else colour,
            "odd": series in chart.odd,
            "series": indexes.setdefault(series, len(indexes)),
        })  # fmt: skip
    is_one_of_several = chart.compares and len(panel.lines) > 1 and panel.lines[1].style == "line"
    return {
        "title": panel.title,
        "note": ", ".join(filter(None, [panel.lines[0].label * is_one_of_several, panel.note])),
        "unit": panel.unit,
        "from_zero": panel.from_zero,
        "curves": curves,
        "findings": chart.findings,
    }


def _phases(tracks: list[Track], report: Report) -> list[tuple[str, Intervals]]:
    notable = [phase for track in tracks for phase in track.peak_phases]
    notable += [str(finding.evidence.get("phase")) for finding in report.findings]
    lanes = phase_lanes([track.phases for track in tracks], notable)
    return [(printable(name), intervals) for name, intervals in lanes.items()]
