"""What macOS's own library tells. On a system that lacks a function, the answer is unknown."""

import functools
import os
from typing import Any

_RUSAGE_INFO_V0 = 0
_RUSAGE_WORDS, _FOOTPRINT_WORD = 12, 9  # a 16-byte UUID, then ten 64-bit fields


def is_apple_silicon() -> bool:
    return bool(_sysctl(b"hw.optional.arm64"))  # unlike uname, it sees through Rosetta


def find_macmon() -> str | None:
    """The program's name or path; None where it has no place in the chain."""
    if named := os.environ.get("RUNVITALS_MACMON"):
        return os.path.expanduser(named)
    return "macmon" if is_apple_silicon() else None


def read_wired_limit() -> int | None:
    """What an administrator has set the GPU's share of memory to, if anything."""
    mebibytes = _sysctl(b"iogpu.wired_limit_mb")
    return mebibytes << 20 if mebibytes else None


def read_footprint(pid: int) -> int | None:
    """A process's memory as Activity Monitor shows it: compressed pages and Metal's included."""
    if (proc_pid_rusage := _function("proc_pid_rusage")) is None:
        return None
    import ctypes

    usage = (ctypes.c_uint64 * _RUSAGE_WORDS)()
    failed = proc_pid_rusage(pid, _RUSAGE_INFO_V0, usage)
    return None if failed else usage[_FOOTPRINT_WORD] or None


def has_started_metal() -> bool:
    """Whether this process has loaded the GPU's driver."""
    count = _function("_dyld_image_count")
    return count is not None and _is_driver_among(count())


@functools.lru_cache(maxsize=1)
def _is_driver_among(images: int) -> bool:
    import ctypes

    name = _function("_dyld_get_image_name")
    name.restype = ctypes.c_char_p
    return any(b"AGXMetal" in (name(image) or b"") for image in reversed(range(images)))


def _sysctl(name: bytes) -> int | None:
    if (sysctlbyname := _function("sysctlbyname")) is None:
        return None
    import ctypes

    value, size = ctypes.c_uint64(), ctypes.c_size_t(8)  # a 32-bit value fills the low half
    failed = sysctlbyname(name, ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return None if failed else value.value


@functools.cache
def _function(name: str) -> Any:
    try:
        import ctypes

        return ctypes.CDLL(None)[name]
    except (ImportError, OSError, AttributeError, TypeError):
        return None
