"""Finds the folder that a name stands for: a path, or a job's id as Slurm prints it."""

import os
import re

from runvitals.core.errors import InputError
from runvitals.recording.folders import HOME, job_folder

_JOB_ID = re.compile(r"[0-9]+(_[0-9]+)?")
_ONE_RUN = re.compile(r"(.+):([0-9]{1,9})", re.DOTALL)


class UnknownJob(InputError):
    """Nothing was recorded under that id, which may be a PID by mistake."""


def is_a_name(word: str) -> bool:
    """Whether it is a path that exists or looks like a job's id."""
    stem = found[1] if (found := _ONE_RUN.fullmatch(word)) else word
    return os.path.exists(word) or os.path.exists(stem) or bool(_JOB_ID.fullmatch(stem))


def resolve(name: str) -> tuple[str, int | None]:
    """The path, and the run in it that a final `:N` names. An existing path always wins."""
    if os.path.exists(name):
        return name, None
    if found := _ONE_RUN.fullmatch(name):
        return resolve(found[1])[0], int(found[2])
    if not _JOB_ID.fullmatch(name):
        return name, None
    if tasks := array_tasks(name):
        raise InputError(f"job {name} is an array; name one task, such as {next(iter(tasks))}")
    if not os.path.exists(folder := job_folder(name)):
        raise UnknownJob(f"there is no folder {name}, and no job {name} under {HOME} here")
    return folder, None


def array_tasks(name: str) -> dict[str, str]:
    """The folder of each task by its id, in order, if the name is an array's id."""
    if os.path.exists(name) or not _JOB_ID.fullmatch(name) or not os.path.isdir(HOME):
        return {}
    pattern = re.compile(re.escape(os.path.basename(job_folder(name))) + "_([0-9]+)")
    try:
        numbers = [int(found[1]) for found in map(pattern.fullmatch, os.listdir(HOME)) if found]
    except OSError as error:
        raise InputError(f"cannot read {HOME}: {error.strerror}") from None
    return {f"{name}_{number}": job_folder(f"{name}_{number}") for number in sorted(numbers)}
