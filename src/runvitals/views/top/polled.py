"""A cluster as a source for `top`, polled at each reading."""

import time
from collections.abc import Callable

from runvitals.cluster.state import Node
from runvitals.views.cluster import remark_on, totals
from runvitals.views.top.figures import node_figures
from runvitals.views.top.history import HISTORY_LENGTH, HistoryPoint, RecentHistory
from runvitals.views.top.model import NodeView, ScreenData

_POINTS_IN_ALL, _LEAST_POINTS = 30_000, 30


class ClusterSource:
    def __init__(self, poll: Callable[[], tuple[list[Node], list[str]]], seconds: float) -> None:
        """`poll` gives the nodes, and a note on each file of them that was saved long ago."""
        self.interval_seconds = seconds
        self._poll = poll
        self._points: dict[str, tuple[HistoryPoint, ...]] = {}

    def read(self) -> ScreenData:
        started = time.monotonic()
        nodes, notes = self._poll()
        # One slow node delays every poll, which must not show as a gap in the other histories.
        step = max(self.interval_seconds, time.monotonic() - started)
        length = min(HISTORY_LENGTH, max(_LEAST_POINTS, _POINTS_IN_ALL // max(1, len(nodes))))
        views = []
        for node in nodes:
            figures = node_figures(node.snapshot, of_a_job=False) if node.snapshot else {}
            history = RecentHistory(step, self._points.get(node.node, ()))
            history = history.extended(started, figures if node.status == "ok" else {}, length)
            facts = node.snapshot, figures, node.age_seconds, remark_on(node)
            views.append(NodeView(node.node, node.node, node.status, history, *facts))
        self._points = {view.key: view.history.points for view in views}
        counts, *free = totals(nodes)
        data = ScreenData("cluster", views, counts, free + notes, is_a_list=True)
        return data._replace(state="SAVED") if notes else data
