"""Asks probes for their stacks, from outside the job."""

import ast
import contextlib
import os
import socket
import time
from collections.abc import Iterable, Sequence

import msgspec

from runvitals.core.stacks import ProcessStacks, ThreadStack
from runvitals.injob.probe.folder import socket_path
from runvitals.injob.probe.server import ANSWER_BYTES, STACKS

_MALFORMED = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def ask_for_stacks(
    pids: Iterable[int], folders: Sequence[str], timeout_seconds: float
) -> dict[int, ProcessStacks]:
    """Of those that answer in time. All are asked at once, and only those with a probe awaited."""
    if not folders:
        return {}
    answers: dict[int, ProcessStacks] = {}
    own_path, deadline = f"{folders[0]}/{os.urandom(6).hex()}", time.monotonic() + timeout_seconds
    with contextlib.ExitStack() as cleanup:
        asked = {}
        for pid in pids:
            paths = (socket_path(folder, pid) for folder in folders)
            if path := next(filter(os.path.exists, paths), None):
                with contextlib.suppress(OSError):
                    asked[pid] = _ask(path, f"{own_path}-{pid}", cleanup)
        for pid, connection in asked.items():
            connection.settimeout(max(0, deadline - time.monotonic()))
            with contextlib.suppress(OSError, *_MALFORMED):
                answer = ast.literal_eval(connection.recv(ANSWER_BYTES).decode())
                answers[pid] = ProcessStacks(pid, msgspec.convert(answer, list[ThreadStack]))
    return answers


def _ask(path: str, own_path: str, cleanup: contextlib.ExitStack) -> socket.socket:
    """Each probe answers to a socket of its own, since one queues only a few datagrams."""
    connection = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    connection.setblocking(False)
    connection.bind(own_path)
    cleanup.callback(_remove, own_path)
    os.chmod(own_path, 0o666)  # root may ask about another user's job; the folder keeps others out
    connection.connect(path)
    connection.send(STACKS)
    return connection


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
