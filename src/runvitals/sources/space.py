"""Room on a filesystem. It counts unlinked files too, which is how PyTorch uses /dev/shm."""

import os
import sys

from runvitals.core.snapshot import Metrics
from runvitals.sources.errors import Absent


def read_space(topic: str, *paths: str) -> Metrics:
    """The figures of the first of `paths` that can be reached."""
    for path in paths:
        try:
            total, used, free = _measure(path)
        except (FileNotFoundError, PermissionError, ProcessLookupError):
            continue
        if total <= 0:
            raise Absent(f"the filesystem of {paths[-1]} has no fixed size")
        return {
            f"{topic}.total_bytes": total,
            f"{topic}.used_bytes": used,
            f"{topic}.free_bytes": free,
        }
    raise Absent(f"{paths[-1]} cannot be reached")


def _measure(path: str) -> tuple[int, int, int]:
    if sys.platform == "win32":
        import shutil

        return shutil.disk_usage(path)
    stats = os.statvfs(path)
    block = stats.f_frsize
    return stats.f_blocks * block, (stats.f_blocks - stats.f_bfree) * block, stats.f_bavail * block
