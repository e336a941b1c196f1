"""The job's own pages went to swap and had to be read back."""

from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.settings import Setting, by_setting
from runvitals.core.units import size

RULE = Rule(
    "swapping",
    Scope.NODE,
    Topic.SWAPPING,
    explains=Topic.INPUT_WAIT | Topic.LOW_MEMORY | Topic.SLOWED_BY_MEMORY,
)

_LEAST_BYTES = 32 << 20
_LEAST_FAULTS = 500  # each reads up to eight pages


class SwapEvidence(Evidence):
    swap_bytes: float
    swapped_in_bytes: float
    major_faults: float


def find(case: Case) -> Drafts[SwapEvidence]:
    most = max((life.highest.get("swap_bytes", 0) for life in case.lives), default=0)
    if most < _LEAST_BYTES:
        return
    swapped = [life for life in case.lives if life.highest.get("swap_bytes", 0) >= most / 4]
    faults = sum(life.highest.get("major_faults", 0) for life in swapped)
    read_back = case.rise("host.paging.swapped_in_bytes") or 0
    if faults < _LEAST_FAULTS or read_back < _LEAST_BYTES:  # pages that lie idle there cost nothing
        return
    in_swap = sum(life.highest["swap_bytes"] for life in swapped)
    if group := case.span("cgroup.memory.swap_used_bytes"):  # forks may share what is there
        in_swap = min(in_swap, max(most, group.max))
    summary = f"The job was slowed by swapping, with up to {size(in_swap)} in swap"
    detail = f"The host read {size(read_back)} back, and the job waited for a disk {faults} times."
    advice = f"Ask for more memory{by_setting(case, Setting.MEMORY)}, or keep less in it."
    seen = SwapEvidence(in_swap, read_back, faults)
    yield Draft(case, True, summary, [detail], advice, seen, swapped)
