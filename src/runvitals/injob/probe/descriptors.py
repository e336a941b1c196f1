"""The probe's descriptors keep out of the job's way, and the job may close them at any time."""

from runvitals.injob.probe.originals import os

_LOWEST = 32  # a job with fewer descriptors than this needs them all
_BELOW = 250  # shells keep numbers from here up for themselves


class Descriptor:
    def __init__(self, opened: int) -> None:
        """Moves `opened` to a high number, so that the job's files get their usual ones."""
        try:
            highest = min(_BELOW, os.sysconf("SC_OPEN_MAX")) - 1
            free = (n for n in range(highest, opened, -1) if _identity(n) is None)
            self.number = next(free, opened)
            if self.number < _LOWEST:
                raise OSError("too few descriptors")
            if self.number != opened:
                os.dup2(opened, self.number, inheritable=False)
        except BaseException:
            os.close(opened)
            raise
        if self.number != opened:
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
