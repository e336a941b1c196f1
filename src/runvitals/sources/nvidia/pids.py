"""Whether the PIDs that NVML lists mean the same processes to us."""

import os
import sys
from collections.abc import Collection

from runvitals.sources.linux.files import read_link

_HOST_NAMESPACE = "pid:[4026531836]"


class Pids:
    """In a container, a driver may list the host's PIDs, and one of them may equal one of ours."""

    def __init__(self) -> None:
        namespace = read_link("/proc/self/ns/pid")
        self.in_host_namespace = sys.platform != "linux" or namespace == _HOST_NAMESPACE
        self._confirmed: set[int] = set()

    def are_all_here(self, pids: Collection[int]) -> bool:
        """Whether each is a process that we can see, and that could be using a GPU."""
        return sys.platform != "linux" or all(map(self._is_here, pids))

    def _is_here(self, pid: int) -> bool:
        if not os.path.exists(f"/proc/{pid}"):
            self._confirmed.discard(pid)
        elif self.in_host_namespace or pid in self._confirmed or _may_hold_a_gpu(pid):
            self._confirmed.add(pid)
        return pid in self._confirmed


def _may_hold_a_gpu(pid: int) -> bool:
    if not os.path.exists("/dev/nvidiactl"):  # as under WSL, where descriptors do not show it
        return True
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except OSError as error:
        return isinstance(error, PermissionError)
    targets = (read_link(f"/proc/{pid}/fd/{each}") for each in descriptors)
    return any(target.startswith("/dev/nvidia") for target in targets)
