"""When the recorder looks, saves and warns, on a made-up clock."""

import copy

import pytest

from runvitals.core.stacks import Wait
from runvitals.recorder.hang_detector import HangDetector, Moment
from runvitals.recorder.progress import busy_processes
from runvitals.recording.diagnostics import Resumed, Stacks
from runvitals.sampling.activity import Activity
from runvitals.sampling.sample import Sample

from support.cases import process
from support.stacks import ALL_REDUCE, SERVE, launcher, rank, stacks_of, thread

DAY = 86400
READING = stacks_of(10, thread("load", wait=Wait("read", "/data")))
SERVER = stacks_of(10, thread("main", SERVE, "poll"))


class Job:
    """It stands in for /proc too: each main thread has done one thing since `stands` began."""

    def __init__(self):
        self.t, self.since, self.stacks = 0, 0, []
        self.looks, self.records, self.warnings = [], [], []
        self.detector = HangDetector(self.take, self.records.append, self.warn, self)

    def stands(self, seconds, *stacks, busy=(), **facts):
        self.stacks, self.since = stacks, self.t
        processes = [process(each.pid) for each in stacks]
        for _ in range(seconds // 5):
            self.t += 5
            moment = Moment(self.t, self.t - 5, processes, busy, 10, **facts)
            if self.detector.has_work(moment):
                self.detector.check(moment)
        return self

    def works(self, seconds, **facts):
        return self.stands(seconds, READING, busy=None, **facts)

    def take(self, _):
        self.looks.append(self.t)
        return copy.deepcopy(list(self.stacks))

    def warn(self, _):
        self.warnings.append(self.t - self.since)

    def get(self, thread):
        [kind] = (each.threads[0].activity for each in self.stacks if each.pid == thread)
        return Activity(kind, self.since, float(kind in ("spinning", "computing", "working")))

    def update(self, pid, thread, now, since):
        return self.get(thread)

    def threads_of(self, pid):
        return [pid]

    def forget(self, before):
        pass


def running(activity, **fields):
    return stacks_of(10, thread("decode", wait="running", activity=activity, **fields))


@pytest.mark.parametrize(
    ("stacks", "seconds"),
    [
        ([launcher(), rank(0, thread("log", ALL_REDUCE)), rank(1), rank(2)], 15),
        ([READING], 25),
        ([stacks_of(10, thread("build", wait="file_lock", activity="polling"))], 25),
        ([running("spinning")], 40),
        ([running("computing", holds_gil=True)], 300),
        ([stacks_of(10, thread("fetch", wait="socket"))], 300),
        ([launcher(), rank(0, world_size=4), rank(1, world_size=4)], 300),
        ([launcher(), rank(0, thread("save", wait="sleep", activity="polling")), rank(1)], 300),
        ([stacks_of(10, thread("step", wait="stopped"))], None),  # as after Ctrl-Z
        ([SERVER], None),
        ([running("computing")], None),
    ],
)
def test_how_long_before_a_warning(stacks, seconds):
    busy = [each.pid for each in stacks if each.threads[0].wait.kind == "running"]
    job = Job().works(60).stands(400, *stacks, busy=busy)
    assert job.warnings[:1] == [seconds] * bool(seconds)
    assert len(job.looks) <= 6


def test_a_working_job_is_never_asked():
    assert Job().works(3600).stands(3600, running("working"), busy=[10]).looks == []


def test_a_long_computation_is_asked_rarely_and_hides_no_later_hang():
    job = Job().stands(3600, running("computing"), busy=[10])
    assert len(job.looks) <= 5
    assert job.stands(60, READING).warnings == [25]


def test_a_spin_after_a_long_computation_is_found():
    job = Job().stands(3600, running("computing"), busy=[10])
    assert job.stands(75, running("spinning"), busy=[10]).warnings


def test_a_server_that_is_idle_for_a_day_is_saved_once():
    job = Job().stands(DAY, SERVER)
    assert len(job.records) == 1
    assert len(job.looks) < 55


def test_a_server_that_keeps_waking_stays_within_bounds():
    job = Job()
    while job.t < DAY / 4:
        job.works(10).stands(25, SERVER)
    assert len(job.looks) <= 31 + job.t / 120
    assert sum(isinstance(each, Stacks) for each in job.records) <= 21 + job.t / 3600


def test_a_wait_that_the_job_got_over_must_last_three_times_as_long():
    job = Job().stands(20, READING).stands(5, running("working"), busy=None)
    assert [type(each) for each in job.records] == [Stacks, Resumed]
    assert job.stands(100, READING).warnings == [75]


def test_the_faults_that_a_look_causes_are_not_taken_for_progress():
    job = Job().stands(15, READING).works(5).stands(10, READING)
    assert not any(isinstance(each, Resumed) for each in job.records)


def test_a_busy_job_whose_step_is_overdue_is_asked_once_and_not_warned():
    job = Job().works(900, last_step_t=1.0, longest_step_seconds=1.0)
    assert (job.looks, job.warnings) == ([105], [])


@pytest.mark.parametrize(
    ("cpu", "faults", "moved", "others_cpu", "expected"),
    [(0.2, 50, 2000, 0, []), (5, 0, 0, 0, [10]), (5, 9000, 0, 0, None), (0, 0, 10**6, 0, None),
     (0, 0, 0, 4, None)],
)  # fmt: skip
def test_what_the_counters_show(cpu, faults, moved, others_cpu, expected):
    before = Sample(0, {}, [process(cpu_seconds=0, minor_faults=0)])
    metrics = {"job.cpu.used_seconds": cpu + others_cpu, "job.io.moved_bytes": moved}
    now = Sample(5, metrics, [process(cpu_seconds=cpu, minor_faults=faults)])
    assert busy_processes(before, now) == expected
