"""Asks probes for their stacks, from outside the job."""

import ast
import contextlib
import os
import socket
import struct
import time
from collections.abc import Iterable, Sequence

import msgspec

from runvitals.core.stacks import ProcessStacks, ThreadStack
from runvitals.injob.probe.folder import socket_path
from runvitals.injob.probe.server import ANSWER_BYTES, STACKS

_MALFORMED = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_CREDENTIALS_BYTES = 32


def ask_for_stacks(
    pids: Iterable[int], folders: Sequence[str], timeout_seconds: float
) -> dict[int, ProcessStacks]:
    """Of those that answer in time. All are asked at once, and only those with a probe awaited."""
    answers: dict[int, ProcessStacks] = {}
    deadline = time.monotonic() + timeout_seconds
    with contextlib.ExitStack() as cleanup:
        asked = {}
        for pid in pids:
            paths = (socket_path(folder, pid) for folder in folders)
            if path := next(filter(os.path.exists, paths), None):
                with contextlib.suppress(OSError):
                    asked[pid] = _ask(path, cleanup)
        for pid, connection in asked.items():
            connection.settimeout(max(0, deadline - time.monotonic()))
            with contextlib.suppress(OSError, *_MALFORMED):
                answers[pid] = ProcessStacks(pid, _receive(connection, pid))
    return answers


def _receive(connection: socket.socket, pid: int) -> list[ThreadStack]:
    answer, [(_, _, credentials)], _, _ = connection.recvmsg(ANSWER_BYTES, _CREDENTIALS_BYTES)
    if struct.unpack_from("i", credentials) != (pid,):
        raise ValueError("the answer is that of a process with this number in another namespace")
    return msgspec.convert(ast.literal_eval(answer.decode()), list[ThreadStack])


def _ask(path: str, cleanup: contextlib.ExitStack) -> socket.socket:
    """Each probe answers to a socket of its own, since one queues only a few datagrams."""
    own_path = f"{os.path.dirname(path)}/asker-{os.urandom(6).hex()}"
    connection = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    connection.setblocking(False)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    connection.bind(own_path)
    cleanup.callback(_remove, own_path)
    os.chmod(own_path, 0o666)  # root may ask about another user's job; the folder keeps others out
    connection.connect(path)
    connection.send(STACKS)
    return connection


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
