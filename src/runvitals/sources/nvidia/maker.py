"""Finds NVML. Looking for its library is cheap; importing its binding is not."""

import sys

from runvitals.core.codes import Reason, Remedies
from runvitals.sources.devices import Maker, ReadCards
from runvitals.sources.errors import Absent
from runvitals.sources.linux.files import Files

_REMEDIES: Remedies = {
    Reason.NO_BINDING: "pip install nvidia-ml-py",
    Reason.NOT_INSTALLED: "if there is an NVIDIA GPU, install its driver, or start the container "
    "with `--gpus all` (Apptainer: `--nv`)",
    Reason.MISSING: "if there is an NVIDIA GPU, load its kernel module, or start the container "
    "with `--gpus all`",
    Reason.VERSION_MISMATCH: "the driver was upgraded while loaded; reboot, or reload its modules",
    Reason.DENIED: "get access to /dev/nvidia*; under Slurm, ask for a GPU with --gres",
    Reason.NO_ANSWER: "see if `nvidia-smi` hangs too; if it is only slow to start, turn on "
    "persistence mode (`nvidia-smi -pm 1`)",
    None: "see what `nvidia-smi` says, and look for Xid errors in `dmesg`",
}
_reset_pause_seconds: float | None = None


def make_way_for_resets(pause_seconds: float) -> None:
    """For a process that outlives jobs. NVML is open for a whole process, and so is this choice."""
    global _reset_pause_seconds
    _reset_pause_seconds = pause_seconds


def _find(files: Files) -> ReadCards:
    files.require_live()
    try:
        import ctypes

        ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    except (ImportError, OSError):
        raise Absent("NVIDIA's driver library is not installed", Reason.NOT_INSTALLED) from None
    try:
        from runvitals.sources.nvidia.reader import Nvml
        from runvitals.sources.nvidia.resets import ResetAwareNvml
    except ImportError:
        raise Absent("the package nvidia-ml-py is not installed", Reason.NO_BINDING) from None
    if _reset_pause_seconds:
        return ResetAwareNvml(Nvml(), _reset_pause_seconds).read
    return Nvml().read


NVIDIA = Maker("devices.nvidia", "nvml", _find, _REMEDIES)
