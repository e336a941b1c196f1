"""What the user has chosen to see, the keys that change it, and the help on them."""

from runvitals.views.listing.cache import ListedRun
from runvitals.views.top.lines import Line, labelled, line, rule
from runvitals.views.top.model import ScreenData
from runvitals.views.top.table import Viewport

_OVERLAYS = {"h": "help", "question_mark": "help", "f1": "help", "f": "findings", "d": "devices"}
_OPEN, _BACK = ("enter", "right"), ("escape", "left", "backspace")
_HELP = {
    "Keys": {
        "q": "quit; also F10 and Ctrl-C",
        "space": "pause the screen, while readings go on; also p",
        "arrows": "move; also j k, PgUp PgDn, Home End",
        "Enter": "open a run or a node; Esc goes back",
        "M P G N": "sort by memory, CPU, GPU memory, PID or node",
        "< >": "sort by the column to the left or right; R reverses",
        "t": "back to the tree, or to the first order; also F5",
        "f d": "all findings, with their advice and stacks; all devices",
    },
    "Figures": {
        "left": "what can still be allocated, file cache included; ▼ it is running out",
        "■ □": "the job's memory, and the rest of what is taken",
        "about": "an estimate, carried forward from the last reading of PSS",
        "PRIVATE": "pages that no other process maps; copy-on-write raises it",
        "SHARED": "the rest of RSS; never add these up",
        "hot slow": "heat, or the board, lowers a device's clock",
        "- ?": "unknown; so is a blank in a history",
        "!": "a finding names this process",
    },
}


class Controls:
    def __init__(self, *, can_leave: bool = False) -> None:
        """With `can_leave`, this is a run that was opened from the list of runs."""
        self.can_leave = can_leave
        self.runs = Viewport()
        self.chosen_run: ListedRun | None = None  # under the cursor
        self.nodes, self.processes, self.overlay_lines = Viewport(), Viewport(), Viewport()
        self.active = self.processes  # the one that was drawn last, which takes the keys
        self.overlay: str | None = None  # a screen that is shown in place of the usual one
        self.chosen: str | None = None  # the key of the node under the cursor
        self.opened: str | None = None  # the key of the node that is shown in full
        self.is_paused = False

    def run_opened_by(self, key: str) -> ListedRun | None:
        return self.chosen_run if key in _OPEN and self.active is self.runs else None

    def is_left_by(self, key: str) -> bool:
        return key in _BACK and self.can_leave and not (self.overlay or self.opened)

    def press(self, key: str) -> None:
        if overlay := _OVERLAYS.get(key):
            self.overlay = None if self.overlay == overlay else overlay
            self.overlay_lines.position = 0
        elif key in ("space", "p", "Z"):
            self.is_paused ^= True
        elif key in _OPEN and self.active is self.nodes:
            self.opened, self.processes.position = self.chosen, 0
        elif key in _BACK:
            self.overlay, self.opened = None, self.opened if self.overlay else None
        else:
            self.active.press(key)


def key_hints(controls: Controls, data: ScreenData) -> Line:
    keys = {"q": "quit", "h": "help", "space": "resume" if controls.is_paused else "pause"}
    if controls.active in (controls.nodes, controls.runs):
        keys["Enter"] = "open"
    if controls.overlay or controls.opened or controls.can_leave:
        keys["Esc"] = "back"
    if controls.active.columns:
        keys["M P < >"] = "sort"
    if controls.active.order.heading and controls.active is controls.processes:
        keys["t"] = "tree"
    if data.findings and not controls.overlay:
        keys["f"] = "findings"
    return line(*(line((key, "bold cyan"), f" {word}  ") for key, word in keys.items()))


def help_lines(width: int) -> list[Line]:
    lines = []
    for title, entries in _HELP.items():
        lines.append(rule(title, "", width))
        lines += [labelled(key, words) for key, words in entries.items()]
    return lines
