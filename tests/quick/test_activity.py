"""What is remembered of a thread's activity."""

from runvitals.sampling import activity
from runvitals.sources.linux.activity import Counters


def test_a_forgotten_thread_begins_anew_and_is_read_only_if_it_has_run(monkeypatch):
    clock, reads = 1, []
    asleep = Counters(wakeups=5, cpu_seconds=1.0, moved_bytes=0, is_running=False)
    monkeypatch.setattr(activity, "read_cpu_clock", lambda _: clock)
    monkeypatch.setattr(activity, "read_counters", lambda *_: reads.append(clock) or asleep)
    activities = activity.Activities()
    for clock, now in [(1, 10), (1, 20), (2, 30)]:  # noqa: B007
        activities.forget(before=now)
        assert activities.get(7) is None
        assert activities.update(7, 7, now + 1, since=now) == (None, now, 0)
        assert activities.update(7, 7, now + 2, since=now).kind == "blocked"
    assert reads == [1, 2]
