"""The figures of a process that take more than one reading."""

from runvitals.core.snapshot import Metrics

FIGURES = (
    "rss_bytes",
    "pss_bytes",
    "private_bytes",
    "footprint_bytes",
    "device_memory_bytes",
    "cpu_seconds",
    "threads",
    "open_files",
)


class Account:
    def __init__(self) -> None:
        self.figures: Metrics = {}
        self._t = 0.0

    def update(self, t: float, reading: Metrics) -> bool:
        """Says whether its PSS has been read anew."""
        old, new = self.figures, dict(reading)
        if "cpu_seconds" in old and "cpu_seconds" in new and t > self._t:
            new["cores"] = max(0, new["cpu_seconds"] - old["cpu_seconds"]) / (t - self._t)
        is_new = False
        if "private_bytes" in new and "rss_bytes" in new:
            is_new = any(old.get(name) != new.get(name) for name in ("pss_bytes", "private_bytes"))
            # RSS is newer than PSS, and what it has gained since must not pass for shared.
            common = max(0, new["rss_bytes"] - new["private_bytes"])
            new["common_bytes"] = common if is_new else old.get("common_bytes", common)
        self.figures, self._t = new, t
        return is_new and bool(old)
