"""The host's CPU, load, paging, disk and network counters."""

import re

from runvitals.core.snapshot import Metrics, known
from runvitals.sources.errors import Unavailable
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import PAGE_BYTES, TICKS_PER_SECOND, field
from runvitals.sources.traffic import disk_totals, network_totals

_SECTOR_BYTES = 512  # in /proc/diskstats, whatever the disk's own sector size
LOAD_METRICS = [f"host.load.average_{span}" for span in ("1m", "5m", "15m")]


def read_cpu(files: Files) -> Metrics:
    text = files.read("/proc/stat")
    cores = len(re.findall(rb"^cpu\d+ ", text, re.MULTILINE))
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
    text = files.read("/proc/vmstat")
    return known(
        {
            "host.paging.swapped_in_bytes": field(text, b"pswpin ", PAGE_BYTES),
            "host.paging.swapped_out_bytes": field(text, b"pswpout ", PAGE_BYTES),
            "host.paging.oom_kills": field(text, b"oom_kill "),
        }
    )


def read_io(files: Files) -> Metrics:
    rows = map(str.split, files.read("/proc/diskstats").decode(errors="replace").splitlines())
    sectors = {row[2]: (int(row[5]), int(row[9])) for row in rows if len(row) > 9}
    return {name: count * _SECTOR_BYTES for name, count in disk_totals(sectors).items()}


def read_network(files: Files) -> Metrics:
    interfaces = {}
    for line in files.read("/proc/net/dev").decode(errors="replace").splitlines():
        name, _, counters = line.rpartition(":")
        if name and len(row := counters.split()) > 8:
            interfaces[name.strip()] = int(row[0]), int(row[8])
    if not interfaces:
        raise Unavailable("/proc/net/dev lists no interface")
    return network_totals(interfaces)
