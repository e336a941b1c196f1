"""The folder that holds the probes' sockets and crash files, which only the job's user can enter.

It lies beside a recording's FIFO. A recording without one wants no probe.
"""

import stat

from runvitals.injob.probe.originals import os

SUFFIX = ".probe"


def folders_of(channels: str) -> list[str]:
    """The probe folders of the recordings in a value of RUNVITALS_MARKS. A probe uses the first."""
    candidates = (path + SUFFIX for path in channels.split(os.pathsep) if path)
    return [folder for folder in candidates if os.access(folder + "/", os.F_OK)]


def socket_path(folder: str, pid: int) -> str:
    return f"{folder}/{pid}.socket"


def is_private(folder: str) -> bool:
    """Anyone can make a folder of that name once the recording has removed its own."""
    try:
        status = os.lstat(folder)
    except OSError:
        return False
    is_closed = not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    return status.st_uid == os.geteuid() and stat.S_ISDIR(status.st_mode) and is_closed
