"""Finds the folder that a word stands for: a path, a job's id as Slurm prints it, or a name."""

import contextlib
import os
import re
from typing import NamedTuple

from runvitals.core.errors import InputError
from runvitals.core.warn import warn_once
from runvitals.recording.folders import job_folder
from runvitals.recording.format import Header
from runvitals.recording.naming import run_name
from runvitals.recording.parts import list_files, open_part
from runvitals.recording.search import HOME, homes, nearest_home, run_folders

_JOB_ID = re.compile(r"[0-9]+(_[0-9]+)?")
_ONE_RUN = re.compile(r"(.+):([0-9]{1,9})", re.DOTALL)


class UnknownJob(InputError):
    """Nothing was recorded under that id, which may be a PID by mistake."""


class Found(NamedTuple):
    path: str
    run: int | None = None  # as a final `:N` chose it
    stream: str | None = None  # of the run that has the name, since a folder may hold others


def is_a_name(word: str) -> bool:
    """Whether it looks like a job's id, or `resolve` finds something for it."""
    with contextlib.suppress(InputError):
        return bool(_JOB_ID.fullmatch(word.partition(":")[0]) or resolve(word))
    return False


def resolve(word: str) -> Found:
    """A path wins if it holds a recording: `train.py` is both a file and the name of its runs."""
    meanings: list[tuple[str, int | None]] = [(word, None)]
    if numbered := _ONE_RUN.fullmatch(word):
        meanings.append((numbered[1], int(numbered[2])))
    for name, run in meanings:
        if path := next(filter(_is_recorded, _places(name)), None):
            return Found(path, run)
        if tasks := array_tasks(name):
            raise InputError(f"job {name} is an array; name one task, such as {next(iter(tasks))}")
    known: set[str] = set()
    for home in homes():
        headers = [(each.path, h) for each in run_folders(home) for h in read_headers(each.path)]
        known |= {run_name(header.name, header.command) for _, header in headers}
        for name, run in meanings:
            if newest := _newest(name, headers):
                return newest._replace(run=run)
    for name, run in meanings:
        if path := next(filter(os.path.exists, _places(name)), None):
            return Found(path, run)  # its reader says what is wrong with it
    raise _unknown(word, meanings[-1][0], known)


def array_tasks(name: str) -> dict[str, str]:
    """The folder of each task by its id, in order, if the name is an array's id."""
    if not _JOB_ID.fullmatch(name) or _is_recorded(name):
        return {}
    pattern = re.compile(re.escape(os.path.basename(job_folder(name))) + "_([0-9]+)")
    for home in homes():
        try:
            numbers = [int(found[1]) for found in map(pattern.fullmatch, os.listdir(home)) if found]
        except OSError as error:
            raise InputError(f"cannot read {home}: {error.strerror}") from None
        if numbers:
            return {f"{name}_{n}": job_folder(f"{name}_{n}", home) for n in sorted(numbers)}
    return {}


def _places(name: str) -> list[str]:
    """The paths that it may be: from here, or else in or beside a `.runvitals`."""
    places = [os.path.expanduser(name)]
    for home in homes() if name.strip("./") else []:
        if not _JOB_ID.fullmatch(name):
            places += os.path.join(home, name), os.path.join(os.path.dirname(home), name)
        elif not array_tasks(name):  # one task of an array also has the array's id
            places.append(job_folder(name, home))
    return places


def _is_recorded(path: str) -> bool:
    try:
        is_home = os.path.basename(os.path.normpath(path)) == HOME and os.path.isdir(path)
        return is_home or any(map(open_part, list_files(path)))
    except (OSError, ValueError) as error:
        return isinstance(error, InputError)  # it is of a later format


def read_headers(folder: str) -> list[Header]:
    with contextlib.suppress(InputError, OSError):
        return [part.header for part in map(open_part, list_files(folder)) if part and part.header]
    return []


def _newest(name: str, headers: list[tuple[str, Header]]) -> Found | None:
    if of_the_job := [(header.time, path) for path, header in headers if header.job == name]:
        return Found(max(of_the_job)[1])
    named = [(h.time, path, h) for path, h in headers if run_name(h.name, h.command) == name]
    if not named:
        return None
    _, path, header = max(named, key=lambda each: each[:2])
    seats = {each.stream: (each.node, each.rank) for _, _, each in named}
    if len({path for _, path, _ in named}) > 1 or len(set(seats.values())) < len(seats):
        message = f"several runs are named {name}; this is the newest, in {path}"
        warn_once(message, message)
    return Found(path, stream=header.stream)


def _unknown(word: str, name: str, known: set[str]) -> InputError:
    import difflib

    where, hint = f"under {nearest_home()}", "`runvitals list` shows the runs"
    if _JOB_ID.fullmatch(name):
        return UnknownJob(f"there is no folder {name}, and no job {name} {where}; {hint}")
    near = sorted(each for each in known if name.lower() in each.lower())[:3]
    near = near or difflib.get_close_matches(name, known)
    guess = f" (did you mean {' or '.join(near)}?)" * bool(near)
    why = f"there is no such folder, and no run of that name {where}{guess}"
    return InputError(f"cannot read {word}: {why}; {hint}")
