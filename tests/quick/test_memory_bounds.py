"""A job's memory total and its bounds, on made-up readings. Sizes are in MiB."""

import copy
import itertools
import random
from types import SimpleNamespace

import pytest

from runvitals.sampling.estimate import Estimate
from runvitals.sampling.job_memory import Budget, JobMemory
from runvitals.sources.linux.cgroup import Level
from runvitals.sources.linux.cgroup_memory import read_pool
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import PAGE_BYTES
from runvitals.sources.processes import Pool, Share, Usage

from support import MIB
from support.streams import reading

PARENT, WORKERS = 10, (11, 12, 13, 14)


class ForkedJob:
    """A parent with 1,000 MiB and four forks. It stands in for their sources and the budget."""

    def __init__(self, *, pss=True, sparing=None):
        self.copied = self.churned = 0  # by each worker
        self.mapped = dict.fromkeys([PARENT, *WORKERS], 0)  # of one block of shared memory
        self.grown = 0  # by the parent
        self.unlisted = self.charged_elsewhere = 0  # of the cgroup
        self.can_list_neighbours = self.has_credit = True
        self.before_share = lambda pid: None
        self.reserves = []
        self.processes = self.tree = self
        self._memory = JobMemory(self, self if pss else None, None, sparing)

    def measure(self):
        self.metrics = self._memory.measure().metrics
        names = "lower_bound", "used", "upper_bound"
        return tuple(round(self.metrics[f"job.memory.{name}_bytes"] / MIB) for name in names)

    def read(self):
        faults = (self.copied + self.churned) * MIB // PAGE_BYTES
        return [
            reading(
                pid,
                PARENT if pid in WORKERS else 1,
                forked=pid in WORKERS,
                vms_bytes=pid << 30,
                rss_bytes=(1000 + mapped + self.grown * (pid == PARENT)) * MIB,
                shared_bytes=mapped * MIB,
                shmem_bytes=mapped * MIB,
                minor_faults=faults * (pid in WORKERS),
            )
            for pid, mapped in self.mapped.items()
        ]

    def share(self, pid):
        self.before_share(pid)
        mapped, private = self.mapped[pid] * MIB, self.copied * MIB
        grown = self.grown * MIB * (pid == PARENT)
        anonymous = private + grown + (1000 * MIB - private) // 5
        shmem = mapped // max(1, sum(map(bool, self.mapped.values())))
        resident = Usage(1000 * MIB + grown, mapped)
        return Share(anonymous + shmem, private + grown, anonymous, shmem, resident)

    def pool(self, _):
        held = 1000 + self.grown + 4 * self.copied
        least = (held + self.unlisted - self.charged_elsewhere) * MIB
        return Pool(least * self.can_list_neighbours, least, 1 << 40)

    def allows(self, *, reserve):
        self.reserves.append(reserve)
        return self.has_credit

    def charge(self, cpu_seconds):
        pass


@pytest.fixture(params=["budget spent", "no PSS"])
def unswept(request):
    job = ForkedJob(pss=request.param != "no PSS")
    assert job.measure() == (1000, 1000, 1000)
    job.has_credit = False
    return job


def test_the_pool_shows_copying_where_all_neighbours_are_known(unswept):
    unswept.copied = 100
    assert unswept.measure() == (1400, 1400, 1400)


def test_the_pool_is_read_again_only_once_the_job_has_moved(unswept):
    unswept.copied = 100
    unswept.measure()
    unswept.unlisted = -200  # which would show if it were read
    assert unswept.measure() == (1400, 1400, 1400)
    unswept.copied, unswept.unlisted = 102, 0
    assert unswept.measure() == (1408, 1408, 1408)


def test_a_pool_that_is_not_read_again_allows_for_both_growth_and_faults():
    def job(grown, faulted):
        processes = ForkedJob().read()
        processes[0].rss_bytes += grown * MIB
        processes[1].minor_faults = (100 + faulted) * MIB // PAGE_BYTES
        return processes

    pools = [Pool(0, 1000 * MIB, 0)]
    estimate = Estimate(lambda _: pools.pop())
    assert estimate.update(job(0, 0)).upper == 1000 * MIB
    assert estimate.update(job(2, 2)).upper == 1004 * MIB


