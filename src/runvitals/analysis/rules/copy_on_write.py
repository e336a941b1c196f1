"""Forked workers copied memory that they began by sharing with their parent."""

import math
from itertools import pairwise, takewhile

from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.wording import describe
from runvitals.core.units import percent, size
from runvitals.recording.rollup import Life

RULE = Rule(
    "copy_on_write",
    Scope.STREAM,
    Topic.GROWTH,
    explains=Topic.MEMORY_PRESSURE,
    label="copy-on-write",
)

_LEAST_BYTES_EACH, _LEAST_SHARE = 24 << 20, 0.2  # the share is of the peak
_PROBLEM_BYTES, _SHARE_OF_LIMIT = 128 << 20, 0.2  # less than both is only noted
# Any Python worker copies the objects of its imported modules when it first collects garbage:
# 45 MiB with torch, 110 MiB with Transformers. The mapped libraries show how much is imported.
_MOST_FOR_IMPORTS = 192 << 20
_ADVICE = (
    "If the workers read a large list or dict of Python objects, keep it in NumPy or Arrow arrays "
    "instead. If they do not, call `gc.freeze()` before they start. Fewer workers copy less."
)


class CopyEvidence(Evidence):
    copied_bytes: float
    copied_bytes_each: float
    workers: int


def find(case: Case) -> Drafts[CopyEvidence]:
    points, peak = case.trace("job.memory.copied_bytes").points, case.rollup.peak
    if len(points) < 2 or peak is None:
        return
    # The second highest, as a total can be off for one sample while workers come or go.
    top = sorted(points, key=lambda point: point.high)[-2]
    copied, copiers = top.high, _copiers(case, top.t)
    # When it is the parent that writes, as to its weights, the workers have not faulted as much.
    if copied < peak.bytes * _LEAST_SHARE or case.faulted_bytes(*copiers) <= copied / 2:
        return
    each = copied / len(copiers)
    # By RSS too: the PSS of libraries shrinks with every other job that has them loaded.
    highest = (life.highest for life in case.lives)
    mapped = (each.get("shared_bytes", 0) - each.get("shmem_bytes", 0) for each in highest)
    libraries = max(peak.file_bytes or 0, *mapped)
    may_be_imports = each < _LEAST_BYTES_EACH + min(_MOST_FOR_IMPORTS, libraries)
    # Reading a dataset copies a little at each sample. A collection is one jump for each worker.
    rises = sorted(after.high - before.high for before, after in pairwise(points))
    is_gradual = sum(max(0, rise) for rise in rises[: -len(case.workers) - 4]) > copied / 5
    if each < _LEAST_BYTES_EACH or (may_be_imports and not is_gradual):
        return
    done = next(point.t for point in points if point.high >= copied * 0.98)
    before = (point.t for point in points if point.t < done and point.high < copied / 20)
    since = max(before, default=points[0].t)
    level = takewhile(lambda point: point.low >= copied * 0.95, (p for p in points if p.t > done))
    has_levelled = any(point.t - done > (done - since) / 3 for point in level)
    summary = f"{describe(copiers)} copied {size(copied)} that forking had shared"
    details = [
        f"That is {size(each)} each, and {percent(min(1, copied / peak.bytes))} of the job's peak. "
        "It does not show in RSS.",
        "Reading a Python object, or collecting garbage, writes to it and so copies its page.",
    ]
    seen = CopyEvidence(copied, each, len(copiers), since_seconds=since, elapsed_seconds=done)
    is_threat = copied >= (case.limit_bytes or math.inf) * _SHARE_OF_LIMIT
    is_problem = is_threat or (copied >= _PROBLEM_BYTES and not (may_be_imports and has_levelled))
    yield Draft(case, is_problem, summary, details, _ADVICE, seen, copiers)


def _copiers(case: Case, t: float) -> list[Life]:
    """By their faults. Private memory would tell more, but its readings may be out of date."""
    there = [w for w in case.workers if w.process.t <= t <= (w.exit_t or t)] or case.workers
    most = max(map(case.faulted_bytes, there), default=0)
    return [life for life in there if case.faulted_bytes(life) >= max(most / 4, 1)]
