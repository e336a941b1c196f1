"""Lays out `ScreenData` as lines that fit the screen."""

import sys

from rich.console import Console
from rich.text import Text

from runvitals.core.units import duration
from runvitals.views.top.charts import charts
from runvitals.views.top.controls import Controls
from runvitals.views.top.drawing import rule
from runvitals.views.top.findings import finding_lines
from runvitals.views.top.gauges import device_lines, forecast, gauges, host_lines
from runvitals.views.top.help import help_lines
from runvitals.views.top.lines import Line, faded, finished, fitted, line, listed, restyled, wrapped
from runvitals.views.top.model import NodeView, ScreenData
from runvitals.views.top.nodes import node_columns, node_line, status
from runvitals.views.top.processes import process_columns, tree
from runvitals.views.top.table import cells, headings, ordered

_ENDLESS, _PIPE_WIDTH = 10**9, 120
_LEAST_TABLE, _WANTED_TABLE = 5, 20  # lines, including the two of its heading
_LEAST_CHART, _MOST_CHART, _CHART_WIDTH = 5, 15, 60
_NOTABLE_AGE_SECONDS = 2
_NO_FIGURES = line(("There are no figures.", "dim"))
_HOW_TO = "For a job's processes: runvitals top --pid PID, or runvitals top FOLDER"


def screen_lines(controls: Controls, data: ScreenData, width: int, height: int) -> list[Line]:
    """Exactly that many lines, of that width."""
    body = _body(controls, data, width, height - 2)[: max(0, height - 2)]
    blank = [line()] * (height - 2 - len(body))
    lines = [_title(data, width, controls.is_paused), *body, *blank, _key_hints(controls, data)]
    return [fitted(text, width) for text in lines[:height]]


def _body(controls: Controls, data: ScreenData, width: int, height: int) -> list[Line]:
    node = next((n for n in data.nodes if n.key == controls.opened or not data.is_a_list), None)
    if controls.overlay:
        controls.active, lines = controls.overlay_lines, _overlay(controls, data, node, width)
        return [lines[number] for number in controls.active.visible(len(lines), height)]
    lines = _header(data, node, width)
    if node:
        return lines + _one_node(controls, data, node, width, height - len(lines))
    if data.is_a_list:
        return lines + _node_table(controls, data, width, height - len(lines))
    return lines