def test_the_pool_shows_that_faults_were_not_copying(unswept):
    unswept.churned = 5000
    assert unswept.measure() == (1000, 1000, 1000)


def test_beside_unknown_neighbours_the_pool_is_only_an_upper_bound(unswept):
    unswept.can_list_neighbours, unswept.churned, unswept.unlisted = False, 5000, 2000
    assert unswept.measure() == (1000, 1000, 3000)


def test_a_pool_with_more_than_faults_allow_is_not_believed(unswept):
    unswept.churned, unswept.unlisted = 100, 2000
    assert unswept.measure() == (1000, 1000, 1400)


@pytest.mark.parametrize("pss", [True, False])
def test_a_pool_that_has_held_strangers_is_not_believed(pss):
    job = ForkedJob(pss=pss)
    job.unlisted = 500
    job.measure()
    job.has_credit, job.churned = False, 5000
    assert job.measure() == (1000, 1000, 1500)


def test_memory_charged_to_another_cgroup_does_not_hide_copying():
    job = ForkedJob()
    job.charged_elsewhere = 800
    job.measure()
    job.has_credit, job.copied = False, 100
    assert job.measure() == (1000, 1000, 1400)


def test_a_first_reading_while_a_fork_exits_still_finds_the_copies():
    job = ForkedJob()
    living, exiting = job.read, reading(15, PARENT, forked=True, exiting=True, rss_bytes=None)
    job.read = lambda: [*living(), exiting]
    job.can_list_neighbours, job.copied = False, 100
    assert job.measure()[:2] == (1400, 1400)
    assert job.metrics["job.memory.estimated"]


def test_a_neighbour_that_frees_what_the_job_copies_leaves_a_sweep_due():
    job = ForkedJob()
    job.can_list_neighbours, job.unlisted = False, 400
    job.measure()
    job.unlisted, job.copied = 0, 100
    assert job.measure() == (1400, 1400, 1400)
    assert not job.metrics["job.memory.estimated"]


def test_what_a_parent_has_freed_counts_once_however_much_its_forks_have_faulted():
    job = ForkedJob(pss=False)
    job.churned, job.can_list_neighbours = 100, False
    parent, *forks = job.read()
    parent.rss_bytes, parent.peak_rss_bytes = 10 * MIB, 1010 * MIB
    job.read = lambda: [parent, *forks]
    assert job.measure()[:2] == (1000, 1000)


def test_copying_during_a_sweep_is_not_forgotten():
    job = ForkedJob()
    job.can_list_neighbours = False
    job.before_share = lambda pid: setattr(job, "copied", 100 * (pid == WORKERS[-1]))
    lower, _, upper = job.measure()
    assert lower < 1400 == upper
    assert job.metrics["job.memory.estimated"]


def test_a_sweep_says_by_how_much_it_disproves_the_estimate():
    job = ForkedJob()
    job.measure()
    job.has_credit, job.churned, job.unlisted = False, 5000, 700
    assert job.measure() == (1700, 1700, 1700)
    job.has_credit = True
    assert job.measure() == (1000, 1000, 1000)
    assert job.metrics["job.memory.disproved_bytes"] == 700 * MIB


@pytest.mark.parametrize("maps", [True, False], ids=["mapped", "unmapped"])
def test_shared_memory_that_changes_hands_during_a_sweep_counts_once(maps):
    job = ForkedJob()
    job.mapped = dict.fromkeys(job.mapped, 0 if maps else 600) | {PARENT if maps else 14: 600}
    job.before_share = lambda pid: job.mapped.update(
        {pid: 600} if maps else dict.fromkeys(range(PARENT, pid), 0)
    )
    assert job.measure()[1] == 1600
    assert job.metrics["job.memory.estimated"]


def test_readers_that_exit_during_a_sweep_do_not_take_shared_memory_with_them():
    job = ForkedJob()
    job.mapped = dict.fromkeys(job.mapped, 600)
    share = job.share(PARENT)
    job.share = lambda pid: setattr(job, "mapped", {PARENT: 600}) or (pid == PARENT and share)
    assert job.measure()[1] == 1600


