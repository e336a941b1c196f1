"""The job's memory and CPU totals as its processes change, with and without PSS."""

import pytest

from runvitals.sampling.budget import Budget
from runvitals.sampling.copies import Copies
from runvitals.sampling.estimate import Estimate
from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.job_memory import JobMemory
from runvitals.sampling.peaks import Peaks
from runvitals.sampling.sources import Sources
from runvitals.sampling.sweep import Sweep
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Job, Share

from support import MIB, summed
from support.streams import reading


class OneSweep(Budget):
    spent = False

    def allows(self, *, urgent):
        return not self.spent

    def charge(self, cpu_seconds):
        self.spent = True


@pytest.mark.parametrize("budget", [OneSweep, lambda: None], ids=["after one sweep", "no PSS"])
def test_the_estimate_follows_a_real_job_through_its_life(puppet, budget):
    job = puppet()
    pids = [job.pid]
    sources = Sources(Job(job.pid), Files())
    # As in a cgroup of the job's own, which this machine may not let us make.
    sources.anonymous_pool = lambda: summed("Pss_Anon", pids)
    memory = JobMemory(sources, budget(), patience_seconds=None)

    def check():
        metrics = memory.measure().metrics
        assert metrics["job.memory.used_bytes"] == pytest.approx(summed("Pss", pids), rel=0.05)
        return metrics["job.memory.estimated"]

    job("held = hold(200)")
    assert check() == (budget is not OneSweep)
    pids += job("[fork() for _ in range(3)]")
    assert check()
    pids.append(job("fork(lambda: touch(held))"))
    assert check()
    pids.append(job("spawn(100)"))
    job("more = hold(50)")
    assert check()
    job("touch(held)")
    assert check()
    while len(pids) > 1:
        job(f"end({pids.pop()})")
        assert check()
    job("del more")
    assert check()


def test_workers_share_what_their_parent_has_since_let_go_of(puppet):
    job = puppet()
    job("held = hold(100); workers = [fork() for _ in range(5)]; del held")
    memory = JobMemory(Sources(Job(job.pid), Files()), None, None)
    assert 100 * MIB < memory.measure().metrics["job.memory.used_bytes"] < 130 * MIB


def test_a_neighbours_memory_is_not_taken_for_copy_on_write():
    def job(faults):
        main = reading(10, rss_bytes=1000 * MIB, minor_faults=0)
        return [main, reading(11, 10, forked=True, rss_bytes=1000 * MIB, minor_faults=faults)]

    estimate = Estimate({}, job(0), pool=5000 * MIB)
    assert sum(estimate.update(job(0), pool=9000 * MIB)) == 1000 * MIB
    assert sum(estimate.update(job(0), pool=2000 * MIB)) == 1000 * MIB
    # Nor are faults alone: memory that is allocated and freed again causes them too.
    assert sum(estimate.update(job(10**6), pool=5000 * MIB)) == 1000 * MIB
    assert sum(estimate.update(job(10**6), pool=5300 * MIB)) == 1300 * MIB


@pytest.mark.parametrize(
    ("event", "sound"),
    [
        ("None", True),
        ("more = hold(50)", True),
        ("spawn()", True),
        ("fork()", False),
        ("end(worker)", False),
        ("os.kill(worker, signal.SIGUSR1); os.read(reading, 1)", False),
    ],
    ids=["nothing", "growth", "a new program", "fork", "exit", "exec"],
)
def test_pss_from_before_a_fork_exec_or_exit_is_never_added_to_pss_from_after(puppet, event, sound):
    job = puppet()
    job("held = hold(100); reading, writing = os.pipe()")
    job("signal.signal(signal.SIGUSR1, lambda *_: os.execlp('sleep', 'sleep', '600'))")
    job("worker = fork(); os.close(writing)")
    sources = Sources(Job(job.pid), Files())
    sweep = Sweep(sources.tree, sources.processes.read())
    assert sweep.finished(None)
    job(event)
    assert sweep.result(sources.processes.read())[1] == sound


def test_pss_that_merely_repeats_rss_is_not_believed():
    class Gvisor:
        def share(self, pid):
            return Share(100 * MIB, 100 * MIB)

    job = [reading(10, rss_bytes=100 * MIB), reading(11, 10, forked=True, rss_bytes=100 * MIB)]
    sweep = Sweep(Gvisor(), job)
    assert sweep.finished(None)
    assert sweep.result(job) == ({}, False)


@pytest.mark.parametrize("cost", [0.005, 0.46, 20])
def test_pss_costs_its_share_of_a_core_in_the_long_run(cost):
    now, spent = 0, 0
    budget = Budget(lambda: now)
    assert budget.allows(urgent=True)
    for now in range(340_000):  # noqa: B007 (the budget's clock reads it)
        if budget.allows(urgent=True):
            budget.charge(cost)
            spent += cost
    assert spent / now == pytest.approx(0.003, rel=0.03)