def _one_node(
    controls: Controls, data: ScreenData, node: NodeView, width: int, height: int
) -> list[Line]:
    """Lines go first to gauges, then to devices, findings, processes, the host and charts."""
    controls.active = controls.processes
    if (snapshot := node.snapshot) is None:
        return [_NO_FIGURES]
    hint = [line((_HOW_TO, "dim"))] * (not node.has_a_job and not data.is_a_list)
    table = 0 if node.processes is None else len(node.processes) + 2
    least, wanted = min(table, _LEAST_TABLE), min(table, _WANTED_TABLE)
    figures, devices = gauges(node, snapshot, width), device_lines(node, snapshot, width)
    spare = height - len(figures) - least - len(hint)

    summaries = len(data.findings) + 1 if data.findings else 0
    if len(devices) > (room := max(1, spare - min(2, summaries))):
        more = len(devices) - room + 1
        devices = [*devices[: room - 1], line((f"{more} more devices: press d", "dim"))]
    spare -= len(devices)
    room = max(min(spare, summaries), spare - (wanted - least) // 3)
    findings = _findings(data, width, room)
    spare -= len(findings) + wanted - least
    host = host_lines(snapshot.metrics)[: max(0, spare)]
    spare -= len(host)
    figures += devices + host
    gap = [line()] * (spare >= _LEAST_CHART + 6)
    if spare >= _LEAST_CHART and width >= _CHART_WIDTH and not _is_printed(height):
        figures += gap + charts(node, width, min(spare - 3 * len(gap), _MOST_CHART))
    if node.status == "stale":
        figures = list(map(faded, figures))

    lines = figures + gap + findings + gap * bool(findings)
    if not node.has_a_job:
        return lines + hint
    return lines + _process_table(controls, data, node, width, height - len(lines))


def _process_table(
    controls: Controls, data: ScreenData, node: NodeView, width: int, height: int
) -> list[Line]:
    processes, viewport = node.processes or (), controls.processes
    name = node.snapshot.node if node.snapshot else None
    blamed = {pid for each in data.findings if each.node == name for pid in each.pids}
    columns = process_columns(processes, blamed, width, as_a_tree=not viewport.order.heading)
    rows = ordered(tree(processes), columns, viewport.order)
    view = viewport.visible(len(rows), height - 2)
    about = _extent(view, len(rows))
    if (node.pss_age_seconds or 0) >= _NOTABLE_AGE_SECONDS:
        when = "ago" if node.is_current else "earlier"
        about += f" · private and shared read {duration(node.pss_age_seconds)} {when}"
    viewport.columns = columns
    lines = [headings(columns, viewport.order, width)]
    lines += [cells(columns, rows[number], width) for number in view]
    if node.status == "stale":
        lines = list(map(faded, lines))
    return [rule("Processes", about, width), *lines]


def _node_table(controls: Controls, data: ScreenData, width: int, height: int) -> list[Line]:
    controls.active = viewport = controls.nodes
    findings = _findings(data, width, max(height // 3, height - len(data.nodes) - 3))
    columns = viewport.columns = node_columns(data.nodes, width)
    rows = ordered(data.nodes, columns, viewport.order)
    view = viewport.visible(len(rows), height - len(findings) - 3, has_a_cursor=True)
    machines = {row.snapshot.node if row.snapshot else row.key for row in rows}
    title, extent = "Ranks" if len(machines) < len(rows) else "Nodes", _extent(view, len(rows))
    heading = [rule(title, extent, width), headings(columns, viewport.order, width)]
    lines = [node_line(columns, rows[number], width) for number in view]
    if _is_printed(height) or not rows:
        remarks = [_remark(row) for row in rows if row.remark and not row.is_current]
        return heading + lines + remarks + findings
    chosen, at = rows[viewport.position], viewport.position - view.start
    controls.chosen, lines[at] = chosen.key, restyled(lines[at], "reverse")
    return [*heading, *lines, _remark(chosen), *findings]


def _overlay(controls: Controls, data: ScreenData, node: NodeView | None, width: int) -> list[Line]:
    if controls.overlay == "help":
        return help_lines(width)
    if controls.overlay == "findings":
        why = "No findings. They come from recordings, as `runvitals run` makes them."
        return _findings(data, width, _ENDLESS) or [line((why, "dim"))]
    node = node or next((each for each in data.nodes if each.key == controls.chosen), None)
    if node is None or node.snapshot is None:
        return [_NO_FIGURES]
    about = node.name + f", {node.status}" * (not node.is_current)
    return [rule("Devices", about, width), *device_lines(node, node.snapshot, width)]


def print_once(data: ScreenData) -> None:
    console = Console()
    width = console.width if console.is_terminal else _PIPE_WIDTH
    for runs in [line((data.title, "bold")), *_body(Controls(), data, width, _ENDLESS)]:
        text = Text.assemble(*finished(fitted(runs, width), sys.stdout.encoding))
        text.rstrip()
        with console.capture() as captured:
            console.print(text, soft_wrap=True, end="")
        print(captured.get())


def _key_hints(controls: Controls, data: ScreenData) -> Line:
    keys = {"q": "quit", "h": "help", "space": "resume" if controls.is_paused else "pause"}
    if controls.overlay or (data.is_a_list and controls.active is not controls.nodes):
        keys["Esc"] = "back"
    elif data.is_a_list:
        keys["Enter"] = "open"
    if controls.active.columns:
        keys["M P < >"] = "sort"
    if controls.active.order.heading and controls.active is controls.processes:
        keys["t"] = "tree"
    if data.findings and not controls.overlay:
        keys["f"] = "findings"
    return line(*(line((key, "bold cyan"), f" {word}  ") for key, word in keys.items()))


def _title(data: ScreenData, width: int, is_paused: bool) -> Line:
    is_stale = data.trouble or {node.status for node in data.nodes} == {"stale"}
    word, colour = "LIVE", "green"
    if is_paused or is_stale:
        word, colour = "PAUSED" if is_paused else "STALE", "yellow"
    elif data.is_saved:
        word, colour = "SAVED", "yellow"
    elif data.has_ended:
        word, colour = "ENDED", "red" if data.has_failed else "blue"
    elif not data.nodes:
        word, colour = "WAIT", "blue"
    left = line(("runvitals ", "bold cyan"), (data.title, "bold"))
    return line(fitted(left, width - len(word) - 3), " ", (f" {word} ", f"bold reverse {colour}"))


def _header(data: ScreenData, node: NodeView | None, width: int) -> list[Line]:
    lines = wrapped(data.headline, width, "bold red" * data.has_failed)[:2]
    if node and data.is_a_list:
        lines = [line((node.name, "bold"), " ", status(node), f"  {node.remark}")]
    if data.trouble:
        lines += wrapped(f"Stale: {data.trouble}", width, "bold yellow")[:2]
    if node and node.snapshot and not node.is_current:
        age = "" if node.age_seconds is None else f" from {duration(node.age_seconds)} ago"
        lines.append(line((f"Figures{age}: {node.when}", "yellow")))
    return lines + [line((note, "dim")) for note in data.notes if not node]


def _findings(data: ScreenData, width: int, height: int) -> list[Line]:
    return finding_lines(data.findings, width, height, with_node=data.is_a_list)


def _is_printed(height: int) -> bool:
    return height > _ENDLESS // 2


def _extent(view: range, count: int) -> str:
    return str(count) if len(view) == count else f"{view.start + 1}-{view.stop} of {count}"


def _remark(node: NodeView) -> Line:
    facts = listed([forecast(node), node.remark])
    return line((f"{node.name}: ", "bold"), facts) if facts else line()
