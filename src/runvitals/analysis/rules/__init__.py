"""One rule to a file, with its declaration `RULE` and its `find(case) -> Drafts[ItsEvidence]`."""

from collections.abc import Callable
from importlib import import_module

from runvitals.analysis.rule import Case, Drafts, Evidence, Rule

# In the order in which their findings are shown.
_FILES = (
    "gpu_fault", "gpu_oom", "exception", "oom_kill", "over_memory_kill", "shm_full", "disk_full",
    "fell_silent", "killed", "timed_out", "stalled", "stopped", "cut_off_near_limit",
    "fd_growth", "thread_growth", "copy_on_write", "memory_growth", "gpu_memory_growth",
    "swapping", "memory_spike", "near_limit",
    "cpu_throttled", "oversubscribed", "gpu_throttled", "straggler", "input_starved", "slowdown",
)  # fmt: skip

_MODULES = [import_module(f"{__name__}.{name}") for name in _FILES]
RULES: dict[Rule, Callable[[Case], Drafts[Evidence]]] = {each.RULE: each.find for each in _MODULES}
