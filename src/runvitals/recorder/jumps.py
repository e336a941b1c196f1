"""When a process has changed enough to get a row out of turn."""

from operator import attrgetter

from runvitals.sources.processes import Reading

_RATIO, _LEAST_BYTES, _LEAST_FILES = 0.05, 8 << 20, 32
_MEMORY = ("rss_bytes", "peak_rss_bytes", "private_bytes", "footprint_bytes", "device_memory_bytes")
_SAMPLES_PER_JUMP, _MOST_SAVED = 100, 30
_figures = attrgetter(*_MEMORY, "open_files")


class Jumps:
    """They are rationed, since a worker's memory may swing with every batch. A new high is not."""

    def __init__(self) -> None:
        self._highest = dict.fromkeys((*_MEMORY, "open_files"), 0)
        self._saved: float = _MOST_SAVED
        self._as_of = 0

    def note(self, written: Reading) -> None:
        for name, highest in self._highest.items():
            if (value := getattr(written, name) or 0) > highest:
                self._highest[name] = value

    def allow(self, old: Reading, new: Reading, sample_number: int) -> bool:
        if _figures(old) == _figures(new) or not (jumped := _jumped(old, new)):
            return False
        earned = (sample_number - self._as_of) / _SAMPLES_PER_JUMP
        self._saved, self._as_of = min(_MOST_SAVED, self._saved + earned), sample_number
        if self._saved >= 1:
            self._saved -= 1
            return True
        return any((getattr(new, name) or 0) >= self._highest[name] + by for name, by in jumped)


def _jumped(old: Reading, new: Reading) -> list[tuple[str, float]]:
    """Each figure that did, with the least change that counts for it."""
    least = max(_LEAST_BYTES, (old.rss_bytes or 0) * _RATIO)
    jumped = [
        (name, least)
        for name in _MEMORY
        if abs((getattr(new, name) or 0) - (getattr(old, name) or 0)) >= least
    ]
    files = old.open_files or 0
    if (new.open_files or 0) - files >= (least := max(_LEAST_FILES, files * _RATIO)):
        jumped.append(("open_files", least))
    return jumped