def test_more_readers_of_shared_memory_raise_only_the_upper_bound(unswept):
    unswept.mapped = dict.fromkeys(unswept.mapped, 600)
    assert unswept.measure() == (1600, 1600, 4000)


def test_the_last_credit_is_kept_until_the_job_has_settled():
    job = ForkedJob()
    job.measure()
    job.has_credit, job.reserves = False, []
    for job.copied in (100, 200, 201, 201):
        job.measure()
    assert job.reserves == [0.5, 0.5, 0.5, 0]


def test_pss_that_merely_repeats_rss_is_not_believed():
    job = ForkedJob()
    job.share = lambda pid: Share(1000 * MIB, 1000 * MIB)  # as under gVisor
    assert job.measure()[1] == 1000
    assert job.metrics["job.memory.estimated"]


@pytest.mark.parametrize("cost", [0.005, 0.46, 20])
@pytest.mark.parametrize("reserve", [0, 0.5])
def test_pss_costs_its_share_of_a_core_in_the_long_run(cost, reserve):
    now, spent = 0, 0
    budget = Budget(lambda: now)
    assert budget.allows(reserve=reserve)
    for now in range(340_000):  # noqa: B007 (the budget's clock reads it)
        if budget.allows(reserve=reserve):
            budget.charge(cost)
            spent += cost
    assert spent / now == pytest.approx(0.003, rel=0.03)


@pytest.mark.parametrize(
    ("neighbours", "has_subgroup", "least", "most"),
    [
        ([], False, 1000, 1000),
        ([(300, "program"), (100, "program")], False, 600, 600),
        ([(300, "program"), (300, "fork")], False, 400, 700),
        ([(300, "program"), (0, "exiting")], False, 0, 700),
        ([(300, "program"), (0, "hidden")], False, 0, 700),
        ([(300, "program")], True, 0, 700),
        ([(1, "program")] * 100, False, 0, 936),
    ],
    ids=["alone", "programs", "a fork", "exiting", "hidden", "a subgroup", "too many"],
)
def test_neighbours_are_taken_from_the_pool(tmp_path, neighbours, has_subgroup, least, most):
    group, pids = tmp_path / "group", range(20, 20 + len(neighbours))
    group.mkdir()
    (group / "memory.stat").write_text(f"anon {1000 * MIB}\nshmem {50 * MIB}\n")
    (group / "cgroup.procs").write_text("".join(f"{pid}\n" for pid in [PARENT, *pids]))
    for pid, (mib, kind) in zip(pids, neighbours, strict=True):
        if kind != "hidden":
            (folder := tmp_path / f"proc/{pid}").mkdir(parents=True)
            flags, pages = 0x40 * (kind == "fork"), mib * MIB // PAGE_BYTES
            (folder / "stat").write_text(f"{pid} (x) S 1 1 1 0 0 {flags}" + " 0" * 40)
            (folder / "statm").write_text(f"{pages} {pages} 0 0 0 0 0")
    files = Files(str(tmp_path))
    level = Level(2, "/group", "/group/", False, files)
    files.has_subfolders = lambda _: has_subgroup  # some filesystems do not count links
    cgroups = SimpleNamespace(files=files, levels=lambda _: [level])
    assert read_pool(cgroups, {PARENT}) == (least * MIB, most * MIB, 50 * MIB)


@pytest.fixture
def spared():
    """Just after a sweep that bore the estimate out, and with no credit left for needless ones."""
    job = ForkedJob(sparing=SimpleNamespace(allows=lambda reserve: False, charge=lambda _: None))
    job.measure()
    return job


def test_a_sweep_is_spared_while_the_total_is_known_without_it(spared):
    spared.copied = 50
    assert spared.measure() == (1200, 1200, 1200)
    assert spared.metrics["job.memory.estimated"]


