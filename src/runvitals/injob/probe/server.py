"""A thread that sleeps on a socket until it is asked for the stacks.

The socket is for datagrams, since a thread that waits in `accept` holds on to the job's next
descriptor. A request is one fixed word, and the answer is a Python literal.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import gc
import os
import time

from runvitals.injob.probe.descriptors import Descriptor
from runvitals.injob.probe.folder import socket_path
from runvitals.injob.probe.stacks import describe_threads

STACKS = b"stacks"
ANSWER_BYTES = 200_000  # Linux lets a datagram be this large by default

_PAUSE = b"pause"
_PAUSE_SECONDS = 1


class Server:
    def __init__(self, folder: str) -> None:
        self._path = socket_path(folder, os.getpid())
        self._main_thread = _thread.get_ident()
        self._native_id = 0
        self._running = _thread.allocate_lock()
        self._descriptor = Descriptor(_socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM).detach())
        self._socket = _socket.socket(fileno=self._descriptor.number)
        try:
            self._socket.setblocking(True)
            self._socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, ANSWER_BYTES + 4096)
            if os.path.exists(self._path):  # of the program that this process ran before an exec
                os.unlink(self._path)
            self._socket.bind(self._path)
            self.resume()
        except BaseException:
            self.close()
            raise

    def resume(self) -> None:
        """Start the thread. It inherits a mask by which it takes none of the job's signals."""
        if not self._running.acquire(blocking=False):
            return
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            _thread.start_new_thread(self._serve, ())
        except BaseException:
            self._running.release()
            raise
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def pause(self) -> None:
        """End the thread, and wait until the kernel no longer counts it."""
        if not (self._running.locked() and self._descriptor.is_ours()):
            return
        try:
            self._socket.sendto(_PAUSE, _socket.MSG_DONTWAIT, self._path)
        except FileNotFoundError:
            self._socket.shutdown(_socket.SHUT_RD)
        deadline = time.monotonic() + _PAUSE_SECONDS
        if self._running.acquire(timeout=_PAUSE_SECONDS):
            self._running.release()
        while os.path.exists(f"/proc/self/task/{self._native_id}") and time.monotonic() < deadline:
            time.sleep(0.00005)

    def close(self) -> None:
        self._socket.detach()
        self._descriptor.close()

    def _serve(self) -> None:
        self._native_id = _thread.get_native_id()
        try:
            while self._descriptor.is_ours():
                request, asker = self._socket.recvfrom(64)
                if request in (_PAUSE, b""):
                    break
                if request == STACKS and asker:
                    self._answer(asker)
        except Exception:
            pass
        finally:
            self._running.release()

    def _answer(self, asker: str) -> None:
        # A collection here would run the job's finalizers on the wrong thread.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            answer = ascii(describe_threads(self._main_thread)).encode()
        finally:
            if was_collecting:
                gc.enable()
        try:
            if self._descriptor.is_ours():
                self._socket.sendto(answer, _socket.MSG_DONTWAIT, asker)
        except OSError:  # the asker has given up
            pass
