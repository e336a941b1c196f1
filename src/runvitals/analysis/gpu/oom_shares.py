"""Who held a card's memory when it refused a request, by the error's figures and the record."""

from typing import NamedTuple

from runvitals.analysis.events import JobError
from runvitals.analysis.gpu.card import CardState
from runvitals.analysis.gpu.oom_texts import Refusal
from runvitals.recording.rollup import Life

ROUNDING_BYTES = 16 << 20  # of sizes that are given in GiB to two decimals
_LEAST_CONTEXT_BYTES, _MOST_CONTEXT_BYTES = 256 << 20, 2 << 30


class Shares(NamedTuple):
    """Who held the card, in bytes, by the error and else by the record. None if neither tells."""

    total: float | None
    free: float | None
    others: float | None  # all processes but the one that was refused
    siblings: float  # the job's part of those
    outside: float | None  # the refused process's own, beyond torch's allocator
    unattributed: float | None  # either of others, or outside
    other_pids: list[int]
    sibling_lives: list[Life]


def shares_of(error: JobError, refusal: Refusal, card: CardState) -> Shares:
    total, own = refusal.total or card.total, refusal.own
    free: float | None = refusal.free
    listed = dict(refusal.listed)
    torchs = None if refusal.allocated is None else refusal.allocated + (refusal.unused or 0)
    if refusal.form.kind == "mps":  # it has no neighbours, since its limit is the process's own
        total = max(refusal.limit or 0, card.total or 0) or None
        free = max(0, total - own) if total and own is not None else None
    elif free is None and total and torchs is not None:  # the most that can have been free
        free = max(0, min(total - torchs, (refusal.requested or 0) - 1))
    elif free is None:
        free = card.free
    used = total - free if total and free is not None else None
    if own is None and (pid := _own_entry(listed, torchs, used)) is not None:
        own = listed.pop(pid)
    # If torch did not find its own PID in the list, the PIDs are of another namespace.
    known = (error.case.life_at(pid, error.t) for pid in listed if refusal.own is not None)
    lives = [life for life in known if life]
    siblings: float = sum(listed[life.process.pid] for life in lives)
    others: float | None = None
    if own is not None and used is not None:
        others = max(0, used - own)
        if not listed and card.job is not None:
            siblings = max(0, min(others, card.job - own))
    elif card.least_of_others is not None and used is not None:
        others = min(card.least_of_others, max(0, used - (torchs or 0)))
    outside: float | None = None
    unattributed: float | None = None
    if own is not None and torchs is not None:
        outside = max(0, own - torchs)
    elif used is not None:
        unattributed = max(0, used - (torchs or 0) - (others or 0))
        if card.job is not None and _is_alone(error) and refusal.unused is not None:
            # The card may have filled since the last sample, so only what that showed is certain.
            outside = max(0, min(unattributed, card.job - (torchs or 0)))
            unattributed -= outside
    return Shares(total, free, others, siblings, outside, unattributed, [*listed], lives)


def _own_entry(listed: dict[int, int], torchs: int | None, used: float | None) -> int | None:
    """The PID under which torch lists itself, as in a container: the smallest that can be it."""
    if torchs is None or used is None:
        return None
    large_enough = [pid for pid, size in listed.items() if size >= torchs - ROUNDING_BYTES]
    if (pid := min(large_enough, key=listed.__getitem__, default=None)) is None:
        return None
    may_be_unlisted = used - sum(listed.values()) >= torchs + _LEAST_CONTEXT_BYTES
    return None if may_be_unlisted and listed[pid] - torchs > _MOST_CONTEXT_BYTES else pid


def _is_alone(error: JobError) -> bool:
    """Whether no other process of the job was seen on a GPU of its node."""
    lives = (life for case in error.case.on_node for life in case.lives)
    return sum(bool(life.highest.get("device_memory_bytes")) for life in lives) <= 1
