"""Where recordings go when the user does not say, and what their files are called."""

import contextlib
import itertools
import os
import re
import time

from runvitals.core.errors import InputError
from runvitals.recording.command import title
from runvitals.sources import launcher

HOME = ".runvitals"
PART_NAME = re.compile(r"(?P<stream>.+)\.(?P<part>\d{4,})\.jsonl(\.gz)?")
_SEQUENCE = re.compile(r"-(\d{1,9})_[0-9a-f]{6}\.\d{4,}\.jsonl")


def default_folder(command: list[str], environment: launcher.Environment) -> str:
    """Create a folder for a run. All nodes of a launched job arrive at the same one."""
    os.makedirs(HOME, exist_ok=True)
    with contextlib.suppress(OSError), open(os.path.join(HOME, ".gitignore"), "x") as file:
        file.write("*\n")
    if job := launcher.job_name(environment) or launcher.rendezvous_name(command):
        folder = os.path.join(HOME, _slug(job))
        _link_own_id(folder, environment)
        return folder
    name = f"{time.strftime('%Y-%m-%d-%H%M')}-{_slug(re.sub('[.](py|sh)$', '', title(command)))}"
    for number in itertools.count(1):
        folder = os.path.join(HOME, name if number == 1 else f"{name}-{number}")
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
            break
    return folder


def job_folder(job_id: str) -> str:
    return os.path.join(HOME, _slug(f"slurm-{job_id}"))


def _link_own_id(folder: str, environment: launcher.Environment) -> None:
    """An array's task also has a plain id, by which scripts look for its folder."""
    if (own := environment.get("SLURM_JOB_ID")) and job_folder(own) != folder:
        with contextlib.suppress(OSError):
            os.symlink(os.path.basename(folder), job_folder(own))


def latest_folder(home: str = HOME) -> str:
    """The run under `home` that was written to last."""
    parts = []
    for folder in _entries(home):
        for entry in _entries(folder.path):
            with contextlib.suppress(OSError):  # it may have just been compressed
                if PART_NAME.fullmatch(entry.name):
                    parts.append((entry.stat().st_mtime_ns, not folder.is_symlink(), folder.path))
    if not parts:
        raise InputError(f"there is no recording under {home}; make one with `runvitals run`")
    return max(parts)[-1]


def has_other_nodes(folder: str, node: str, since: float) -> bool:
    """Whether another node has written there since that time."""
    own = re.compile(re.escape(_slug(node)) + r"-\d{8}-\d{6}-\w+\..+")
    with contextlib.suppress(OSError):
        parts = (entry for entry in _entries(folder) if PART_NAME.fullmatch(entry.name))
        return any(not own.fullmatch(p.name) and p.stat().st_mtime >= since for p in parts)
    return False


def next_sequence(folder: str) -> int:
    """It orders streams without a clock. It is in their names, so no file has to be opened."""
    found = (_SEQUENCE.search(entry.name) for entry in _entries(folder))
    return 1 + max((int(each[1]) for each in found if each), default=0)


def new_stream_name(node: str, sequence: int = 1) -> str:
    # The random part keeps apart containers that share a host name and start together.
    return f"{_slug(node)}-{time.strftime('%Y%m%d-%H%M%S')}-{sequence}_{os.urandom(3).hex()}"


def part_name(stream: str, part: int) -> str:
    return f"{stream}.{part:04d}.jsonl"


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text)[:64].strip(".-") or "job"


def _entries(folder: str) -> "list[os.DirEntry[str]]":
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
