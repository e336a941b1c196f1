"""The curves of one chart: those of a node, or one for each node or rank that is compared."""

from collections.abc import Iterator
from typing import NamedTuple

from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.views.labels import distinct_label
from runvitals.views.page.layers import Layer
from runvitals.views.page.owners import Owner
from runvitals.views.page.panels import Panel, Plot, Style
from runvitals.views.page.shares import MAPPED_FILES, SHARED_MEMORY, Key
from runvitals.views.page.thinning import Series
from runvitals.views.page.tracks import Track


class Curve(NamedTuple):
    label: str
    style: Style
    series: Series
    owner: Owner | None = None  # whose colour it has in every chart
    colour_key: object = None  # curves without an owner share a colour if this is equal
    note: str = ""


def lines(panel: Panel, tracks: list[Track], names: dict[str, str]) -> Iterator[Curve]:
    """`names` has what each node is called."""
    compares = len(tracks) > 1
    for line in panel.lines:
        curves = [
            _among_nodes(curve, track.node.node, names) if compares else curve
            for track in tracks
            for curve in _curves_of(line, track)
        ]
        if line.style == "limit":
            yield from _limits(line, curves)
        elif not compares:
            # The host's series stands in where the cgroup has none.
            is_hosts = line.names[0].startswith("cgroup.") and line.names[0] not in tracks[0].lines
            for curve in curves:
                label = f"{curve.label} {line.label}".strip() + " (host)" * is_hosts
                is_compared = line is panel.lines[0] and line.style == "line" and not curve.label
                owner = tracks[0].node.node if is_compared else curve.owner
                yield curve._replace(label=label, owner=owner, colour_key=curve.label or line.label)
        elif line.style == "dot":
            yield from (curve._replace(label=f"{curve.label}: {line.label}") for curve in curves)
        elif line is panel.lines[0]:
            yield from (curve._replace(style="line") for curve in curves)


def _among_nodes(curve: Curve, node: str, names: dict[str, str]) -> Curve:
    if curve.owner is not None:  # a rank
        return curve._replace(note=names[node])
    return curve._replace(label=f"{names[node]} {curve.label}".strip(), owner=node)


def _limits(line: Plot, curves: list[Curve]) -> Iterator[Curve]:
    """Owners that have the same limit share one curve."""
    alike: dict[object, list[Curve]] = {}
    for curve in curves:
        alike.setdefault(frozenset(filter(None, curve.series.y)), []).append(curve)
    for first, *others in alike.values():
        whose = f" of {first.label}" + f" and {len(others)} more" * bool(others)
        longest = max((curve.series for curve in [first, *others]), key=_seconds_covered)
        yield Curve(line.label + whose * (len(alike) > 1), "limit", longest)


def _curves_of(line: Plot, track: Track) -> Iterator[Curve]:
    """Each has the label of its rank or device, or an empty one."""
    node = track.node
    if line.names == ("job.cpu.limit_cores",) and node.cpu_limit_cores is None:
        return

    def find(*part: str | int) -> Series | None:
        keys = ((name, *part) if part else name for name in line.names)
        return next(filter(None, map(track.lines.get, keys)), None)

    if series := find():
        yield Curve("", line.style, series)
    for rank in node.ranks if line.is_by_rank else ():
        if series := find(rank):
            yield Curve(f"rank {rank}", line.style, series, rank)
    for device in node.devices if line.names[0] in DEVICE_METRICS else ():
        is_the_hosts_ram = device.unified and line.names == ("memory.used_bytes",)
        if not is_the_hosts_ram and (series := find(device.id)):
            yield Curve(distinct_label(device, node.devices), line.style, series)


def _seconds_covered(series: Series) -> float:
    known = [t for t, y in zip(series.t, series.y, strict=True) if y is not None]
    return known[-1] - known[0]


def stack(track: Track) -> Iterator[Curve]:
    """Its series have the same times, so that the script can add them up."""
    times = [round(t, 3) for t, _ in track.stack]
    keys: list[Key] = [*track.layers, SHARED_MEMORY, MAPPED_FILES]
    for key in keys:
        values = [each.get(key) for _, each in track.stack]
        if not any(values):
            continue
        series = Series(times, values)
        if isinstance(key, Layer):
            label, rank = track.layers[key]
            yield Curve(label, "layer", series, rank, key)
        else:
            yield Curve(
                str(key), "pale layer" if key == MAPPED_FILES else "layer", series, colour_key=key
            )
