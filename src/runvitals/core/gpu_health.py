"""What NVIDIA's Xid errors mean, and which `health.` metrics make a device unfit for work."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple


class Severity(IntEnum):
    HARMLESS = 0  # it only follows or announces something else
    UNKNOWN = 1
    PROGRAM = 2
    CONTAINED = 3  # in the hardware, but it cost only the process that met it
    HARDWARE = 4
    RESET = 5
    LOST = 6


class Xid(NamedTuple):
    severity: Severity
    meaning: str

    @property
    def group(self) -> str:
        """Its name in the metrics."""
        if self.severity >= Severity.CONTAINED:
            return "hardware"
        return "program" if self.severity is Severity.PROGRAM else "other"


XID_GROUPS = ("program", "hardware", "other")
_UNKNOWN = Xid(Severity.UNKNOWN, "see NVIDIA's catalogue")
_XIDS = {
    13: Xid(Severity.PROGRAM, "an exception in a kernel"),
    31: Xid(Severity.PROGRAM, "an access to an invalid address"),
    43: Xid(Severity.PROGRAM, "a kernel was stopped by its own fault"),
    45: Xid(Severity.HARMLESS, "a clean-up"),
    48: Xid(Severity.HARDWARE, "an uncorrectable memory error"),
    62: Xid(Severity.RESET, "its firmware halted"),
    63: Xid(Severity.HARMLESS, "a row of memory is to be remapped"),
    64: Xid(Severity.RESET, "a row of memory could not be remapped"),
    74: Xid(Severity.HARDWARE, "an NVLink error"),
    79: Xid(Severity.LOST, "it fell off the bus"),
    92: Xid(Severity.HARMLESS, "many corrected memory errors"),
    94: Xid(Severity.CONTAINED, "a contained memory error"),
    95: Xid(Severity.RESET, "an uncontained memory error"),
    109: Xid(Severity.UNKNOWN, "a context switch timed out"),  # programs and hardware both cause it
    119: Xid(Severity.RESET, "its firmware timed out"),
    120: Xid(Severity.RESET, "its firmware failed"),
    140: Xid(Severity.RESET, "an unrecovered memory error"),
    154: Xid(Severity.HARMLESS, "the driver changed its advice on recovery"),
}
# The gravest first.
UNFIT = {
    "health.lost": "is lost",
    "health.reboot_required": "needs its node to be rebooted",
    "health.reset_required": "needs a reset",
    "health.remap_failed": "has failed to remap a row of its memory",
}


def xid(number: float) -> Xid:
    return _XIDS.get(int(number), _UNKNOWN)


def why_unfit(metrics: Mapping[str, float]) -> str | None:
    """Such as "is lost"."""
    return next((words for name, words in UNFIT.items() if metrics.get(name)), None)
