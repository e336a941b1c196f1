"""True peaks since a reset, from a counter that is shared and may never be cleared."""


class HighWater:
    def __init__(self) -> None:
        self.peak = 0
        self._mark = 0  # the counter's value when we last looked

    def observe(self, now: int, mark: int | None) -> int:
        """`mark` is the counter's value. Unless it has moved, it may be from before the restart."""
        self.peak = max(self.peak, now)
        if mark is not None:
            if mark != self._mark:
                self.peak = max(self.peak, mark)
            self._mark = mark
        return self.peak

    def restart(self, now: int, mark: int | None) -> None:
        self.peak, self._mark = now, mark or 0
