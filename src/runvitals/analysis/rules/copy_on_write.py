"""Forked workers copied memory that they began by sharing with their parent."""

import math

from runvitals.analysis.memory.copying import find_copying
from runvitals.analysis.memory.holder_wording import HolderEvidence, explain_copying
from runvitals.analysis.rule import Case, Draft, Drafts, Rule, Scope, Topic
from runvitals.analysis.wording import describe
from runvitals.core.units import percent, size

RULE = Rule(
    "copy_on_write",
    Scope.STREAM,
    Topic.GROWTH,
    explains=Topic.MEMORY_PRESSURE,
    label="copy-on-write",
)

_PROBLEM_BYTES, _SHARE_OF_LIMIT = 128 << 20, 0.2  # less than both is only noted
_ADVICE = (
    "If the workers read a large list or dict of Python objects, keep it in NumPy or Arrow arrays "
    "instead. If they do not, call `gc.freeze()` before they start. Fewer workers copy less."
)


class CopyEvidence(HolderEvidence):
    copied_bytes: float
    copied_bytes_each: float
    workers: int


def find(case: Case) -> Drafts[CopyEvidence]:
    if (copying := find_copying(case.stream)) is None:
        return
    copied, copiers, each = copying.bytes, copying.copiers, copying.bytes_each
    seen = CopyEvidence(copied, each, len(copiers))
    seen.since_seconds, seen.elapsed_seconds = copying.since, copying.done
    explained = explain_copying(case, copying, seen)
    summary = f"{describe(copiers)} copied {size(copied)} that forking had shared"
    details = [
        f"That is {size(each)} each, and {percent(copying.share_of_peak)} of the job's peak. "
        "It does not show in RSS.",
        "Reading a Python object, or collecting garbage, writes to it and so copies its page.",
        *explained.details,
    ]
    is_threat = copied >= (case.limit_bytes or math.inf) * _SHARE_OF_LIMIT
    is_problem = is_threat or (copied >= _PROBLEM_BYTES and not copying.may_be_imports)
    yield Draft(case, is_problem, summary, details, explained.advice or _ADVICE, seen, copiers)
