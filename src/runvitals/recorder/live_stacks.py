"""The stacks of a live job, on demand and from outside its recorder."""

import os

from runvitals.core.errors import CannotDo, InputError
from runvitals.core.stacks import ProcessStacks
from runvitals.recorder.stack_taker import take_stacks
from runvitals.recording.masking import masked_copy
from runvitals.recording.stream import Stream
from runvitals.sampling.roles import Roles
from runvitals.sampling.snapshot import find_process
from runvitals.sampling.sources import Sources
from runvitals.sources import presence
from runvitals.sources.descriptors import raise_open_file_limit
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.own_process import OWN_NAME
from runvitals.sources.processes import Job, Reading


def stacks_under(pid: int) -> list[ProcessStacks]:
    if find_process(pid).pid == os.getpid():
        raise InputError(f"PID {pid} is this very command")
    if not (processes := _read_tree(pid)):
        raise CannotDo(f"the processes under PID {pid} cannot be read")
    return _take(processes)


def stacks_of_stream(stream: Stream) -> list[ProcessStacks]:
    """Empty unless its job lives on this machine, and in this PID namespace."""
    if (recorder := stream.header.recorder) is None:
        return []
    found: dict[int, Reading] = {}
    recorded = {}
    for process in (life.process for life in stream.rollup.lives.values() if not life.exited):
        identity = presence.Identity(process.pid, process.started_seconds or 0, recorder.machine)
        if presence.is_alive(identity):
            recorded[process.pid] = process
            if process.pid not in found:  # the main process, or an orphan
                found |= {each.pid: each for each in _read_tree(process.pid)}
    for pid in found.keys() & recorded.keys():  # the recorder also knows the ranks that torch gave
        found[pid].role, found[pid].rank = recorded[pid].role, recorded[pid].rank
    return _take(list(found.values()))


def _read_tree(pid: int) -> list[Reading]:
    sources = Sources(Job(pid), Files())
    processes = [each for each in sources.processes.read() or [] if not each.ended]
    Roles(sources).assign(processes)
    return [each for each in processes if each.name != OWN_NAME]  # the PID may be that of `run`


def _take(processes: list[Reading]) -> list[ProcessStacks]:
    raise_open_file_limit()  # each probe answers to a socket of its own
    return masked_copy(take_stacks(processes))
