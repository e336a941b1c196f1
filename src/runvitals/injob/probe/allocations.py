"""Tells what torch's allocators hold, on the devices that the job has already started."""

import sys


def encode_allocations() -> bytes:
    """A Python literal, with the fields of `core.allocation.Allocation`."""
    if "torch" not in sys.modules:
        return b"[]"
    from runvitals.sources.allocators import read_allocation, started_backend

    found = []
    for kind in ("cuda", "xpu"):  # `read_allocations` would warn of a failure on the job's stderr
        if backend := started_backend(kind):
            found += [read_allocation(kind, ordinal) for ordinal in range(backend.device_count())]
    used = [each for each in found if each and (each.peak_reserved_bytes or each.ooms)]
    return ascii([tuple(each) for each in used]).encode()
