"""Lays a scene out as lines that fit, and keeps what the user has chosen to see."""

import sys
from typing import Any, Literal

from rich.console import Console
from rich.text import Text

from runvitals.core.units import duration
from runvitals.views.top.drawing import rule
from runvitals.views.top.gauges import charts, device_lines, forecast, gauges, host_lines
from runvitals.views.top.lines import Line, faded, finished, fitted, line, listed, restyled, wrapped
from runvitals.views.top.places import place_columns, place_line, status_style
from runvitals.views.top.processes import process_columns, tree
from runvitals.views.top.scene import NodeView, Scene
from runvitals.views.top.sheets import finding_lines, help_lines
from runvitals.views.top.table import Column, Order, cells, headings, ordered

Sheet = Literal["help", "findings", "devices"]

_ENDLESS, _PIPE_WIDTH = 10**9, 120
_LEAST_TABLE, _WANTED_TABLE = 5, 20  # lines, with its two of heading
_LEAST_CHART, _MOST_CHART, _CHART_WIDTH = 5, 15, 60
_NOTABLE_AGE_SECONDS = 2
_HOW_TO = "For a job's processes: runvitals top --pid PID, or runvitals top FOLDER"


class _Window:
    """The part of a list that is in view, and its order."""

    def __init__(self) -> None:
        self.order = Order()
        self.columns: list[Column[Any]] = []
        self.position = 0  # of the cursor, or without one, of the first row in view
        self.height = 1
        self._first = 0

    def view(self, count: int, height: int, *, has_a_cursor: bool = False) -> range:
        self.height = height = max(1, height)
        self.position = max(0, min(self.position, count - (1 if has_a_cursor else height)))
        first = min(max(self._first, self.position - height + 1), self.position, count - height)
        self._first = max(0, first) if has_a_cursor else self.position
        return range(self._first, min(count, self._first + height))


