"""A thread that sleeps on a socket until it is asked for the stacks, or about memory.

The socket is for datagrams, since a thread that waits in `accept` holds on to the job's next
descriptor. A request is one fixed word, and the answer is a Python literal.
"""

from _socket import (
    AF_UNIX,
    MSG_DONTWAIT,
    MSG_PEEK,
    SHUT_RD,
    SO_SNDBUF,
    SOCK_DGRAM,
    SOL_SOCKET,
    socket,
)

from runvitals.injob.probe import collector, late_import
from runvitals.injob.probe.atomic import step
from runvitals.injob.probe.descriptors import Descriptor
from runvitals.injob.probe.folder import socket_path
from runvitals.injob.probe.originals import os
from runvitals.injob.probe.stacks import encode_threads
from runvitals.injob.probe.thread import Thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from runvitals.injob.probe.walk.pace import Walk

STACKS, HOLDERS, ALLOCATIONS = b"stacks", b"holders", b"allocations"
ANSWER_BYTES = 200_000  # Linux lets a datagram be this large by default
_NO_ANSWER = b"None"  # which spares the asker its wait
_MOST_ASKERS = 16  # that wait for one walk


class _Socket(socket):
    def __del__(self) -> None:
        """The number may have become the job's, so only its `Descriptor` may close it."""


class Server:
    def __init__(self, folder: str, main_thread: tuple[int, int]) -> None:
        self._pid = os.getpid()
        self._path = socket_path(folder, self._pid)
        self._main_thread = main_thread
        self._thread: Thread | None = None
        self._is_wanted = False
        self._walk: Walk | None = None  # it outlasts a pause
        self._descriptor = Descriptor(socket(AF_UNIX, SOCK_DGRAM).detach())
        try:
            self._socket = _Socket(fileno=self._descriptor.number)
            self._socket.setblocking(True)
            self._socket.setsockopt(SOL_SOCKET, SO_SNDBUF, ANSWER_BYTES + 4096)
            self._unlink()  # that of the program that this process ran before an exec
            self._socket.bind(self._path)
        except BaseException:
            self._descriptor.close()
            raise

    def resume(self) -> None:
        if self._is_in_its_process() and not self._is_running() and self._descriptor.is_ours():
            self._is_wanted = True
            self._thread = Thread(self._serve)
            self._thread.start()

    def pause(self) -> None:
        """End the thread. Requests wait in the socket until it resumes."""
        if self._is_in_its_process() and self._thread and self._is_running():
            self._is_wanted = False
            self._wake()
            self._thread.join()

    def stop(self) -> None:
        """In a forked child, this only closes its copy of the socket."""
        try:
            self.pause()
        finally:
            self._descriptor.close()
        if self._is_in_its_process():
            self._unlink()

    def _is_in_its_process(self) -> bool:
        return os.getpid() == self._pid

    def _is_running(self) -> bool:
        return bool(self._thread and self._thread.is_running())

    def _unlink(self) -> None:
        if os.access(self._path, os.F_OK):
            os.unlink(self._path)

    def _wake(self) -> None:
        """The thread's wait keeps the socket alive even if the job has closed our descriptor."""
        is_ours = self._descriptor.is_ours()
        sender = self._socket if is_ours else socket(AF_UNIX, SOCK_DGRAM)
        try:
            sender.sendto(b"wake", MSG_DONTWAIT, self._path)
        except (BlockingIOError, ConnectionRefusedError):  # it has work, or is not waiting
            pass
        except OSError:  # the path is gone, or the job has become another user
            if not is_ours:
                raise
            self._socket.shutdown(SHUT_RD)
            self._descriptor.close()
        finally:
            if not is_ours:
                sender.close()

    def _serve(self, tell_started: "Iterator[object]") -> None:
        while self._is_wanted:
            peek = step(self._socket.recv_into, bytearray(1), 1, MSG_PEEK)
            wait = self._walk.rest() if self._walk else peek
            collector.postpone_after(tell_started, wait)  # a step is taken only once
            if not self._descriptor.is_ours():
                return
            try:
                request, asker = self._socket.recvfrom(64, MSG_DONTWAIT)
            except BlockingIOError:
                if not self._walk:  # the socket has been shut down
                    return
                self._walk_on(self._walk)
            else:
                if asker:
                    self._answer(request, asker)

    def _answer(self, request: bytes, asker: str) -> None:
        try:
            if request == STACKS:
                self._send(encode_threads(self._main_thread, ANSWER_BYTES), asker)
            elif request == ALLOCATIONS:
                self._send(_load("allocations").encode_allocations(), asker)
            elif request == HOLDERS:
                self._walk = self._walk or _load("walk.pace").Walk(self._main_thread[0])
                self._walk.askers = [*self._walk.askers, asker][-_MOST_ASKERS:]
        except Exception:
            self._send(_NO_ANSWER, asker)

    def _walk_on(self, walk: "Walk") -> None:
        """A little at a time, so that other requests, a fork and the exit need not wait for it."""
        try:
            answer = walk.advance(ANSWER_BYTES)
        except Exception:
            answer = _NO_ANSWER
        if answer:
            self._walk = None
            for asker in walk.askers:
                self._send(answer, asker)

    def _send(self, answer: bytes, asker: str) -> None:
        try:
            if self._descriptor.is_ours():
                self._socket.sendto(answer, MSG_DONTWAIT, asker)
        except OSError:  # the asker has given up, say
            pass


def _load(name: str) -> "Any":
    return late_import.load(f"runvitals.injob.probe.{name}")
