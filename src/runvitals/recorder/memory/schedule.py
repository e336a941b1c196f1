"""Spaces the walks of a job, so that they tell the most and cost it little."""

import math
from collections.abc import Collection

_SHARE_OF_TIME, _LEAST_RUN_SECONDS = 0.004, 60  # a shorter run is allowed as much as this one
_LEAST_PAUSE_SECONDS, _PAUSE_OF_THE_RISE = 3, 0.4
_URGENT_WALKS, _ROOM_LEFT, _CALM_SECONDS = 4, 0.7, 60


class Schedule:
    """Times are the job's own. Processes that are walked together count as one walk."""

    def __init__(self) -> None:
        self._spent = self._cost = self._rest_until = 0.0
        self._walks, self._walked_t = 0, -math.inf
        self._urgent_walks, self._urgent_room, self._urgent_t = 0, math.inf, -math.inf
        self._last_pids: set[int] = set()
        self._walked_once: set[int] = set()

    def can_afford(self, t: float) -> bool:
        """One walk tells nothing without a second, so that is never refused."""
        has_funds = self._walks == 1 or bool(self._walked_once) or self._spent < _allowance(t)
        return has_funds and t >= self._rest_until

    def is_due(self, t: float, rise_seconds: float) -> bool:
        """The longer memory has been growing, the less there is to learn from another walk."""
        pause = t - self._walked_t
        if pause > rise_seconds and self._spent < _allowance(t):  # the last was of earlier growth
            self._walks = 0
        is_covered = self._walks < 2 or self._spent + self._cost <= _allowance(t)
        return is_covered and pause >= rise_seconds * _PAUSE_OF_THE_RISE

    def owed(self, t: float, rise_seconds: float) -> set[int]:
        """The processes that the last walk was the first to include, once their second is due."""
        is_due = t - self._walked_t >= rise_seconds * _PAUSE_OF_THE_RISE
        return self._walked_once if is_due else set()

    def admits_urgent(self, t: float, room: float) -> bool:
        """A few walks on the way to a limit, whatever they cost, each with much less room left."""
        if t - self._urgent_t > _CALM_SECONDS:
            self._urgent_walks, self._urgent_room = 0, math.inf
        self._urgent_t = t
        if self._urgent_walks >= _URGENT_WALKS or room > self._urgent_room * _ROOM_LEFT:
            return False
        self._urgent_walks, self._urgent_room = self._urgent_walks + 1, room
        return True

    def note_walk(self, t: float, cost_seconds: float, pids: Collection[int] = ()) -> None:
        self._last_pids, self._walked_once = set(pids), set(pids) - self._last_pids
        self._walks, self._walked_t = self._walks + 1, t
        self._rest_until = t + _LEAST_PAUSE_SECONDS
        self._spent, self._cost = self._spent + cost_seconds, cost_seconds

    def note_start_up(self, t: float) -> None:
        """What looked like growth was not walked, so it has used up nothing."""
        self._rest_until = t + _LEAST_PAUSE_SECONDS / 2
        self._urgent_walks, self._urgent_room = 0, math.inf


def _allowance(t: float) -> float:
    return max(t, _LEAST_RUN_SECONDS) * _SHARE_OF_TIME
