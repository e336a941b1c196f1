"""The host's memory, CPU, load, paging, disk and network counters."""

import functools
import re
from collections.abc import Mapping

from runvitals.core.snapshot import Metrics, known
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.linux import parse
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import PAGE_BYTES, TICKS_PER_SECOND, field, kib, less, total

_SECTOR_BYTES = 512  # in /proc/diskstats, whatever the disk's own sector size
LOAD_METRICS = [f"host.load.average_{span}" for span in ("1m", "5m", "15m")]
_ZFS_STATS = "/proc/spl/kstat/zfs/arcstats"

Traffic = Mapping[str, tuple[int, int]]  # the amounts in and out, by the name of the device

# What passes through these is counted again on the device beneath, or never leaves the machine.
_STACKED_DISK = re.compile(r"(loop|ram|zram|dm-|md|bcache|drbd|zd)\d|nvme\d+c\d")
_STACKED_INTERFACE = re.compile(r"lo\d*$|Loopback|veth|docker|br[-\d]|virbr|bond|cni|cali|.*\.\d+$")
_CORE = re.compile(rb"\ncpu\d+ ")
_PARTITION = re.compile(r"(.*\d)p\d+|(\D+)\d+")


def read_memory(files: Files) -> Metrics:
    text = files.reread("/proc/meminfo")
    ram = kib(text, b"MemTotal:")
    if not ram:
        raise Unavailable(f"/proc/meminfo reports {'no' if ram is None else '0 bytes of'} RAM")
    available = kib(text, b"MemAvailable:") or _estimate_available(text)
    if available is not None and available > ram:  # LXC mixes the host's figure with its own
        available = kib(text, b"MemFree:")
    if available is None or available > ram:
        raise Unavailable("/proc/meminfo has no usable figure for available memory")
    swap = kib(text, b"SwapTotal:")
    figures = {
        "host.memory.total_bytes": ram,
        "host.memory.available_bytes": available,
        "host.memory.used_bytes": ram - available,
        "host.memory.anonymous_bytes": kib(text, b"AnonPages:"),
        "host.memory.shared_bytes": kib(text, b"Shmem:"),
        "host.memory.zfs_cache_bytes": _read_zfs_cache(files) if _has_zfs(files) else None,
        "host.swap.total_bytes": swap,
        "host.swap.used_bytes": swap and less(swap, kib(text, b"SwapFree:")),
    }
    return known(figures)


@functools.lru_cache(maxsize=8)
def _has_zfs(files: Files) -> bool:
    return files.exists(_ZFS_STATS)


def _read_zfs_cache(files: Files) -> int | None:
    rows = map(bytes.split, files.optional(_ZFS_STATS).splitlines())
    stats = {row[0]: parse.number(row[-1]) for row in rows if row and row[0] in (b"size", b"c_min")}
    return less(stats.get(b"size"), stats.get(b"c_min"))


def _estimate_available(text: bytes) -> int | None:
    cache = total(kib(text, b"Active(file):"), kib(text, b"Inactive(file):"))
    if cache is None:  # "Cached" includes tmpfs, which cannot be dropped
        cache = less(kib(text, b"Cached:"), kib(text, b"Shmem:") or 0)
    return total(kib(text, b"MemFree:"), cache or 0, kib(text, b"SReclaimable:") or 0)


def read_cpu(files: Files) -> Metrics:
    text = files.reread("/proc/stat", in_pieces=True)
    cores = len(_CORE.findall(text))
    if not cores or not text.startswith(b"cpu "):
        raise Unavailable("/proc/stat lists no CPU")
    user, nice, system, _idle, _iowait, irq, softirq = map(int, text.split(None, 8)[1:8])
    busy = (user + nice + system + irq + softirq) / TICKS_PER_SECOND
    # gVisor leaves every count at 0.
    return known({"host.cpu.total_cores": cores, "host.cpu.used_seconds": busy or None})


def read_load(files: Files) -> Metrics:
    loads = map(float, files.reread("/proc/loadavg").split()[:3])
    return dict(zip(LOAD_METRICS, loads, strict=True))


def read_paging(files: Files) -> Metrics:
    text = files.reread("/proc/vmstat", in_pieces=True)
    figures = {
        "host.paging.swapped_in_bytes": field(text, b"pswpin ", PAGE_BYTES),
        "host.paging.swapped_out_bytes": field(text, b"pswpout ", PAGE_BYTES),
        "host.paging.oom_kills": field(text, b"oom_kill "),
    }
    return known(figures)


def read_io(files: Files) -> Metrics:
    return _parse_io(files.reread("/proc/diskstats", in_pieces=True))


@functools.lru_cache(maxsize=1)
def _parse_io(text: bytes) -> Metrics:
    rows = (line.split(None, 10) for line in text.decode(errors="replace").splitlines())
    sectors = {row[2]: (int(row[5]), int(row[9])) for row in rows if len(row) > 9}
    return {name: count * _SECTOR_BYTES for name, count in disk_totals(sectors).items()}


def read_network(files: Files) -> Metrics:
    return _parse_network(files.reread("/proc/net/dev", in_pieces=True))


@functools.lru_cache(maxsize=1)
def _parse_network(text: bytes) -> Metrics:
    interfaces = {}
    for line in text.decode(errors="replace").splitlines():
        name, _, counters = line.rpartition(":")
        if name and len(row := counters.split()) > 8:
            interfaces[name.strip()] = int(row[0]), int(row[8])
    if not interfaces:
        raise Unavailable("/proc/net/dev lists no interface")
    return network_totals(interfaces)


@functools.lru_cache(maxsize=1)
def _whole_disks(disks: tuple[str, ...]) -> list[str]:
    def is_whole_disk(name: str) -> bool:
        partition = _PARTITION.fullmatch(name)
        on_another = partition and (partition[1] or partition[2]) in disks
        return not on_another and not _STACKED_DISK.match(name)

    return list(filter(is_whole_disk, disks))


def disk_totals(disks: Traffic) -> Metrics:
    counted = [disks[name] for name in _whole_disks(tuple(disks))]
    if not counted:
        raise Absent("no disk is visible")
    read, written = map(sum, zip(*counted, strict=True))
    return {"host.io.read_bytes": read, "host.io.written_bytes": written}


def network_totals(interfaces: Traffic) -> Metrics:
    counted = [pair for name, pair in interfaces.items() if not _STACKED_INTERFACE.match(name)]
    received, sent = sum(pair[0] for pair in counted), sum(pair[1] for pair in counted)
    return {"host.network.received_bytes": received, "host.network.sent_bytes": sent}
