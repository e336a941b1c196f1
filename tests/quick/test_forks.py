"""Forks only make reading quicker, whatever becomes of them."""

import os
import signal
import threading

import pytest

from runvitals.views import forks
from runvitals.views.forks import in_forks

ITEMS = list(range(7))


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(forks, "_cores", lambda: 2)


def with_its_reader(item):
    return item, os.getpid()


def test_results_come_in_order_from_other_processes():
    items, readers = zip(*in_forks(with_its_reader, ITEMS), strict=True)
    assert (list(items), len(set(readers) - {os.getpid()})) == (ITEMS, 2)


def test_what_a_killed_reader_leaves_is_read_by_its_parent():
    parent = os.getpid()

    def read(item):
        if item == 3 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return item, os.getpid() == parent

    assert list(in_forks(read, ITEMS)) == [(item, item in (3, 5)) for item in ITEMS]


def test_so_is_all_where_no_process_can_be_started(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert list(in_forks(with_its_reader, ITEMS)) == list(map(with_its_reader, ITEMS))


def test_an_error_is_raised_in_the_parent_alone(capfd):
    with pytest.raises(ZeroDivisionError):
        list(in_forks(lambda item: 1 / (item - 3), ITEMS))
    assert capfd.readouterr().err == ""


def test_an_interrupt_does_not_wait_for_the_readers():
    results = in_forks(lambda item: os.getpid() if item < 2 else threading.Event().wait(), ITEMS)
    readers = next(results), next(results)
    with pytest.raises(KeyboardInterrupt):
        results.throw(KeyboardInterrupt)
    for pid in readers:
        with pytest.raises(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)
