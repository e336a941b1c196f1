"""One rule to a file, whose `RULE` declares it."""

from importlib import import_module

from runvitals.analysis.rule import Rule

# In the order in which their findings are shown.
_FILES = (
    "oom_kill", "shm_full", "fell_silent", "killed", "stalled", "cut_off_near_limit",
    "fd_growth", "copy_on_write", "memory_growth", "gpu_memory_growth", "swapping", "memory_spike",
    "near_limit", "cpu_throttled", "gpu_throttled", "straggler", "input_starved",
)  # fmt: skip

RULES: list[Rule] = [import_module(f"{__name__}.{name}").RULE for name in _FILES]
