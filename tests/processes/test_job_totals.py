"""The job's memory and CPU totals as its processes change, with and without PSS."""

import pytest

from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.job_memory import Budget, JobMemory
from runvitals.sampling.peaks import Peaks
from runvitals.sampling.sources import Sources
from runvitals.sampling.sweep import Sweep
from runvitals.sampling.watchers import CopyWatcher
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Job, Pool

from support import MIB, summed
from support.streams import reading


class OneSweep(Budget):
    spent = False

    def allows(self, *, reserve):
        return not self.spent

    def charge(self, cpu_seconds):
        self.spent = True


@pytest.mark.parametrize("budget", [OneSweep, lambda: None], ids=["after one sweep", "no PSS"])
def test_the_estimate_follows_a_real_job_through_its_life(puppet, budget):
    job = puppet()
    pids = [job.pid]
    sources = Sources(Job(job.pid), Files())
    # As in a cgroup of the job's own, which this machine may not let us make.
    sources.pool = lambda _: Pool(*[summed("Pss_Anon", pids)] * 2, shmem=0)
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
    assert sweep.result(sources.processes.read()).is_sound == sound


@pytest.fixture
def forked_job(puppet):
    """A parent with 100 MiB, and three forks that each copy it all when they get SIGUSR1."""
    job = puppet()
    job("held = hold(100); reading, writing = os.pipe()")
    job("signal.signal(signal.SIGUSR1, lambda *_: (touch(held), os.write(writing, b'.')))")
    return job, [job.pid, *job("[fork() for _ in range(3)]")]


@pytest.mark.parametrize("budget", [OneSweep, lambda: None], ids=["after one sweep", "no PSS"])
def test_a_neighbour_that_frees_memory_does_not_hide_copying(puppet, forked_job, budget):
    (job, pids), neighbour = forked_job, puppet()
    neighbour("held = hold(300)")
    memory = JobMemory(Sources(Job(job.pid), Files()), budget(), None)
    memory.measure()
    neighbour("del held")
    job(f"[(os.kill(pid, signal.SIGUSR1), os.read(reading, 1)) for pid in {pids[1:]}] and None")
    assert memory.measure().metrics["job.memory.upper_bound_bytes"] > 390 * MIB


@pytest.mark.parametrize("budget", [OneSweep, lambda: None], ids=["after one sweep", "no PSS"])
def test_a_neighbour_that_allocates_is_not_taken_for_copying(puppet, budget):
    job, neighbour = puppet(), puppet()
    job("held = hold(200); worker = fork()")
    memory = JobMemory(Sources(Job(job.pid), Files()), budget(), None)
    before = memory.measure().metrics["job.memory.anonymous_bytes"]
    job("spike(200)")  # as many page faults as copying would take
    neighbour("held = hold(200)")
    after = memory.measure().metrics["job.memory.anonymous_bytes"]
    assert after == pytest.approx(before, rel=0.05)


def test_readers_that_map_shared_memory_during_a_sweep_do_not_count_it_again(puppet):
    job = puppet()
    job("import mmap; data = mmap.mmap(-1, 200 << 20); touch(data); reading, writing = os.pipe()")
    job("signal.signal(signal.SIGUSR1, lambda *_: (data[::4096], os.write(writing, b'.')))")
    readers = job("[fork() for _ in range(3)]")
    sources = Sources(Job(job.pid), Files())
    read_share = sources.tree.share

    def share(pid):
        if pid in readers:  # each maps it all just before its turn
            job(f"os.kill({pid}, signal.SIGUSR1); os.read(reading, 1)")
        return read_share(pid)

    sources.tree.share = share
    metrics = JobMemory(sources, Budget(), None).measure().metrics
    shmem = metrics["job.memory.unreclaimable_bytes"] - metrics["job.memory.anonymous_bytes"]
    assert shmem == pytest.approx(200 * MIB, rel=0.01)
    assert metrics["job.memory.estimated"]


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


def test_a_spike_does_not_stand_on_a_worker_that_was_replaced_meanwhile():
    peaks = Peaks(from_start=True)
    peaks.update([marked(10, 10, 500), marked(11, 490, 490, forked=True)], 500, [])
    assert peaks.update([marked(10, 10, 501), marked(12, 490, 490, forked=True)], 500, []) == 501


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
    copies = CopyWatcher(None, Files(), from_start=True)
    forks = [reading(pid, 10, forked=True, anonymous_bytes=100) for pid in (11, 12)]
    assert copies.copied([reading(anonymous_bytes=100), *forks], 130) == 30
    assert copies.copied(forks, 130) == 30
