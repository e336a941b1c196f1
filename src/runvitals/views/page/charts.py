"""All that the page's script draws: a view of each node, and one that compares them."""

from collections.abc import Iterator

from runvitals.analysis.report import Report
from runvitals.core.text import printable
from runvitals.views.attempt import Attempt
from runvitals.views.labels import distinct_label
from runvitals.views.page.layers import Layer
from runvitals.views.page.marks import Json, death_marks, finding_marks, phase_lanes
from runvitals.views.page.moments import TOTAL
from runvitals.views.page.panels import MEMORY, PANELS, Panel, Plot, Style
from runvitals.views.page.shares import MAPPED_FILES, SHARED_MEMORY, Key
from runvitals.views.page.tracks import Series, Track

_Curve = tuple[str, Style, Series, object]  # a label, and last the owner that decides its colour
_Indexes = dict[Series, int]  # the views share their series, so a curve has only the index of one


def build_charts(attempt: Attempt) -> Json:
    report, start = attempt.report, attempt.report.start_time or 0
    ends = (max(each.header.time + each.rollup.t, each.end_time) for each in attempt.streams)
    seconds = max(max(ends) - start, 0.001)
    with attempt.replays("drawing the charts") as replays:
        tracks = [Track(report, node, replays, seconds) for node in report.nodes]
    indexes: _Indexes = {}
    groups = [tracks] * (len(tracks) > 1) + [[track] for track in tracks]
    views = [_view(group, report, start, indexes) for group in groups]
    axis = {"start_time": start, "seconds": seconds, "findings": finding_marks(report, start)}
    return axis | {"series": list(indexes), "views": views}


def _view(tracks: list[Track], report: Report, start: float, indexes: _Indexes) -> Json:
    charts = [chart for panel in PANELS if (chart := _chart(panel, tracks, report, indexes))]
    streams = [stream for track in tracks for stream in track.streams]
    notable = [stream.rollup.peak.phase for stream in streams if stream.rollup.peak]
    notable += [str(finding.evidence.get("phase")) for finding in report.findings]
    lanes = phase_lanes([track.phases for track in tracks], notable)
    node = printable(tracks[0].node.node) if len(tracks) == 1 else None  # None compares all
    phases = [(printable(name), intervals) for name, intervals in lanes.items()]
    return {"node": node, "charts": charts, "phases": phases, "deaths": death_marks(streams, start)}


def _chart(panel: Panel, tracks: list[Track], report: Report, indexes: _Indexes) -> Json | None:
    nodes = {track.node.node for track in tracks}
    findings = [
        number
        for number, finding in enumerate(report.findings, 1)
        if finding.kind in panel.findings and finding.node in nodes
    ]
    found = list(_lines(panel, tracks))
    figures = [series for _, style, series, _ in found if style != "limit"]
    highest = max((y for series in figures for y in series.y if y is not None), default=None)
    if highest is None or (highest < panel.least and not findings):
        return None
    if panel.is_by_rank and len(figures) < 2:
        return None
    if panel is MEMORY and len(tracks) == 1:
        found = [*_stack(tracks[0]), *found]
    owners, curves = list(dict.fromkeys(who for *_, who in found)), []
    for label, style, series, who in found:
        curve = {"label": printable(label), "style": style, "colour": owners.index(who)}
        curves.append(curve | {"series": indexes.setdefault(series, len(indexes))})
    is_compared = len(tracks) > 1 and len(panel.lines) > 1 and panel.lines[1].style == "line"
    note = ", ".join(filter(None, [panel.lines[0].label * is_compared, panel.note]))
    return {
        "title": panel.title,
        "note": note,
        "unit": panel.unit,
        "curves": curves,
        "findings": findings,
    }


def _lines(panel: Panel, tracks: list[Track]) -> Iterator[_Curve]:
    compares = len(tracks) > 1
    for line in panel.lines:
        owned = [
            (" ".join(filter(None, [track.node.node * (compares and not panel.is_by_rank), of])), s)
            for track in tracks
            for of, s in _series_of(line, track)
        ]
        if line.style == "limit":
            yield from _limits(line, owned)
        elif not compares:
            # The host's series stands in where the cgroup has none.
            is_hosts = line.names[0].startswith("cgroup.") and line.names[0] not in tracks[0].lines
            for who, series in owned:
                label = f"{who} {line.label}".strip() + " (host)" * is_hosts
                yield label, line.style, series, who or line.label
        elif line.style == "dot":
            yield from ((f"{who}: {line.label}", "dot", series, who) for who, series in owned)
        elif line is panel.lines[0]:
            yield from ((who, "line", series, who) for who, series in owned)


def _limits(line: Plot, owned: list[tuple[str, Series]]) -> Iterator[_Curve]:
    """Owners that have the same limit share one curve."""
    alike: dict[object, list[tuple[str, Series]]] = {}
    for who, series in owned:
        alike.setdefault(frozenset(filter(None, series.y)), []).append((who, series))
    for (who, series), *others in alike.values():
        whose = f" of {who}" + f" and {len(others)} more" * bool(others) if len(alike) > 1 else ""
        longest = max([series, *(each for _, each in others)], key=_seconds_covered)
        yield line.label + whose, "limit", longest, None


def _series_of(line: Plot, track: Track) -> list[tuple[str, Series]]:
    """Each series comes with the label of its rank or device, or with an empty one."""
    lines, node = track.lines, track.node
    owners: dict[str, object] = {"": None}
    owners |= {f"rank {rank}": rank for rank in node.ranks}
    for device in node.devices:
        if not (device.unified and line.names == ("memory.used_bytes",)):  # that is the host's RAM
            owners[distinct_label(device, node.devices)] = device.id
    if line.names == ("job.cpu.limit_cores",) and node.cpu_limit_cores is None:
        return []
    found = []
    for label, owner in owners.items():
        keys = (name if owner is None else (name, owner) for name in line.names)
        found += [(label, lines[key]) for key in keys if key in lines][:1]
    return found


def _seconds_covered(series: Series) -> float:
    known = [t for t, y in zip(series.t, series.y, strict=True) if y is not None]
    return known[-1] - known[0]


def _stack(track: Track) -> Iterator[_Curve]:
    """Its series have the same times, so that the script can add them up."""
    moments = track.stack
    times = [round(moment.t, 3) for moment in moments]
    layers = sorted({key for each in moments for key in each.values if isinstance(key, Layer)})
    keys: list[Key] = [*layers, SHARED_MEMORY, MAPPED_FILES]
    for key in keys:
        values = [each.values.get(key) if TOTAL in each.values else None for each in moments]
        if any(values):
            label = track.layers.label(key) if isinstance(key, Layer) else str(key)
            style: Style = "pale layer" if key == MAPPED_FILES else "layer"
            yield label, style, Series(times, values), key
