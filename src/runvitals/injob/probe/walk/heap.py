"""The allocators' own totals, which tell memory that is free from memory that is in use."""

import sys

from runvitals.injob.probe.originals import open, os, time
from runvitals.injob.probe.walk.chunks import estimate_free_chunks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
_MOST_CHUNKS = 25_000  # each costs a miss of the cache, of up to 0.4 microseconds
_SLOW_SECONDS = 0.015
_MOST_PYTHON_BYTES = 512 << 20  # Python counts its blocks by reading a word in each 16 KiB of them

_mallinfo: "Any" = None
_was_slow = False


def read_heap() -> "Generator[None, None, dict[str, int]]":
    """With the fields of `core.holders.Heap`."""
    heap = yield from _read_malloc()
    try:
        if _anonymous_bytes() - sum(heap.values()) < _MOST_PYTHON_BYTES:
            heap |= {"python_blocks": blocks} if (blocks := sys.getallocatedblocks()) else {}
    except OSError:
        pass
    return heap


def _read_malloc() -> "Generator[None, None, dict[str, int]]":
    """Unknown if there are many free chunks: the job's `malloc` waits while glibc counts them."""
    global _mallinfo, _was_slow
    _mallinfo = _mallinfo or _find_mallinfo()
    try:
        if _was_slow or not _mallinfo or (yield from estimate_free_chunks()) > _MOST_CHUNKS:
            return {}
    except OSError:  # a process that has changed its user cannot open its own memory
        return {}
    started = time.thread_time()
    totals = _mallinfo()
    _was_slow = time.thread_time() - started > _SLOW_SECONDS
    used = totals.uordblks + totals.hblkhd
    return {"malloc_used_bytes": used, "malloc_free_bytes": totals.fordblks}


def _find_mallinfo() -> "Any":
    """None unless the process's `malloc` is glibc's, and not one such as jemalloc."""
    try:
        import _ctypes

        ctypes: Any = _ctypes
        glibc = ctypes.dlopen("libc.so.6", os.RTLD_NOLOAD)
        if ctypes.dlsym(glibc, "malloc") != ctypes.dlsym(ctypes.dlopen(None), "malloc"):
            return None
        size = type("Size", (ctypes._SimpleCData,), {"_type_": "L"})
        fields = [(name, size) for name in _FIELDS.split()]
        totals = type("Totals", (ctypes.Structure,), {"_fields_": fields})
        signature = {"_restype_": totals, "_argtypes_": (), "_flags_": ctypes.FUNCFLAG_CDECL}
        return type("Function", (ctypes.CFuncPtr,), signature)(ctypes.dlsym(glibc, "mallinfo2"))
    except Exception:  # no glibc 2.33 or no `_ctypes`; from 3.14, no `ctypes._layout` loaded
        return None


def _anonymous_bytes() -> int:
    with open("/proc/self/statm", "rb", buffering=0) as file:
        _, resident, shared = map(int, file.read().split()[:3])
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")
