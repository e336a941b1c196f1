"""A cluster as a source for `top`, polled at each reading."""

import time
from collections.abc import Callable

from runvitals.cluster.state import Node
from runvitals.views.cluster import remark_on, totals
from runvitals.views.top.history import LENGTH, HistoryPoint, RecentHistory, history_point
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
        length = min(LENGTH, max(_LEAST_POINTS, _POINTS_IN_ALL // max(1, len(nodes))))
        views = [self._node_view(node, started, step, length) for node in nodes]
        self._points = {view.key: view.history.points for view in views}
        counts, *free = totals(nodes)
        return ScreenData(
            "cluster",
            views,
            is_a_list=True,
            headline=counts,
            is_saved=bool(notes),
            notes=free + notes,
        )

    def _node_view(self, node: Node, t: float, step: float, length: int) -> NodeView:
        point = HistoryPoint(t, {})
        if node.snapshot and node.status == "ok":
            point = history_point(t, node.snapshot, of_a_job=False)
        history = RecentHistory(step, self._points.get(node.node, ())).extended(point, length)
        facts = node.status, node.snapshot, history, node.age_seconds, remark_on(node)
        return NodeView(node.node, node.node, *facts)
