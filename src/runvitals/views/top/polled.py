"""A cluster, asked again and again."""

import time
from collections.abc import Callable

from runvitals.cluster.state import Node, State
from runvitals.views.cluster import remark_on, totals
from runvitals.views.top.scene import NodeView, Scene, Trail, TrailPoint
from runvitals.views.top.trail import LENGTH, extended, point

_POINTS_IN_ALL, _LEAST_POINTS = 30_000, 30


class Polled:
    def __init__(self, poll: Callable[[], tuple[State, list[str]]], seconds: float) -> None:
        """`poll` gives the state, and a note on each part of it that was saved long ago."""
        self.interval_seconds = seconds
        self._poll = poll
        self._trails: dict[str, Trail] = {}

    def read(self) -> Scene:
        started = time.monotonic()
        state, notes = self._poll()
        # One slow node delays every poll, which is no gap in the histories of the others.
        step = max(self.interval_seconds, time.monotonic() - started)
        length = min(LENGTH, max(_LEAST_POINTS, _POINTS_IN_ALL // max(1, len(state.nodes))))
        places = [self._place(node, started, step, length) for node in state.nodes]
        self._trails = {place.key: place.trail for place in places}
        counts, *free = totals(state.nodes)
        return Scene(
            "cluster",
            places,
            is_a_list=True,
            headline=counts,
            is_saved=bool(notes),
            notes=free + notes,
        )

    def _place(self, node: Node, t: float, step: float, length: int) -> NodeView:
        trail = self._trails.get(node.node, Trail(step))._replace(step_seconds=step)
        if node.snapshot and node.status == "ok":
            trail = extended(trail, point(t, node.snapshot, of_a_job=False), length)
        else:
            trail = extended(trail, TrailPoint(t, {}), length)
        facts = node.status, node.snapshot, trail, node.age_seconds, remark_on(node) or ""
        return NodeView(node.node, node.node, *facts)
