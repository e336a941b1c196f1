"""This process's open files: their limit, our share of it, and those that a child would get."""

import contextlib
import os
import sys

_ENOUGH, _USUAL = 8192, 512
_RESERVED = 24  # for the standard streams, pipes, the recording, and files that are open briefly


def raise_open_file_limit() -> int:
    """Raise the limit as far as we need and may, and return it."""
    try:
        import resource
    except ImportError:
        return _USUAL
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, hard = (_ENOUGH if limit == resource.RLIM_INFINITY else limit for limit in limits)
    if soft < (wanted := min(hard, _ENOUGH)):
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, limits[1]))
            return wanted
    return soft


def descriptor_allowance(share: float) -> int:
    """How many descriptors may be kept open, given our share of the process's limit."""
    if sys.platform != "linux":
        return 0
    return int(min(max(os.sysconf("SC_OPEN_MAX") - _RESERVED, 0), _ENOUGH) * share)


def inheritable() -> list[int]:
    """The job's own descriptors. If a helper held a pipe of these, its reader would see no end."""
    found = []
    for name in os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else []:
        with contextlib.suppress(OSError):
            if int(name) > 2 and os.get_inheritable(int(name)):
                found.append(int(name))
    return found
