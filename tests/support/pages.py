"""Makes the HTML report, and reads what it has for its charts."""

import json
import re
from pathlib import Path

from support import cli


class Page:
    def __init__(self, folder="out", *flags):
        result = cli("report", folder, "--html", "report.html", *flags)
        assert result.returncode == 0, result.stderr
        self.path = Path("report.html").absolute()
        self.text = self.path.read_text("utf-8")
        self.markup = self.text.partition("<script")[0]
        inlined = re.search('<script type="application/json" id="data">(.*?)</script>', self.text)
        self.data = inlined and json.loads(inlined[1])

    def view(self, node=None):
        [view] = [v for v in self.data["views"] if v["node"] == node] or self.data["views"][:1]
        return view

    def curves(self, title="Memory", node=None, *styles):
        """The points of each, by its label."""
        [chart] = [chart for chart in self.view(node)["charts"] if chart["title"] == title]
        wanted = (curve for curve in chart["curves"] if curve["style"] in styles or not styles)
        series = ((curve["label"], self.data["series"][curve["series"]]) for curve in wanted)
        return {label: list(zip(each["t"], each["y"], strict=True)) for label, each in series}

    def layers(self, node=None):
        return self.curves("Memory", node, "layer", "pale layer")

    def peak(self):
        lines = self.curves("Memory", None, "total", "dot").values()
        return highest(point for points in lines for point in points)


def highest(points):
    return max(y for _, y in points if y is not None)
