"""One reading of a filesystem that a job may write to."""

import msgspec

from runvitals.core.bounds import Count


class WrittenFile(msgspec.Struct):
    pid: Count
    path: str
    bytes: Count  # the process's offset in it


class Disk(msgspec.Struct, omit_defaults=True):
    device: str
    mount: str  # as the job sees it
    type: str
    total_bytes: Count
    free_bytes: Count  # for a user other than root
    total_inodes: Count | None = None
    free_inodes: Count | None = None
    is_named: bool = False  # it holds the working folder, TMPDIR, or a path in the command
    file: WrittenFile | None = None  # the largest that was lately seen open for writing on it
    # What the job has written so far, to whatever disk, and who wrote most of that.
    passed_bytes: Count | None = None  # `wchar`: passed to write calls, on pipes too
    stored_bytes: Count | None = None  # `write_bytes`: bound for storage, which tmpfs is not
    write_calls: Count | None = None
    writer_pid: Count | None = None
