"""A process's PSS. The kernel walks every page for it, holding the process's mmap lock."""

import re
from collections import Counter

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import kib
from runvitals.sources.processes import Share, Usage

_LINE = re.compile(rb"^(Pss|Pss_Anon|Pss_Shmem|Private_Clean|Private_Dirty): +(\d{1,15}) kB", re.M)


def read_share(files: Files, folder: str) -> Share | None:
    # Never kept open: the descriptor belongs to the address space, which exec replaces.
    text = files.optional(folder + "/smaps_rollup") or files.optional(folder + "/smaps")
    sums: Counter[bytes] = Counter()
    for key, size in _LINE.findall(text):
        sums[key] += int(size) * 1024
    if b"Pss" not in sums:
        return None
    status = files.optional(folder + "/status")
    rss = [kib(status, key) for key in (b"RssAnon:", b"RssShmem:", b"RssFile:")]
    return Share(
        pss_bytes=sums[b"Pss"],
        private_bytes=sums[b"Private_Clean"] + sums[b"Private_Dirty"],
        pss_anonymous_bytes=sums.get(b"Pss_Anon"),
        pss_shmem_bytes=sums.get(b"Pss_Shmem"),
        resident=None if None in rss else Usage(*(size or 0 for size in rss)),
    )
