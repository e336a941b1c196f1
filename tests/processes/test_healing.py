"""Chains back off, recover and do not flap; a source that hangs holds up nothing else."""

import json
import threading
from queue import Empty, SimpleQueue
from types import SimpleNamespace

import pytest

from runvitals.sampling import chain as chains
from runvitals.sampling import poller
from runvitals.sampling.chain import Chain, Direct
from runvitals.sampling.poller import HANGS, ONE_OFF, PENDING, Pace, Poller
from runvitals.sources.errors import Unavailable

from support import RUN, cli, records, report, wait_for, wait_for_samples, warnings_in
from support.hardware import BIG, MISMATCH, latest_device_figures, sources_over_time


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    for module in (chains, poller):
        monkeypatch.setattr(module, "time", clock)
    return clock


def follow(clock, seconds, better_works, lesser_works=lambda _: True):
    """Read a chain once a second. Gives each reading's source, and when the better was tried."""
    tried = []

    def read(works):
        if not works(clock.now):
            raise Unavailable("broken")
        return 1

    better = Direct(lambda: tried.append(clock.now) or read(better_works))
    chain = Chain("topic", {"B": better, "l": Direct(lambda: read(lesser_works))})
    sources = ""
    for clock.now in range(seconds):
        chain.read()
        sources += chain.source or "-"
    return sources, tried


def test_a_broken_source_is_retried_ever_less_often_with_one_warning(clock, caplog):
    sources, tried = follow(clock, 125, lambda _: False)
    assert (sources, tried) == ("l" * 125, [0, 1, 3, 7, 15, 31, 61, 91, 121])
    assert caplog.messages == ["runvitals: cannot read topic from B (broken); using l"]


def test_it_takes_over_again_after_five_sound_answers(clock):
    assert follow(clock, 12, lambda now: now != 2)[0] == "BBlllllBBBBB"


@pytest.mark.parametrize("period", [2, 3, 4, 7, 13, 30])
def test_a_source_that_keeps_failing_stops_taking_over(clock, period):
    sources, _ = follow(clock, 3000, lambda now: now % period != period - 1)
    assert set(sources[300:]) == {"l"}
    assert sources.count("lB") <= 3


def test_old_failures_are_forgiven(clock):
    sources, _ = follow(clock, 2010, lambda now: now % 1000 != 1)
    assert sources[:10] == sources[1000:1010] == sources[2000:] == "BlllllBBBB"


def test_with_nothing_else_to_go_on_a_source_serves_as_soon_as_it_can(clock):
    assert follow(clock, 8, lambda now: now >= 5, lambda _: False)[0] == "-----BBB"


def test_a_late_answer_expires_and_a_stuck_call_is_not_repeated(clock):
    link, release, calls = Poller(Pace(0, 1.5, 10, interval_seconds=1)), threading.Event(), []

    def answer_at(now, read):
        clock.now = now
        link.ask(read, "subject")
        return link.answer(last_resort=True)

    def stuck():
        calls.append(clock.now)
        return release.wait() and "late"

    link.ask(lambda: "first", "subject")
    wait_for(lambda: link.answer(last_resort=True) == "first")
    assert [answer_at(now, stuck) for now in (1, 2, 4, 99)] == ["first", PENDING, HANGS, HANGS]
    release.set()
    assert (
        wait_for(lambda: (answer := link.answer(last_resort=True)) != HANGS and answer) == PENDING
    )
    assert len(calls) == 1
    wait_for(lambda: answer_at(100, lambda: "fresh") == "fresh")


def test_a_call_that_was_stopped_along_with_us_is_not_taken_for_stuck(clock, monkeypatch):
    class Waking(SimpleQueue):
        """The thread that reads runs again only once we wait for it."""

        def get(self, timeout=None):
            if timeout:
                awake.set()
            return super().get(timeout=None if timeout else timeout)

    monkeypatch.setattr(poller, "SimpleQueue", Waking)
    link, awake = Poller(Pace.every(1)), threading.Event()
    link.ask(awake.wait, "subject")
    clock.now = 600
    assert link.answer(last_resort=True) == PENDING
    assert link.last_value is True


def test_a_snapshot_waits_under_3_s_for_all_that_hang_and_then_never_again(clock, monkeypatch):
    class Unanswered(SimpleQueue):
        def get(self, timeout=None):
            if timeout is None:  # the thread's own wait for work
                return super().get()
            clock.now += timeout
            raise Empty

    monkeypatch.setattr(poller, "SimpleQueue", Unanswered)
    release, calls = threading.Event(), []
    for _ in range(2):  # as from two threads, each with pollers of its own
        links = {subject: Poller(ONE_OFF) for subject in ("driver", "mount", "helper")}
        for subject, link in links.items():
            link.ask(lambda: calls.append(1) or release.wait(), subject)
        assert [link.answer(last_resort=True) for link in links.values()] == [HANGS] * 3
        wait_for(lambda: len(calls) == 3)
    release.set()
    assert 2 < clock.now < 3


def test_a_driver_that_hangs_loses_only_its_own_figures_until_it_is_back(nvml, puppet):
    job = puppet(*RUN)
    wait_for(latest_device_figures)
    nvml.set(0, power="hang")
    assert "cannot read devices.nvidia from nvml" in job.process.stderr.readline()
    wait_for_samples()
    rows = len(records(kind="device_rows"))
    wait_for_samples(5)
    assert len(records(kind="device_rows")) == rows
    assert "does not answer" in records(kind="device")[-1]["missing"]["power_watts"]
    nvml.set(0, power=77_000)
    wait_for(lambda: latest_device_figures()["power_watts"] == 77)
    nvml.set(0, power="hang")
    wait_for_samples()
    assert warnings_in(job.finish()) == []
    assert (job.process.returncode, report()["outcome"]["kind"]) == (0, "ok")


def test_a_driver_that_comes_late_is_picked_up(nvml, puppet):
    nvml.set(init=MISMATCH)
    job = puppet(*RUN)
    assert "mismatch" in job.process.stderr.readline()
    nvml.set(init="")
    wait_for(latest_device_figures)
    assert warnings_in(job.finish()) == []
    assert report()["nodes"][0]["devices"][0]["id"] == BIG


def test_a_hung_mount_costs_a_snapshot_only_its_own_figures(hung_mount):
    result = cli("snapshot", "--json")
    snapshot, [warning] = json.loads(result.stdout), warnings_in(result.stderr)
    assert snapshot["missing"]["host.disk.free_bytes"] == "it does not answer"
    assert {"host.memory.total_bytes", "host.shm.total_bytes"} <= snapshot["metrics"].keys()
    assert "host.disk" in warning


def test_a_hung_mount_stops_neither_the_record_nor_its_end(hung_mount, puppet):
    job = puppet(*RUN)
    wait_for_samples(5)
    hung_mount.unlink()
    wait_for(lambda: sources_over_time("host.disk") == [None, "statvfs"])
    hung_mount.touch()
    assert "cannot read host.disk" in job.process.stderr.readline()
    wait_for(lambda: sources_over_time("host.disk")[-1] is None)
    assert warnings_in(job.finish()) == []
    assert report()["outcome"]["kind"] == "ok"
