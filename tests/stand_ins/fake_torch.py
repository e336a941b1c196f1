"""A stand-in for torch's device modules, which starts a device wherever the real one would."""

import sys
from types import SimpleNamespace

GIB = 2**30
UUIDS = ["aaaa0000-0000-0000-0000-000000000000", "bbbb1111-1111-1111-1111-111111111111"]


class Backend:
    """`torch.cuda` or `torch.xpu`."""

    def __init__(self, totals=(24 * GIB, 8 * GIB), uuids=UUIDS):
        self.started, self.current, self.allocator = False, 0, "native"
        self.devices = [
            SimpleNamespace(name=f"Card {index}", total_memory=total, uuid=uuid)
            for index, (total, uuid) in enumerate(zip(totals, uuids, strict=True))
        ]
        self.stats = [
            {name: {"all": {"current": 0, "peak": 0}} for name in _STATS}
            | {"num_alloc_retries": 0, "num_ooms": 0}
            for _ in totals
        ]

    def hold(self, active, reserved, split=0, device=0, **counts):
        self.started = True
        self.stats[device] |= counts
        for name, value in zip(_STATS, (active, reserved, split), strict=True):
            stat = self.stats[device][name]["all"]
            stat["current"], stat["peak"] = value, max(value, stat["peak"])

    def is_initialized(self):
        return self.started

    def device_count(self):
        self.started = True  # under MIG, the real one calls the runtime
        return len(self.devices)

    def current_device(self):
        self.started = True
        return self.current

    def get_device_properties(self, device):
        self.started = True
        return self.devices[device]

    def get_allocator_backend(self):
        return self.allocator

    def memory_stats_as_nested_dict(self, device):
        return self.stats[device] if self.started else {}

    def reset_peak_memory_stats(self, device):
        self.started = True
        for name in _STATS:
            stat = self.stats[device][name]["all"]
            stat["peak"] = stat["current"]


class Mps:
    def __init__(self):
        self.started, self.tensors, self.driver = False, 0, 0

    def current_allocated_memory(self):
        self.started = True
        return self.tensors

    def driver_allocated_memory(self):
        return self.driver

    def recommended_max_memory(self):
        return 16 * GIB


_STATS = ("active_bytes", "reserved_bytes", "inactive_split_bytes")


def make(hip=None, **cuda):
    return SimpleNamespace(
        cuda=Backend(**cuda),
        xpu=Backend(uuids=[None, None]),
        mps=Mps(),
        backends=SimpleNamespace(mps=SimpleNamespace(is_built=lambda: True)),
        version=SimpleNamespace(hip=hip),
    )


def install(**options):
    torch = sys.modules["torch"] = make(**options)
    return torch
