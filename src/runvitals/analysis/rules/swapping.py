"""The job's own pages went to swap and had to be read back."""

from collections.abc import Iterator

from runvitals.analysis.case import Case, Finding, pids_of
from runvitals.core.units import size

_LEAST_BYTES = 32 << 20
_LEAST_FAULTS = 500  # each reads up to eight pages


def find(case: Case) -> Iterator[Finding]:
    most = max((life.highest.get("swap_bytes", 0) for life in case.lives), default=0)
    if most < _LEAST_BYTES:
        return
    swapped = [life for life in case.lives if life.highest.get("swap_bytes", 0) >= most / 4]
    faults = sum(life.highest.get("major_faults", 0) for life in swapped)
    read_back = case.stream.rise("host.paging.swapped_in_bytes") or 0
    if faults < _LEAST_FAULTS or read_back < _LEAST_BYTES:  # pages that lie idle there cost nothing
        return
    in_swap = sum(life.highest["swap_bytes"] for life in swapped)
    if group := case.span("cgroup.memory.swap_used_bytes"):  # forks may share what is there
        in_swap = min(in_swap, max(most, group.max))
    yield case.finding(
        "swapping",
        True,
        f"The job was slowed by swapping, with up to {size(in_swap)} in swap",
        [f"The host read {size(read_back)} back, and the job waited for a disk {faults} times."],
        "Ask for more memory, or keep less in it.",
        pids_of(swapped),
        swap_bytes=in_swap,
        swapped_in_bytes=read_back,
        major_faults=faults,
    )
