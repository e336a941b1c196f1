"""The host's memory and swap."""

from runvitals.core.snapshot import Metrics, known
from runvitals.sources.errors import Unavailable
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import kib, less, number, total

_ZFS_STATS = "/proc/spl/kstat/zfs/arcstats"


class Meminfo:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._has_zfs: bool | None = None

    def read(self) -> Metrics:
        text = self._files.reread("/proc/meminfo")
        ram = kib(text, b"MemTotal:")
        if not ram:
            raise Unavailable(f"/proc/meminfo reports {'no' if ram is None else '0 bytes of'} RAM")
        available = kib(text, b"MemAvailable:") or _estimate_available(text)
        if available is not None and available > ram:  # LXC mixes the host's figure with its own
            available = kib(text, b"MemFree:")
        if available is None or available > ram:
            raise Unavailable("/proc/meminfo has no usable figure for available memory")
        swap = kib(text, b"SwapTotal:")
        return known(
            {
                "host.memory.total_bytes": ram,
                "host.memory.available_bytes": available,
                "host.memory.used_bytes": ram - available,
                "host.memory.anonymous_bytes": kib(text, b"AnonPages:"),
                "host.memory.shared_bytes": kib(text, b"Shmem:"),
                "host.memory.zfs_cache_bytes": self._zfs_cache(),
                "host.swap.total_bytes": swap,
                "host.swap.used_bytes": swap and less(swap, kib(text, b"SwapFree:")),
            }
        )

    def _zfs_cache(self) -> int | None:
        if self._has_zfs is None:
            self._has_zfs = self._files.exists(_ZFS_STATS)
        if not self._has_zfs:
            return None
        rows = map(bytes.split, self._files.optional(_ZFS_STATS).splitlines())
        stats = {row[0]: row[-1] for row in rows if row}
        return less(number(stats.get(b"size", b"")), number(stats.get(b"c_min", b"")))


def _estimate_available(text: bytes) -> int | None:
    cache = total(kib(text, b"Active(file):"), kib(text, b"Inactive(file):"))
    if cache is None:  # "Cached" includes tmpfs, which cannot be dropped
        cache = less(kib(text, b"Cached:"), kib(text, b"Shmem:") or 0)
    return total(kib(text, b"MemFree:"), cache or 0, kib(text, b"SReclaimable:") or 0)
