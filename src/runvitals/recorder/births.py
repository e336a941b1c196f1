"""Wakes the recorder when a job starts a Python process, so that a steady job needs few glances.

Each such process, forked or spawned, makes its probe's files as it starts.
"""

import contextlib
from collections.abc import Sequence

from runvitals.recorder.control import Listener
from runvitals.sampling.glances import Glances
from runvitals.sources.linux.folder_watch import FolderWatch
from runvitals.sources.processes import Reading


class Births:
    def __init__(self, folder: str, listener: Listener, glances: Glances) -> None:
        self._folder, self._listener, self._glances = folder, listener, glances
        self._watch: FolderWatch | None = None
        self._files: set[str] = set()  # the probes', when the rest began

    def check(self, processes: Sequence[Reading]) -> None:
        """After each sample. The glances rest only if the next birth will be heard."""
        if self._glances.is_resting or not self._glances.may_rest():
            return
        others = [process for process in processes if process.role != "worker"]
        has_probes = [each.has_probe for each in others if each.has_probe or _is_python(each)]
        if has_probes and all(has_probes) and (files := self._start_watching()):
            self._files = files
            self._glances.rest()

    def have_come(self) -> bool:
        """After each wait. If so, a glance is due at once.

        The loss of a file ends the rest too, since the whole folder may be going.
        """
        if not (self._watch and self._listener.was_woken):
            return False
        self._listener.was_woken, was_resting = False, self._glances.is_resting
        if was_resting and self._start_watching() == self._files:
            return False
        self._watch.stop()  # or a job that forks a lot would wake us each time
        if was_resting:
            self._glances.wake()
        return was_resting

    def _start_watching(self) -> set[str]:
        """The probes' files, which are named for their PIDs. Empty if we cannot watch them."""
        with contextlib.suppress(OSError, AttributeError):  # without dnotify, or the folder
            if self._watch is None:
                self._watch = FolderWatch(self._folder)
                self._listener.wake_for(self._watch.descriptor)
            return {name for name in self._watch.start() if name[:1].isdigit()}
        return set()


def _is_python(process: Reading) -> bool:
    return any(word.rpartition("/")[2].startswith("python") for word in process.command[:1])
