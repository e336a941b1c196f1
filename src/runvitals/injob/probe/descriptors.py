"""The probe's descriptors keep out of the job's way, and the job may close them at any time."""

import os

_BELOW = 250  # shells keep numbers from here up for themselves


class Descriptor:
    def __init__(self, opened: int) -> None:
        """Moves `opened` to a high number, so that the job's files get their usual ones."""
        try:
            below = min(_BELOW, os.sysconf("SC_OPEN_MAX"))
            self.number = next(n for n in range(below - 1, 2, -1) if _identity(n) is None)
            os.dup2(opened, self.number, inheritable=False)
        finally:
            os.close(opened)
        self._identity = _identity(self.number)

    def is_ours(self) -> bool:
        return _identity(self.number) == self._identity

    def close(self) -> None:
        if self.is_ours():
            os.close(self.number)


def _identity(number: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(number)
    except OSError:
        return None
    return status.st_dev, status.st_ino
