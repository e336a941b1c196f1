"""The commit that a folder has checked out, read from the repository's files.

git itself may be missing, and refuses a repository that belongs to another user.
"""

import contextlib
import os
import re
from os.path import join

from runvitals.core.paths import upward

_LINE_CHARACTERS, _MOST_LINKS = 4096, 5


def read_commit(folder: str, root: str = "") -> str | None:
    """`root` is where the job's `/` is for us. None outside a repository, or before any commit."""
    with contextlib.suppress(OSError, ValueError):
        for parent in upward(folder):
            if os.path.exists(f"{root}{parent}/.git"):
                return _head(parent, root)
    return None


def _head(top: str, root: str) -> str | None:
    def line(path: str) -> str:
        with contextlib.suppress(OSError), open(f"{root}{path}", errors="surrogateescape") as file:
            return file.readline(_LINE_CHARACTERS).strip()
        return ""

    # A worktree or a submodule has a file that points on, and a worktree shares its branches.
    own = join(top, line(join(top, ".git")).removeprefix("gitdir: ") or ".git")
    shared = join(own, line(join(own, "commondir")))
    value = line(join(own, "HEAD"))
    for _ in range(_MOST_LINKS):
        if value.startswith("ref: "):
            ref = value.removeprefix("ref: ")
            value = line(join(shared, ref)) or _packed(f"{root}{shared}/packed-refs", ref)
    return value if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", value) else None


def _packed(path: str, ref: str) -> str:
    with open(path, errors="surrogateescape") as file:
        return next((each.partition(" ")[0] for each in file if each.endswith(f" {ref}\n")), "")
