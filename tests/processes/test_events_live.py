"""Events from real processes: many senders at once, and the peak that each phase carries."""

import subprocess
import sys

import pytest

from runvitals.injob.channel import VARIABLE
from runvitals.recording.events import Phase, Raised

from support import MIB
from support.job_parsers import open_inbox

PRELUDE = """
import os, runvitals, sys, threading
from runvitals import phase
def spike(mib): b"x" * (mib << 20)
"""


@pytest.fixture
def sent(monkeypatch):
    """Runs a script, and gives the events of one kind that it has sent."""
    with open_inbox() as (inbox, channel):
        monkeypatch.setenv(VARIABLE, channel.path)

        def sent(kind, script):
            subprocess.run([sys.executable, "-c", PRELUDE + script], check=True)
            return inbox.take(kind)

        yield sent


def peaks_mib(changes):
    return [change.peak_rss_bytes / MIB for change in changes]


def test_large_events_of_many_processes_and_threads_arrive_whole(sent, monkeypatch):
    monkeypatch.setattr(Raised, "first_kept", 100)
    script = """
from runvitals.injob import sender
sender._PIECE_BYTES = 400  # as on macOS
children = [os.fork(), os.fork()]
def talk(letter):
    for _ in range(3): sender.send("raised", phase=letter * 12_000)
threads = [threading.Thread(target=talk, args=[letter]) for letter in "abcd"]
[thread.start() for thread in threads], [thread.join() for thread in threads]
if children[1]: [os.waitpid(pid, 0) for pid in children if pid]
assert "msgspec" not in sys.modules
"""
    received = sorted(event.phase for event in sent(Raised, script))
    assert received == [letter * 12_000 for letter in "abcd" for _ in range(12)]


@pytest.mark.parametrize("after", ["pass", "tracker.reset()"])
def test_a_spike_shows_as_its_phase_ends_even_if_a_tracker_clears_it(sent, after):
    script = f"""
tracker = runvitals.tracker()
with phase("save"): spike(200); {after}
with phase("train"): pass
"""
    before, *later = peaks_mib(sent(Phase, script))
    assert later == [pytest.approx(before + 200, abs=10)] * 3


@pytest.mark.parametrize(
    "child",
    [
        "os.execv(sys.executable, [sys.executable, '-c', job])",
        "os.fork() and os.wait() or exec(job)",
    ],
    ids=["exec", "fork"],
)
def test_the_peak_of_whatever_started_a_process_is_not_its_own(sent, child):
    job = PRELUDE + "with phase('save'): spike(50)"
    script = f"spike(300)\nwith phase('start'): job = {job!r}\n{child}"
    parent, _, before, after = peaks_mib(sent(Phase, script))
    assert parent > 300
    assert after == pytest.approx(before + 50, abs=10)
    assert after < 100