@pytest.mark.parametrize(
    ("change", "total"),
    [
        ({"copied": 10, "can_list_neighbours": False}, 1040),
        ({"copied": 100}, 1400),
        ({"grown": 100}, 1100),
    ],
    ids=["wide bounds", "a large move", "a process's new high"],
)
def test_a_sweep_that_has_much_to_tell_is_not_spared(spared, change, total):
    vars(spared).update(change)
    assert spared.measure() == (total, total, total)
    assert not spared.metrics["job.memory.estimated"]


def test_no_sweep_is_spared_near_a_limit(spared):
    spared.copied, spared._memory.is_near_limit = 50, True
    spared.measure()
    assert not spared.metrics["job.memory.estimated"]


@pytest.mark.parametrize(("shared", "sweeps"), [(0, [1, 1, 1]), (4000, [0, 1, 0])])
def test_a_costly_sweep_waits_one_sample_for_forks_to_end(spared, shared, sweeps):
    spared.mapped, swept = dict.fromkeys(spared.mapped, shared), []
    spared.before_share = swept.append
    for pid, expected in enumerate(sweeps, 20):
        spared.mapped[pid] = shared
        swept.clear()
        spared.measure()
        assert swept.count(PARENT) == expected


def test_a_job_that_has_come_to_rest_is_swept(spared):
    spared.copied, estimated = 50, []
    for _ in range(31):
        spared.measure()
        estimated.append(spared.metrics["job.memory.estimated"])
    assert estimated == [1] * 30 + [0]


def test_needed_sweeps_do_not_put_off_the_next_needless_one():
    now = 0.0
    sparing = Budget(lambda: now, share=0.001, credit_seconds=0)
    job = ForkedJob(sparing=SimpleNamespace(allows=sparing.allows))
    job._memory._sparing.charge = lambda _: sparing.charge(1)
    for job.grown in range(0, 500, 100):
        job.measure()
        assert not job.metrics["job.memory.estimated"]
    now = 1001.0
    assert sparing.allows(reserve=0)


@pytest.mark.parametrize(("cost", "is_swept"), [(0.1, True), (0.2, False)])
def test_a_needless_sweep_waits_until_the_credit_covers_it(monkeypatch, cost, is_swept):
    now, cpu = 0.0, itertools.count(0, cost)
    monkeypatch.setattr("runvitals.sampling.sweep.time", SimpleNamespace(thread_time=cpu.__next__))
    job = ForkedJob(sparing=Budget(lambda: now, share=0.0003, credit_seconds=0.25))
    job.measure()
    now, job.copied = 10.0, 50
    assert job.measure() == (1200, 1200, 1200)
    assert job.metrics["job.memory.estimated"] != is_swept


class IdleJob(ForkedJob):
    """Like the real tree, it gives the same object again for a process that has not changed."""

    def __init__(self):
        super().__init__()
        self.given, self.reused = {}, 0

    def read(self):
        for new in super().read():
            if new.pid in self.given and self.given[new.pid][0] == new:
                self.reused += 1
            else:
                self.given[new.pid] = copy.copy(new), new
        return [self.given[pid][1] for pid in self.mapped]


def test_skipping_idle_processes_changes_no_total_and_no_share():
    def totals(job):
        chance, found = random.Random(1), []
        for _ in range(600):
            if chance.random() < 0.5:
                name = chance.choice(["copied", "churned", "grown", "unlisted"])
                setattr(job, name, chance.randrange(200))
            if chance.random() < 0.5:
                job.mapped[chance.choice([*job.mapped])] = chance.randrange(100)
            if chance.random() < 0.1:  # one worker ends, and another starts
                job.mapped.pop(chance.choice(WORKERS), None)
                job.mapped.setdefault(chance.choice(WORKERS), 0)
            job.has_credit = chance.random() < 0.1
            found.append(copy.deepcopy(job._memory.measure()))
        return found

    assert totals(idle := IdleJob()) == totals(ForkedJob())
    assert idle.reused > 1000


def test_no_sweep_is_spared_after_one_that_proved_the_estimate_wrong(spared):
    spared.copied, spared.can_list_neighbours = 20, False
    spared.measure()
    spared.copied, spared.can_list_neighbours = 40, True
    spared.measure()
    assert not spared.metrics["job.memory.estimated"]
