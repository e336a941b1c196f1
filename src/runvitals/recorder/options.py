"""A recorder's options. They are built before the job starts, so this imports very little."""

import os
import stat
import time
from collections.abc import Mapping

from runvitals.core.errors import CannotDo, InputError

INTERVAL_SECONDS, MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 1, 0.01, 3600
EXPORT_SECONDS = 30  # how long exports may go on after the job has ended
KUBERNETES_LOG = "/dev/termination-log"
_NAME_CHARACTERS, _MOST_LABELS, _KEY_CHARACTERS, _VALUE_CHARACTERS = 100, 64, 64, 1000


class RecorderOptions:
    def __init__(
        self,
        mode: str,
        folder: str | None = None,
        interval_seconds: float = INTERVAL_SECONDS,
        pss: bool = True,
    ) -> None:
        if not MIN_INTERVAL_SECONDS <= interval_seconds <= MAX_INTERVAL_SECONDS:
            raise InputError(
                f"the interval must be from {MIN_INTERVAL_SECONDS} to {MAX_INTERVAL_SECONDS} "
                f"seconds, not {interval_seconds}"
            )
        if folder == "":
            raise InputError("the folder's name is empty")
        if not hasattr(os, "fork"):
            raise CannotDo("recording needs Linux or macOS")
        self.mode = mode
        self.folder = folder and os.path.expanduser(folder)
        self.interval_seconds = float(interval_seconds)
        self.pss = pss
        self.time, self.monotonic = time.time(), time.monotonic()
        self.pid = 0
        self.probe = True  # whether to look inside the job
        self.stderr_bytes = None if mode == "watch" else _stderr_bytes()
        self.low_memory_signal: int | None = None
        self.exports: list[tuple[str, str | None]] = []  # each tool, and the place in it
        self.termination_log: str | None = None
        self.name: str | None = None
        self.labels: dict[str, str] = {}
        # The rest is known only to a supervisor that starts the job itself.
        self.command: list[str] | None = None
        self.reaper: int | None = None  # the supervisor, which adopts the job's orphans
        self.parent = 0  # of the supervisor
        self.outsiders: set[int] = set()  # its children that are no part of the job
        self.host_oom_kills: int | None = None

    def describe(self, name: str | None, labels: Mapping[str, object]) -> None:
        """An error never quotes a label, which may be a secret."""
        if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError(f"a run's name must be one line of printable text, not {name!r:.120}")
        if name and len(name) > _NAME_CHARACTERS:
            raise InputError(f"a run's name has at most {_NAME_CHARACTERS} characters")
        if not isinstance(labels, Mapping) or len(labels) > _MOST_LABELS:
            raise InputError(f"a run's labels are at most {_MOST_LABELS} keys, each with a value")
        for key, value in labels.items():
            if not _is_key(key):
                allowed = f"1 to {_KEY_CHARACTERS} letters, digits and the signs _ . - /"
                raise InputError(f"a label's key must be {allowed}")
            if len(str(value)) > _VALUE_CHARACTERS:
                raise InputError(f"the label {key} is over {_VALUE_CHARACTERS} characters long")
        self.name = name and name.strip()
        self.labels = {key: str(value) for key, value in labels.items()}


def _is_key(key: object) -> bool:
    is_short = isinstance(key, str) and 0 < len(key) <= _KEY_CHARACTERS
    return is_short and all(each.isalnum() or each in "_.-/" for each in str(key))


def _stderr_bytes() -> int | None:
    """What our stderr, which the job shares, holds before the job starts, if it is a file."""
    try:
        status = os.fstat(2)
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
