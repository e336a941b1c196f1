"""The help screen."""

from runvitals.views.top.drawing import rule
from runvitals.views.top.lines import Line, labelled

_HELP = {
    "Keys": {
        "q": "quit; also F10 and Ctrl-C",
        "space": "pause the screen, while readings go on; also p",
        "arrows": "move; also j k, PgUp PgDn, Home End",
        "Enter": "open a node; Esc goes back",
        "M P G N": "sort by memory, CPU, GPU memory, PID or node",
        "< >": "sort by the column to the left or right; R reverses",
        "t": "back to the tree, or to the first order; also F5",
        "f d": "all findings, with their advice; all devices",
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


def help_lines(width: int) -> list[Line]:
    lines = []
    for title, entries in _HELP.items():
        lines.append(rule(title, "", width))
        lines += [labelled(key, words) for key, words in entries.items()]
    return lines
