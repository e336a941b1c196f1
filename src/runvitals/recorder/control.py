"""The pipe that tells a recorder what only the job's parent, or the job itself, can know.

A message is one line of `name=value` words. Each states totals, so losing one does no harm.
"""

import contextlib
import os
import select
import time


def open_pipe() -> tuple[int, int]:
    """The recorder's end, and the other, on which writing never blocks."""
    receiving, sending = os.pipe()
    os.set_blocking(sending, False)
    return receiving, sending


def tell(descriptor: int, **facts: object) -> None:
    with contextlib.suppress(OSError):
        line = " ".join(f"{name}={value}" for name, value in facts.items())
        os.write(descriptor, f"{line}\n".encode(errors="replace"))


def tell_ending(descriptor: int, how: str, **facts: object) -> None:
    tell(descriptor, how=how, monotonic=time.monotonic(), **facts)


def poller_of(descriptor: int) -> "select.poll":
    poller = select.poll()  # unlike select, it takes descriptors of any number
    poller.register(descriptor, select.POLLIN)
    return poller


def is_readable(descriptor: int, timeout_seconds: float) -> bool:
    return bool(poller_of(descriptor).poll(timeout_seconds * 1000))


def is_writable(descriptor: int) -> bool:
    return bool(select.select([], [descriptor], [], 0)[1])


def has_no_reader(descriptor: int) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.facts: dict[str, str] = {}
        self.is_open = True
        self.was_woken = False  # by a descriptor of `wake_for`; the caller resets it
        self._descriptor = descriptor
        self._unfinished = b""
        self._poller = poller_of(descriptor)

    def wake_for(self, descriptor: int) -> None:
        """Have `listen` return when that is readable too."""
        self._poller.register(descriptor, select.POLLIN)

    def listen(self, timeout_seconds: float) -> None:
        """Wait for a message, or until the time is up."""
        for descriptor, _ in self._poller.poll(timeout_seconds * 1000):
            if descriptor == self._descriptor:
                self._receive()
            else:
                self.was_woken = True

    def _receive(self) -> None:
        if not (received := os.read(self._descriptor, 1 << 16)):
            self.is_open = False
            self._poller.unregister(self._descriptor)
        lines, _, self._unfinished = (self._unfinished + received).rpartition(b"\n")
        self.facts.update(word.partition("=")[::2] for word in lines.decode().split())
