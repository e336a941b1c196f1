"""Makes the HTML report, and reads what it has for its charts."""

import json
import re
from pathlib import Path

from support import GIB, cli
from support.streams import MadeUp, reading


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

    def chart(self, title="Memory", node=None):
        [chart] = [chart for chart in self.view(node)["charts"] if chart["title"] == title]
        return chart

    def curves(self, title="Memory", node=None, *styles):
        """The points of each, by its label."""
        chart = self.chart(title, node)
        wanted = (curve for curve in chart["curves"] if curve["style"] in styles or not styles)
        series = ((curve["label"], self.data["series"][curve["series"]]) for curve in wanted)
        return {label: list(zip(each["t"], each["y"], strict=True)) for label, each in series}

    def layers(self, node=None):
        return self.curves("Memory", node, "layer", "pale layer")

    def peak(self):
        lines = self.curves("Memory", None, "total", "dot").values()
        return highest(point for points in lines for point in points)


def cluster(names, ranks=1, gib=lambda rank: 4, cores=lambda rank: 1, samples=4):
    """A job for each node, not yet ended. `gib` and `cores` give what a rank uses."""
    jobs = []
    for number, name in enumerate(names):
        job, own = MadeUp(node=name), range(number * ranks, (number + 1) * ranks)
        for t in range(samples):
            tree = [reading(rss_bytes=GIB // 8, peak_rss_bytes=GIB // 8)]
            for rank in own:
                sizes = dict.fromkeys(["rss_bytes", "peak_rss_bytes"], int(gib(rank) * GIB))
                figures = sizes | {"cpu_seconds": t * cores(rank), "command": ["python"]}
                tree.append(reading(20 + rank, 10, role="rank", rank=rank, **figures))
            metrics = {
                "job.cpu.used_seconds": t * sum(map(cores, own)),
                "job.memory.limit_bytes": 16 * ranks * GIB,
            }
            job.samples(sum(each.rss_bytes for each in tree), processes=tree, metrics=metrics)
        jobs.append(job)
    return jobs


def highest(points):
    return max(y for _, y in points if y is not None)
