"""Notes which processes have a probe. Only of those does the lack of an error mean anything."""

import os
from collections.abc import Sequence

from runvitals.core.snapshot import ProcessId
from runvitals.injob.probe.folder import socket_path
from runvitals.sources.processes import Reading

_TRIES = 5  # samples, after a start or an exec; a probe starts before the job's own code


class ProbeFinder:
    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders
        self._known: dict[tuple[ProcessId, str], tuple[bool, int]] = {}  # with the tries left

    def mark(self, processes: Sequence[Reading]) -> None:
        """A worker has a probe if its parent has, and is left as it is."""
        before, self._known = self._known, {}
        for process in processes:
            if process.role != "worker":
                is_found, tries = before.get(key := (process.id, process.name), (False, _TRIES))
                if tries and not is_found:
                    paths = (socket_path(folder, process.pid) for folder in self._folders)
                    is_found, tries = any(map(os.path.exists, paths)), tries - 1
                self._known[key], process.has_probe = (is_found, tries), is_found
