"""The figures of a process's row, some of which take two readings."""

from collections.abc import Callable

from runvitals.core.snapshot import Metrics

_SHOWN = (
    "rss_bytes", "pss_bytes", "private_bytes", "footprint_bytes", "device_memory_bytes",
    "cpu_seconds", "threads", "open_files",
)  # fmt: skip


def process_figures(old: Metrics, t: float, read: Callable[[str], float | None]) -> Metrics:
    """`old` is the last result. Adds `t`, `cores`, `common_bytes`, and `pss_t` if PSS is new."""
    new = {name: value for name in _SHOWN if (value := read(name)) is not None} | {"t": t}
    if "cpu_seconds" in old and "cpu_seconds" in new and t > old["t"]:
        new["cores"] = max(0, new["cpu_seconds"] - old["cpu_seconds"]) / (t - old["t"])
    if "private_bytes" in new and "rss_bytes" in new:
        is_new = any(old.get(name) != new.get(name) for name in ("pss_bytes", "private_bytes"))
        # RSS is newer than PSS, and what it has gained since must not pass for shared.
        common = max(0, new["rss_bytes"] - new["private_bytes"])
        new["common_bytes"] = common if is_new else old.get("common_bytes", common)
        if is_new and old:
            new["pss_t"] = t
    return new
