"""Pressure stall information: how long tasks waited for a CPU, memory or I/O."""

import functools
import re

from runvitals.core.snapshot import Metrics
from runvitals.sources.errors import Absent
from runvitals.sources.linux.cgroup import Cgroups
from runvitals.sources.linux.files import Files

_SOME = re.compile(rb"some avg10=(100\.00|\d\d?\.\d+) .* total=(\d{1,18})\b")


def read_host_pressure(files: Files) -> Metrics:
    return _read(files, "host", "/proc/pressure/", "")


def read_cgroup_pressure(cgroups: Cgroups) -> Metrics:
    return _read(cgroups.files, "cgroup", cgroups.levels("pressure")[0].folder, ".pressure")


def _read(files: Files, scope: str, folder: str, suffix: str) -> Metrics:
    metrics: Metrics = {}
    for resource in ("cpu", "memory", "io"):
        try:
            metrics |= _parse(scope, resource, files.reread(folder + resource + suffix))
        except OSError:  # switched off at boot, the files exist and refuse
            continue
    if not metrics:
        raise Absent("this kernel has no pressure files")
    return metrics


@functools.lru_cache(maxsize=12)
def _parse(scope: str, resource: str, text: bytes) -> Metrics:
    if not (some := _SOME.match(text)):
        return {}
    return {
        f"{scope}.pressure.{resource}_ratio": round(float(some[1]) / 100, 4),
        f"{scope}.pressure.{resource}_seconds": int(some[2]) / 1e6,
    }
