"""Whether NVML is on this machine. Finding out is cheap; importing its binding is not."""

import sys

from runvitals.sources.errors import Absent

NOT_INSTALLED = "NVIDIA's driver library is not installed"


def require_library() -> None:
    try:
        import ctypes

        ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    except (ImportError, OSError):
        raise Absent(NOT_INSTALLED) from None
