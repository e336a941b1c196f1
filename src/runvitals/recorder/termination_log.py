"""Writes the verdict to the file that Kubernetes shows as a container's last message."""

import logging
import os
import stat
import time

from runvitals.core.errors import reason_for
from runvitals.core.units import duration
from runvitals.core.warn import warn_once
from runvitals.recorder.options import KUBERNETES_LOG

_MOST_BYTES = 4096  # the kubelet would cut off the start, which has the cause
_MARK = b"runvitals: "


class TerminationLog:
    """What the job itself writes there stays, and comes first."""

    def __init__(self, path: str, started_monotonic: float) -> None:
        self._path, self._started = path, started_monotonic
        self._written: bytes | None = None
        self.write("")  # an earlier run's verdict must not pass for this one's
        logging.getLogger("runvitals").addFilter(self._keep_warning)

    def write(self, text: str) -> None:
        """In place of what we wrote before."""
        # The kubelet mounts the file. Elsewhere, we must not leave one in /dev.
        creation = 0 if self._path == KUBERNETES_LOG else os.O_CREAT
        try:
            descriptor = os.open(self._path, os.O_RDWR | os.O_NONBLOCK | creation, 0o666)
            try:
                self._replace(descriptor, text)
            finally:
                os.close(descriptor)
        except OSError as error:
            why = error.strerror or reason_for(error)
            warn_once("termination log", f"cannot write to {self._path} ({why}); the job runs on")

    def _replace(self, descriptor: int, text: str) -> None:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(0, "it is not a regular file")
        if len(held := os.pread(descriptor, _MOST_BYTES + 1, 0)) > _MOST_BYTES:
            raise OSError(0, "it is full already")
        kept = held.replace(self._written or b"", b"")
        if text or self._written is None:  # else another rank's `run` may have given the verdict
            kept = kept.partition(_MARK)[0]
        if text and kept and not kept.endswith(b"\n"):
            kept += b"\n"
        self._written = _fitted(text, _MOST_BYTES - len(kept))
        if (content := (kept + self._written)[:_MOST_BYTES]) != held:
            os.pwrite(descriptor, content, 0)
            os.ftruncate(descriptor, len(content))

    def _keep_warning(self, record: logging.LogRecord) -> bool:
        """Under cgroup v2, an OOM kill takes the whole container, and leaves no time to write."""
        warning = record.getMessage().removeprefix(_MARK.decode())
        when = duration(time.monotonic() - self._started)
        self.write(f"no ending was seen. The last warning, after {when}: {warning}\n")
        return True


def _fitted(text: str, room: int) -> bytes:
    """Whole lines, unless even the first is too long."""
    cut = (_MARK + text.encode(errors="replace"))[: max(0, room)] if text else b""
    return cut[: cut.rfind(b"\n") + 1] or cut.decode(errors="ignore").encode()
