"""Where recordings go when the user does not say, and what their files are called."""

import contextlib
import itertools
import os
import re
import time
import zlib

from runvitals.core.errors import InputError
from runvitals.core.patterns import lazy_pattern
from runvitals.recording.naming import run_name
from runvitals.recording.search import ELSEWHERE, HOME, homes, run_folders
from runvitals.sources import launcher

PART_NAME = lazy_pattern(r"(?P<stream>.+)\.(?P<part>\d{4,})\.jsonl(\.gz)?")
_SEQUENCE = lazy_pattern(r"-(\d{1,9})_[0-9a-f]{6}\.\d{4,}\.jsonl")


def default_folder(
    command: list[str], environment: launcher.Environment, name: str | None = None
) -> str:
    """Create a folder for a run. All nodes of a launched job arrive at the same one."""
    _make_home()
    if job := launcher.job_name(environment) or launcher.rendezvous_name(command):
        folder = os.path.join(HOME, _slug(job))
        _link_own_id(folder, environment)
        return folder
    stem = re.sub(r"\.(py|sh)(?=\+|$)", "", run_name(name, command))
    name = f"{time.strftime('%Y-%m-%d-%H%M')}-{_slug(stem)}"
    for number in itertools.count(1):
        folder = os.path.join(HOME, name if number == 1 else f"{name}-{number}")
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
            break
    return folder


def link_chosen_folder(folder: str) -> None:
    """Links it from `.runvitals`, so that a named run is listed, and found by its name."""
    with contextlib.suppress(OSError):
        links = os.path.realpath(os.path.join(next(iter(homes()), None) or _make_home(), ELSEWHERE))
        os.makedirs(links, exist_ok=True)
        target = os.path.relpath(os.path.realpath(folder), links)
        name = f"{_slug(os.path.basename(target))}-{zlib.crc32(os.fsencode(target)):08x}"
        os.symlink(target, os.path.join(links, name))


def _make_home() -> str:
    os.makedirs(HOME, exist_ok=True)
    with contextlib.suppress(OSError), open(os.path.join(HOME, ".gitignore"), "x") as file:
        file.write("*\n")
    return HOME


def job_folder(job_id: str, home: str = HOME) -> str:
    return os.path.join(home, _slug(f"slurm-{job_id}"))


def _link_own_id(folder: str, environment: launcher.Environment) -> None:
    """An array's task also has a plain id, by which scripts look for its folder."""
    if (own := environment.get("SLURM_JOB_ID")) and job_folder(own) != folder:
        with contextlib.suppress(OSError):
            os.symlink(os.path.basename(folder), job_folder(own))


def latest_folder(home: str = HOME) -> str:
    """The run in `home` that was written to last. If it has none, one that it links to."""
    parts = []
    for folder in _entries(home):
        for entry in _entries(folder.path):
            with contextlib.suppress(OSError):  # it may have just been compressed
                if PART_NAME.fullmatch(entry.name):
                    parts.append((entry.stat().st_mtime_ns, not folder.is_symlink(), folder.path))
    if parts:
        return max(parts)[-1]
    if linked := list(run_folders(os.path.join(home, ELSEWHERE))):
        return max(linked, key=lambda folder: folder.written_time).path
    raise InputError(f"there is no recording under {home}; make one with `runvitals run`")


def has_other_nodes(folder: str, node: str, since: float) -> bool:
    """Whether another node has written there since that time."""
    own = re.compile(re.escape(_slug(node)) + r"-\d{8}-\d{6}-\w+\..+")
    with contextlib.suppress(OSError):
        parts = (entry for entry in _entries(folder) if PART_NAME.fullmatch(entry.name))
        return any(not own.fullmatch(p.name) and p.stat().st_mtime >= since for p in parts)
    return False


def next_sequence(folder: str) -> int:
    """A new stream's number, which orders it without a clock. File names have the earlier ones."""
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
