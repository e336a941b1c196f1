"""Asks probes for their stacks and about their memory, from outside the job."""

import ast
import contextlib
import os
import socket
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec

from runvitals.core.allocation import Allocation
from runvitals.core.holders import Census
from runvitals.core.stacks import ProcessStacks, ThreadStack
from runvitals.injob.probe.folder import socket_path
from runvitals.injob.probe.server import ALLOCATIONS, ANSWER_BYTES, HOLDERS, STACKS

_MALFORMED = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, msgspec.MsgspecError)
_CREDENTIALS_BYTES = 32
_Answer = TypeVar("_Answer")


def ask_for_stacks(
    pids: Iterable[int], folders: Sequence[str], timeout_seconds: float
) -> dict[int, ProcessStacks]:
    """The stacks of the processes that have a probe and answer in time, all asked at once."""

    def decode(pid: int, answer: Any) -> ProcessStacks:
        return ProcessStacks(pid, msgspec.convert(answer, list[ThreadStack]))

    return _ask_all(STACKS, decode, pids, folders, timeout_seconds)


def ask_for_holders(
    pids: Iterable[int], folders: Sequence[str], timeout_seconds: float
) -> dict[int, Census]:
    """What holds each one's memory. A walk rests often, so a busy job may take some seconds."""

    def decode(pid: int, answer: Any) -> Census:
        return msgspec.convert({**answer, "pid": pid}, Census)

    return _ask_all(HOLDERS, decode, pids, folders, timeout_seconds)


def ask_for_allocations(
    pids: Iterable[int], folders: Sequence[str], timeout_seconds: float
) -> dict[int, list[Allocation]]:
    """What torch's allocators hold in each. The list is empty until it has used a GPU."""

    def decode(_: int, answer: Any) -> list[Allocation]:
        return msgspec.convert(answer, list[Allocation])

    return _ask_all(ALLOCATIONS, decode, pids, folders, timeout_seconds)


def _ask_all(
    request: bytes,
    decode: Callable[[int, Any], _Answer],
    pids: Iterable[int],
    folders: Sequence[str],
    timeout_seconds: float,
) -> dict[int, _Answer]:
    answers: dict[int, _Answer] = {}
    deadline = time.monotonic() + timeout_seconds
    with contextlib.ExitStack() as cleanup:
        asked = {}
        for pid in pids:
            paths = (socket_path(folder, pid) for folder in folders)
            if path := next(filter(os.path.exists, paths), None):
                with contextlib.suppress(OSError):
                    asked[pid] = _ask(request, path, cleanup)
        for pid, connection in asked.items():
            connection.settimeout(max(0, deadline - time.monotonic()))
            with contextlib.suppress(OSError, *_MALFORMED):
                answers[pid] = decode(pid, _receive(connection, pid))
    return answers


def _receive(connection: socket.socket, pid: int) -> Any:
    answer, [(_, _, credentials)], _, _ = connection.recvmsg(ANSWER_BYTES, _CREDENTIALS_BYTES)
    if struct.unpack_from("i", credentials) != (pid,):
        raise ValueError("the answer is that of a process with this number in another namespace")
    return ast.literal_eval(answer.decode())


def _ask(request: bytes, path: str, cleanup: contextlib.ExitStack) -> socket.socket:
    """Each probe answers to a socket of its own, since one queues only a few datagrams."""
    own_path = f"{os.path.dirname(path)}/asker-{os.urandom(6).hex()}"
    connection = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    connection.setblocking(False)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    connection.bind(own_path)
    cleanup.callback(_remove, own_path)
    os.chmod(own_path, 0o666)  # root may ask about another user's job; the folder keeps others out
    connection.connect(path)
    connection.send(request)
    return connection


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
