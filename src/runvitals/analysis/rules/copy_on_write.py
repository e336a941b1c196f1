"""Forked workers copied memory that they began by sharing with their parent."""

from collections.abc import Iterator
from itertools import pairwise

from runvitals.analysis.case import Case, Finding, pids_of
from runvitals.analysis.growth import faulted_bytes
from runvitals.analysis.wording import describe
from runvitals.core.units import percent, size
from runvitals.recording.rollup import Life

# Any Python worker copies the objects of its imported modules, all at once when it collects
# garbage: 45 MiB with torch. Libraries are mapped files, so those show how much is imported.
_LEAST_BYTES_EACH, _MOST_FOR_IMPORTS = 24 << 20, 96 << 20
_LEAST_SHARE = 0.2  # of the peak


def find(case: Case) -> Iterator[Finding]:
    points, peak = case.trace("job.memory.copied_bytes").points, case.rollup.peak
    if len(points) < 2 or peak is None:
        return
    # The second highest, as a total can be off for one sample while workers come or go.
    top = sorted(points, key=lambda point: point.high)[-2]
    if top.high < peak.bytes * _LEAST_SHARE:
        return
    workers = [life for life in case.lives if life.process.role == "worker"]
    there = [w for w in workers if w.process.t <= top.t <= (w.exit_t or top.t)] or workers
    # Private memory would tell more than faults, but PSS may be out of date.
    most = max(map(faulted_bytes, there), default=0)
    copiers = [life for life in there if faulted_bytes(life) >= max(most / 4, 1)]
    # When it is the parent that writes, as to its weights, the workers have done nothing.
    if sum(map(faulted_bytes, copiers)) < top.high / 2:
        return
    rises = sum(after.high - before.high > top.high / 50 for before, after in pairwise(points))
    is_gradual = rises > len(workers) + 4
    # By RSS too: the PSS of libraries shrinks with every other job that has them loaded.
    libraries = max(peak.file_bytes or 0, *map(_mapped_bytes, case.lives))
    imports = 0 if is_gradual else min(_MOST_FOR_IMPORTS, libraries / 2)
    if (each := top.high / len(copiers)) < _LEAST_BYTES_EACH + imports:
        return
    done = next(point.t for point in points if point.high >= top.high * 0.98)
    before = (point.t for point in points if point.t < done and point.high < top.high / 20)
    yield case.finding(
        "copy_on_write",
        True,
        f"{describe(copiers)} copied {size(top.high)} that forking had shared",
        [
            f"That is {size(each)} each, and {percent(min(1, top.high / peak.bytes))} of the job's "
            "peak. It does not show in RSS.",
            "Reading a Python object writes its reference count, and so copies its page.",
        ],
        "Keep the dataset in NumPy or Arrow arrays, or a mapped file, rather than in lists and "
        "dicts of Python objects. Until then, fewer workers copy less.",
        pids_of(copiers),
        copied_bytes=top.high,
        copied_bytes_each=each,
        workers=len(copiers),
        since_seconds=max(before, default=points[0].t),
        elapsed_seconds=done,
    )


def _mapped_bytes(life: Life) -> float:
    return life.highest.get("shared_bytes", 0) - life.highest.get("shmem_bytes", 0)
