"""Has faulthandler write the stacks to a file when a fatal signal comes, for the recorder."""

import _signal  # type: ignore[import-not-found]
import faulthandler
import sys

from runvitals.injob.probe.descriptors import Descriptor
from runvitals.injob.probe.folder import folders_of, is_private
from runvitals.injob.probe.observers import replace
from runvitals.injob.probe.originals import open, os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SIGNALS = (_signal.SIGSEGV, _signal.SIGFPE, _signal.SIGABRT, _signal.SIGBUS, _signal.SIGILL)
# Walking the C stack allocates, which can hang after a crash inside malloc.
_OPTIONS = {"c_stack": False} if sys.version_info >= (3, 14) else {}

_is_enabled = faulthandler.is_enabled
_descriptor: Descriptor | None = None


class _File:
    """faulthandler holds it until the job enables or disables faulthandler for itself."""

    in_use = 0

    def __init__(self, number: int) -> None:
        self._number = number
        type(self).in_use += 1

    def __del__(self) -> None:
        self.__class__.in_use -= 1

    def fileno(self) -> int:
        return self._number

    def flush(self) -> None:
        pass


def dump_path(folder: str, pid: int) -> str:
    return f"{folder}/{pid}.crash"


def start(folder: str) -> None:
    if not _is_enabled() and not _has_handlers():
        _write_to(folder)
        # A job that asks, and then enables it, must still get its own dump.
        replace(faulthandler, "is_enabled", lambda: _is_enabled() and not _File.in_use)


def after_fork(folder: str) -> None:
    global _descriptor
    parents, _descriptor = _descriptor, None
    if parents:
        parents.close()
    if _File.in_use:
        try:
            _write_to(folder)
        except BaseException:
            faulthandler.disable()
            raise


def stop() -> None:
    global _descriptor
    descriptor, _descriptor = _descriptor, None
    if _File.in_use:
        faulthandler.disable()
    if descriptor:
        descriptor.close()


def share() -> None:
    """Link the file into inner recordings' folders. The outer one may be gone before they look."""
    folders = [*filter(is_private, folders_of(os.environ.get("RUNVITALS_MARKS", "")))]
    for inner in folders[1:]:
        try:  # noqa: SIM105  # contextlib takes too long to import
            os.link(dump_path(folders[0], os.getpid()), dump_path(inner, os.getpid()))
        except OSError:
            pass


def stay_ahead_of(set_handlers: "Callable[[], object]") -> None:
    """For handlers that do not call the one before. faulthandler does, once it has written."""
    if not (_File.in_use and _descriptor and _descriptor.is_ours()):
        set_handlers()
        return
    faulthandler.disable()
    set_handlers()
    try:  # noqa: SIM105
        faulthandler.enable(_File(_descriptor.number), **_OPTIONS)
    except Exception:
        pass


def _write_to(folder: str) -> None:
    global _descriptor
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    _descriptor = Descriptor(os.open(dump_path(folder, os.getpid()), flags, 0o600))
    faulthandler.enable(_File(_descriptor.number), **_OPTIONS)
    share()


def _has_handlers() -> bool:
    """The job may get over such a signal, as a JVM does, but only if its handler comes first."""
    if any(_signal.getsignal(number) != _signal.SIG_DFL for number in _SIGNALS):
        return True
    try:
        with open("/proc/self/status", "rb", buffering=0) as status:
            caught = int(status.read().partition(b"\nSigCgt:")[2].split(None, 1)[0], 16)
    except (OSError, IndexError):
        return False
    return any(caught >> (number - 1) & 1 for number in _SIGNALS)