class Page:
    def __init__(self) -> None:
        self._places, self._processes, self._sheets = _Window(), _Window(), _Window()
        self._window = self._processes  # the one that was drawn last
        self._sheet: Sheet | None = None
        self._opened: str | None = None
        self._chosen: str | None = None

    def move(self, rows: int, pages: int = 0) -> None:
        self._window.position = max(0, self._window.position + rows + pages * self._window.height)

    def sort_by_hotkey(self, hotkey: str) -> None:
        if column := next((each for each in self._window.columns if each.hotkey == hotkey), None):
            self.sort_by(column.heading)

    def sort_by_neighbour(self, step: int) -> None:
        names = [None, *(column.heading for column in self._window.columns if column.key)]
        now = self._window.order.heading
        self.sort_by(names[((names.index(now) if now in names else 0) + step) % len(names)])

    def sort_by(self, heading: str | None) -> None:
        self._window.order, self._window.position = Order(heading), 0

    def reverse(self) -> None:
        self._window.order.is_reversed ^= True

    def toggle(self, sheet: Sheet) -> None:
        self._sheet, self._sheets.position = None if self._sheet == sheet else sheet, 0

    def open(self) -> None:
        if self._window is self._places:
            self._opened, self._processes.position = self._chosen, 0

    def back(self) -> None:
        self._sheet, self._opened = None, self._opened if self._sheet else None

    def screen(self, scene: Scene, width: int, height: int, *, is_paused: bool) -> list[Line]:
        """Exactly that many lines, of that width."""
        body = self.body(scene, width, height - 2)[: max(0, height - 2)]
        blank = [line()] * (height - 2 - len(body))
        lines = [_title(scene, width, is_paused), *body, *blank, self._keys(scene, is_paused)]
        return [fitted(text, width) for text in lines[:height]]

    def body(self, scene: Scene, width: int, height: int) -> list[Line]:
        shown = (p for p in scene.places if p.key == self._opened or not scene.is_a_list)
        place = next(shown, None)
        if self._sheet:
            self._window = self._sheets
            lines = self._sheet_lines(scene, place, width)
            return [lines[number] for number in self._sheets.view(len(lines), height)]
        lines = _head(scene, place, width)
        if place:
            return lines + self._one(scene, place, width, height - len(lines))
        if scene.is_a_list:
            return lines + self._list(scene, width, height - len(lines))
        return lines

    def _one(self, scene: Scene, place: NodeView, width: int, height: int) -> list[Line]:
        """What matters most gets its lines first."""
        self._window = self._processes
        if (snapshot := place.snapshot) is None:
            return [line(("There are no figures.", "dim"))]
        hint = [line((_HOW_TO, "dim"))] * (place.members is None and not scene.is_a_list)
        table = 0 if place.members is None else len(place.members) + 2
        least, wanted = min(table, _LEAST_TABLE), min(table, _WANTED_TABLE)
        figures, devices = gauges(place, snapshot, width), device_lines(place, snapshot, width)
        spare = height - len(figures) - least - len(hint)

        summaries = len(scene.findings) + 1 if scene.findings else 0
        if len(devices) > (room := max(1, spare - min(2, summaries))):
            more = len(devices) - room + 1
            devices = [*devices[: room - 1], line((f"{more} more devices: press d", "dim"))]
        spare -= len(devices)
        findings = _findings(
            scene, width, max(min(spare, summaries), spare - (wanted - least) // 3)
        )
        spare -= len(findings) + wanted - least
        host = host_lines(snapshot.metrics)[: max(0, spare)]
        spare -= len(host)
        figures += devices + host
        gap = [line()] * (spare >= _LEAST_CHART + 6)
        if spare >= _LEAST_CHART and width >= _CHART_WIDTH and not _is_printed(height):
            figures += gap + charts(place, width, min(spare - 3 * len(gap), _MOST_CHART))
        if place.status == "stale":
            figures = list(map(faded, figures))

        lines = figures + gap + findings + gap * bool(findings)
        if place.members is None:
            return lines + hint
        return lines + self._process_table(scene, place, width, height - len(lines))

    def _process_table(self, scene: Scene, place: NodeView, width: int, height: int) -> list[Line]:
        members, window = place.members or (), self._processes
        node = place.snapshot.node if place.snapshot else None
        blamed = {pid for each in scene.findings if each.node == node for pid in each.pids}
        columns = process_columns(members, blamed, width, as_a_tree=not window.order.heading)
        rows = ordered(tree(members), columns, window.order)
        view = window.view(len(rows), height - 2)
        about = _extent(view, len(rows))
        if (place.pss_age_seconds or 0) >= _NOTABLE_AGE_SECONDS:
            when = "ago" if place.is_current else "earlier"
            about += f" · private and shared read {duration(place.pss_age_seconds)} {when}"
        window.columns = columns
        lines = [headings(columns, window.order, width)]
        lines += [cells(columns, rows[number], width) for number in view]
        if place.status == "stale":
            lines = list(map(faded, lines))
        return [rule("Processes", about, width), *lines]

    def _list(self, scene: Scene, width: int, height: int) -> list[Line]:
        self._window = window = self._places
        findings = _findings(scene, width, max(height // 3, height - len(scene.places) - 3))
        columns = window.columns = place_columns(scene.places, width)
        rows = ordered(scene.places, columns, window.order)
        view = window.view(len(rows), height - len(findings) - 3, has_a_cursor=True)
        nodes = {row.snapshot.node if row.snapshot else row.key for row in rows}
        heading = [
            rule("Ranks" if len(nodes) < len(rows) else "Nodes", _extent(view, len(rows)), width)
        ]
        heading.append(headings(columns, window.order, width))
        lines = [place_line(columns, rows[number], width) for number in view]
        if _is_printed(height) or not rows:
            remarks = [_remark(row) for row in rows if row.remark and not row.is_current]
            return heading + lines + remarks + findings
        chosen, at = rows[window.position], window.position - view.start
        self._chosen, lines[at] = chosen.key, restyled(lines[at], "reverse")
        return [*heading, *lines, _remark(chosen), *findings]

    def _sheet_lines(self, scene: Scene, place: NodeView | None, width: int) -> list[Line]:
        if self._sheet == "help":
            return help_lines(width)
        if self._sheet == "findings":
            why = "No findings. They come from recordings, as `runvitals run` makes them."
            return _findings(scene, width, _ENDLESS) or [line((why, "dim"))]
        place = place or next((each for each in scene.places if each.key == self._chosen), None)
        if place is None or place.snapshot is None:
            return [line(("There are no figures.", "dim"))]
        about = place.name + f", {place.status}" * (not place.is_current)
        return [rule("Devices", about, width), *device_lines(place, place.snapshot, width)]

    def _keys(self, scene: Scene, is_paused: bool) -> Line:
        keys = {"q": "quit", "h": "help", "space": "resume" if is_paused else "pause"}
        if self._sheet or (scene.is_a_list and self._window is not self._places):
            keys["Esc"] = "back"
        elif scene.is_a_list:
            keys["Enter"] = "open"
        if self._window.columns:
            keys["M P < >"] = "sort"
        if self._window.order.heading and self._window is self._processes:
            keys["t"] = "tree"
        if scene.findings and not self._sheet:
            keys["f"] = "findings"
        return line(*(line((key, "bold cyan"), f" {word}  ") for key, word in keys.items()))


def print_once(scene: Scene) -> None:
    console = Console()
    width = console.width if console.is_terminal else _PIPE_WIDTH
    for runs in [line((scene.title, "bold")), *Page().body(scene, width, _ENDLESS)]:
        text = Text.assemble(*finished(fitted(runs, width), sys.stdout.encoding))
        text.rstrip()
        with console.capture() as captured:
            console.print(text, soft_wrap=True, end="")
        print(captured.get())


def _title(scene: Scene, width: int, is_paused: bool) -> Line:
    is_stale = scene.trouble or {place.status for place in scene.places} == {"stale"}
    word, colour = "LIVE", "green"
    if is_paused or is_stale:
        word, colour = "PAUSED" if is_paused else "STALE", "yellow"
    elif scene.is_saved:
        word, colour = "SAVED", "yellow"
    elif scene.has_ended:
        word, colour = "ENDED", "red" if scene.has_failed else "blue"
    elif not scene.places:
        word, colour = "WAIT", "blue"
    left = line(("runvitals ", "bold cyan"), (scene.title, "bold"))
    return line(fitted(left, width - len(word) - 3), " ", (f" {word} ", f"bold reverse {colour}"))


def _head(scene: Scene, place: NodeView | None, width: int) -> list[Line]:
    lines = wrapped(scene.headline, width, "bold red" * scene.has_failed)[:2]
    if place and scene.is_a_list:
        status = place.status, status_style(place.status)
        lines = [line((place.name, "bold"), " ", status, f"  {place.remark}")]
    if scene.trouble:
        lines += wrapped(f"Stale: {scene.trouble}", width, "bold yellow")[:2]
    if place and place.snapshot and not place.is_current:
        age = "" if place.age_seconds is None else f" from {duration(place.age_seconds)} ago"
        lines.append(line((f"Figures{age}: {place.when}", "yellow")))
    return lines + [line((note, "dim")) for note in scene.notes if not place]


def _findings(scene: Scene, width: int, height: int) -> list[Line]:
    return finding_lines(scene.findings, width, height, with_node=scene.is_a_list)


def _is_printed(height: int) -> bool:
    return height > _ENDLESS // 2


def _extent(view: range, count: int) -> str:
    return str(count) if len(view) == count else f"{view.start + 1}-{view.stop} of {count}"


def _remark(place: NodeView) -> Line:
    facts = listed([forecast(place), place.remark])
    return line((f"{place.name}: ", "bold"), facts) if facts else line()