def cpu(pid, parent, own, children=0):
    return reading(pid, parent, cpu_seconds=own, children_cpu_seconds=children)


@pytest.mark.parametrize(
    ("readings", "totals"),
    [
        ([[cpu(10, 1, 1), cpu(11, 10, 5)], [cpu(10, 1, 1, 7)]], [6, 8]),
        ([[cpu(10, 1, 1), cpu(11, 10, 5)], [cpu(10, 1, 1)], [cpu(10, 1, 1, 7)]], [6, 6, 8]),
        ([[cpu(10, 1, 1), cpu(11, 1, 5)], [cpu(10, 1, 2)]], [6, 7]),
        ([[cpu(10, 1, 1), cpu(11, 10, 2), cpu(12, 11, 3)], [cpu(10, 1, 1, 6)]], [6, 7]),
        ([[cpu(10, 1, 1)], [cpu(10, 1, 1, 4)]], [1, 5]),
        ([[]], [None]),
    ],
    ids=["reaped", "reaped as we read", "reaped outside", "two generations", "unseen", "nobody"],
)
def test_cpu_time_counts_once_and_never_falls(readings, totals):
    meter = JobCpu()
    assert [meter.update(processes) for processes in readings] == totals


def test_an_orphans_time_counts_once_though_the_reaper_gets_it():
    meter = JobCpu()
    assert meter.update([cpu(10, 1, 1), cpu(11, 10, 1), cpu(12, 11, 3)]) == 5
    assert meter.update([cpu(10, 1, 1, 1)], reaped_seconds=3) == 5


def test_time_that_left_the_job_does_not_hide_later_children():
    meter = JobCpu()
    readings = [
        [cpu(10, 1, 1), cpu(11, 1, 5)],
        [cpu(10, 1, 1)],
        [cpu(10, 1, 1)],
        [cpu(10, 1, 1, 2)],
    ]
    assert [meter.update(processes) for processes in readings] == [6, 6, 6, 8]


def marked(pid, rss, mark, **facts):
    return reading(pid, 1 if pid == 10 else 10, rss_bytes=rss, peak_rss_bytes=mark, **facts)


def test_a_workers_spike_stands_on_top_of_the_rest_of_the_job():
    peaks = Peaks(from_start=True)
    assert peaks.update([marked(10, 500, 500), marked(11, 100, 100)], 600, []) == 600
    assert peaks.update([marked(10, 500, 500), marked(11, 100, 400)], 600, []) == 900
    assert peaks.update([marked(10, 500, 500), marked(11, 100, 400)], 600, []) == 600


@pytest.mark.parametrize(
    ("kind", "peak"),
    [({"shmem_bytes": 400}, 420), ({}, 420), ({"library_bytes": 500}, 820)],
    ids=["shared memory", "a dataset", "only libraries"],
)
def test_a_look_at_data_that_another_holds_is_no_spike(kind, peak):
    peaks, holder = Peaks(from_start=True), lambda: marked(10, 410, 410, shared_bytes=400, **kind)
    peaks.update([holder(), marked(11, 10, 10)], 420, [])
    assert peaks.update([holder(), marked(11, 10, 410)], 420, []) == peak


def test_peaks_of_different_processes_are_never_added():
    peaks = Peaks(from_start=True)
    peaks.update([marked(10, 100, 100), marked(11, 100, 100)], 200, [])
    assert peaks.update([marked(10, 100, 800), marked(11, 100, 800)], 200, []) == 900


def test_a_fork_that_drops_what_it_inherited_proves_no_spike():
    peaks = Peaks(from_start=True)
    peaks.update([marked(10, 1000, 1000)], 1000, [])
    assert (
        peaks.update([marked(10, 1000, 1000), marked(11, 10, 1000, forked=True)], 1005, []) == 1005
    )


def test_a_mark_from_before_we_watched_is_no_peak_even_when_it_is_cleared():
    peaks = Peaks(from_start=False)
    assert peaks.update([marked(10, 100, 900)], 100, []) == 100
    assert peaks.update([marked(10, 100, 100)], 100, [(10, 900)]) == 100
    assert peaks.update([marked(10, 100, 100)], 100, [(10, 100), (10, 300)]) == 300


def test_what_a_dead_parent_left_to_its_forks_is_no_copy():
    copies = Copies(from_start=True)
    forks = [reading(pid, 10, forked=True, anonymous_bytes=100) for pid in (11, 12)]
    assert copies.update([reading(anonymous_bytes=100), *forks], 130) == 30
    assert copies.update(forks, 130) == 30
