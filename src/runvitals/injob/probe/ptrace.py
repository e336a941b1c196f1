"""Lets the recorder's py-spy read a process where Yama's scope is 1, which admits only ancestors.

The probes' folder then names a tracer, and each process admits that one and its descendants.
"""

from runvitals.injob.probe.originals import open, os

_SET_PTRACER = 0x59616D61
_LINK = "tracer"


def scope() -> int:
    """Yama's scope: 0 is no restriction, 2 needs CAP_SYS_PTRACE, and 3 admits nobody."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as file:
            return int(file.read())
    except OSError:
        return 0


def become_tracer(folder: str) -> None:
    """Name this process as the folder's tracer, unless it has one already."""
    try:
        if scope() == 1:
            os.symlink(str(os.getpid()), f"{folder}/{_LINK}")
    except OSError:
        pass


def admit_tracer(folder: str) -> None:
    """It lasts through exec and until the tracer exits, but a fork must do it anew."""
    try:
        tracer = int(os.readlink(f"{folder}/{_LINK}"))
        import _ctypes  # `ctypes` is slow to import, and would hide the job's `struct.py`

        prctl = _ctypes.dlsym(_ctypes.dlopen(None, os.RTLD_LAZY), "prctl")  # type: ignore
        _ctypes.call_function(prctl, (_SET_PTRACER, tracer, 0, 0, 0))
    except (OSError, ImportError, AttributeError):
        pass


def may_trace(pid: int) -> bool:
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
    except OSError:
        return False
    return True
