"""Totals over disks and network interfaces, with each byte counted once."""

import re
from collections.abc import Mapping

from runvitals.core.snapshot import Metrics
from runvitals.sources.errors import Absent

Traffic = Mapping[str, tuple[int, int]]  # the amounts in and out, by the name of the device

# What passes through these is counted again on the device beneath, or never leaves the machine.
_STACKED_DISK = re.compile(r"(loop|ram|zram|dm-|md|bcache|drbd|zd)\d|nvme\d+c\d")
_STACKED_INTERFACE = re.compile(r"lo\d*$|Loopback|veth|docker|br[-\d]|virbr|bond|cni|cali|.*\.\d+$")
_PARTITION = re.compile(r"(.*\d)p\d+|(\D+)\d+")


def disk_totals(disks: Traffic) -> Metrics:
    def is_whole_disk(name: str) -> bool:
        partition = _PARTITION.fullmatch(name)
        on_another = partition and (partition[1] or partition[2]) in disks
        return not on_another and not _STACKED_DISK.match(name)

    counted = [traffic for name, traffic in disks.items() if is_whole_disk(name)]
    if not counted:
        raise Absent("no disk is visible")
    read, written = map(sum, zip(*counted, strict=True))
    return {"host.io.read_bytes": read, "host.io.written_bytes": written}


def network_totals(interfaces: Traffic) -> Metrics:
    counted = [pair for name, pair in interfaces.items() if not _STACKED_INTERFACE.match(name)]
    return {
        "host.network.received_bytes": sum(received for received, _ in counted),
        "host.network.sent_bytes": sum(sent for _, sent in counted),
    }
