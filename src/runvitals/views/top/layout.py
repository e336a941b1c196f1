"""Lays out `ScreenData` as lines that fit the screen."""

from rich.console import Console
from rich.text import Text

from runvitals.core.units import duration
from runvitals.views.console import print_blocks
from runvitals.views.top.charts import charts
from runvitals.views.top.controls import Controls, help_lines, key_hints
from runvitals.views.top.findings import finding_lines
from runvitals.views.top.gauges import device_lines, gauges, host_lines
from runvitals.views.top.lines import Line, encodable, faded, fitted, line, rule, wrapped
from runvitals.views.top.model import NodeView, ScreenData
from runvitals.views.top.nodes import node_table, status
from runvitals.views.top.processes import process_table
from runvitals.views.top.runs import run_lines

_ENDLESS, _PIPE_WIDTH = 10**9, 120
_LEAST_TABLE, _WANTED_TABLE = 5, 20  # lines, including the two of its heading
_LEAST_CHART, _MOST_CHART, _CHART_WIDTH = 5, 15, 60
_STATE_COLOURS = {"LIVE": "green", "WAIT": "blue", "ENDED": "blue"}
_NO_FIGURES = line(("There are no figures.", "dim"))
_HOW_TO = "For a job's processes: runvitals top --pid PID, or runvitals top RUN"


def screen_lines(controls: Controls, data: ScreenData, width: int, height: int) -> list[Line]:
    """Exactly that many lines, of that width."""
    body = _body(controls, data, width, height - 2)[: max(0, height - 2)]
    blank = [line()] * (height - 2 - len(body))
    lines = [_title(data, width, controls.is_paused), *body, *blank, key_hints(controls, data)]
    return [fitted(text, width) for text in lines[:height]]


def _body(controls: Controls, data: ScreenData, width: int, height: int) -> list[Line]:
    node = next((n for n in data.nodes if n.key == controls.opened or not data.is_a_list), None)
    if controls.overlay:
        controls.active, lines = controls.overlay_lines, _overlay(controls, data, node, width)
        return [lines[number] for number in controls.active.visible(len(lines), height)]
    lines = _header(data, node, width)
    height -= len(lines)
    if node and data.runs:
        room = min(len(data.runs) + 2, max(3, height // 2))
        machine = _one_node(controls, data, node, width, height - room - 1)
        runs = run_lines(controls, data.runs, width, room, _is_printed(height))
        lines += [*runs, line(), *machine]
    elif node:
        lines += _one_node(controls, data, node, width, height)
    elif data.is_a_list:
        findings = finding_lines(data, width, max(height // 3, height - len(data.nodes) - 3))
        room = height - len(findings)
        lines += node_table(controls, data.nodes, width, room, _is_printed(height)) + findings
    return lines


def _one_node(
    controls: Controls, data: ScreenData, node: NodeView, width: int, height: int
) -> list[Line]:
    """Room goes first to gauges, then to devices, findings, processes, the host and charts."""
    controls.active = controls.processes
    if (snapshot := node.snapshot) is None:
        return [_NO_FIGURES]
    hint = [line((_HOW_TO, "dim"))] * (not (node.has_a_job or data.is_a_list or data.runs))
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
    findings = finding_lines(data, width, room)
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
    return lines + process_table(controls.processes, node, width, height - len(lines))


def _overlay(controls: Controls, data: ScreenData, node: NodeView | None, width: int) -> list[Line]:
    if controls.overlay == "help":
        return help_lines(width)
    if controls.overlay == "findings":
        why = "No findings. They come from recordings, as `runvitals run` makes them."
        return finding_lines(data, width, _ENDLESS, with_stacks=True) or [line((why, "dim"))]
    node = node or next((each for each in data.nodes if each.key == controls.chosen), None)
    if node is None or node.snapshot is None:
        return [_NO_FIGURES]
    about = node.name + f", {node.status}" * (not node.is_current)
    return [rule("Devices", about, width), *device_lines(node, node.snapshot, width)]


def print_once(data: ScreenData) -> None:
    console = Console()
    width = console.width if console.is_terminal else _PIPE_WIDTH
    lines = [line((data.title, "bold")), *_body(Controls(), data, width, _ENDLESS)]
    print_blocks(Text("\n").join(Text.assemble(*encodable(fitted(each, width))) for each in lines))


def _title(data: ScreenData, width: int, is_paused: bool) -> Line:
    is_stale = data.trouble or {node.status for node in data.nodes} == {"stale"}
    state = "WAIT" if data.state == "LIVE" and not data.nodes else data.state
    word = "PAUSED" if is_paused else "STALE" if is_stale else state
    colour = "red" if word == "ENDED" and data.has_failed else _STATE_COLOURS.get(word, "yellow")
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


def _is_printed(height: int) -> bool:
    return height > _ENDLESS // 2
