"""The signals that are meant for the job, and must not kill our own processes."""

import signal

# Every signal that kills by default, can be caught, and does not report a crash of our own.
_NAMES = "HUP INT QUIT ABRT TERM USR1 USR2 ALRM VTALRM PROF XCPU PWR"
_REAL_TIME = range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1)

FATAL: set[int] = {
    *(getattr(signal, f"SIG{name}") for name in _NAMES.split() if hasattr(signal, f"SIG{name}")),
    *_REAL_TIME,
}
# These two kill nobody. Slurm sends SIGCONT before SIGTERM, and jobs choose SIGURG as a warning.
FORWARDED = FATAL | {getattr(signal, n) for n in ("SIGURG", "SIGCONT") if hasattr(signal, n)}
