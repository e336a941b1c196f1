"""True peaks since a reset, from a kernel counter that is shared and may never be cleared."""


class HighWater:
    def __init__(self) -> None:
        self.peak = 0
        self._kernel_mark = 0  # the highest value of the kernel's counter that is accounted for

    def observe(self, now: int, kernel_mark: int | None) -> int:
        """A mark that has risen was set since we last looked. One that has not says nothing."""
        self.peak = max(self.peak, now)
        if kernel_mark is not None:
            if kernel_mark > self._kernel_mark:
                self.peak = max(self.peak, kernel_mark)
            self._kernel_mark = kernel_mark
        return self.peak

    def restart(self, now: int, kernel_mark: int | None) -> None:
        self.peak, self._kernel_mark = now, kernel_mark or 0
