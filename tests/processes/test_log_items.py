"""nanotron's memory logs, with psutil as the witness."""

import gc
import os
import resource
import signal
import sys
import threading
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import runvitals
from runvitals.sources.linux.files import Files

from support import MIB, PROJECT, children, in_own_process, python_in_pid_namespace, wait_for

FIELDS = ["rss", "shared", "vms", "text", "data", "lib", "dirty"]
HOST_TAGS = [
    *(f"cpu_memory/{name}" for name in ("total", "available_bytes", "used_bytes", "percent")),
    *(f"swap_memory/{name}" for name in ("total", "free", "used", "percent")),
]


def values(**options):
    return {item.tag: item.scalar_value for item in runvitals.log_items(**options)}


def limited(puppet, open_files):
    """A puppet whose clock stands still until `now` is moved."""
    job = puppet()
    job("import resource")
    job(f"resource.setrlimit(resource.RLIMIT_NOFILE, ({open_files}, {open_files}))")
    job("now = time.monotonic(); time.monotonic = lambda: now")
    return job


def settled_workers(job):
    """How many a limited puppet logs, once the newest PIDs are no longer looked at."""
    for _ in range(4):
        job("now += 0.06")
        tags = job("[item.tag for item in runvitals.log_items()]")
    return sum(tag.endswith("/rss") and "worker" in tag for tag in tags)


def workers():
    """Each worker's index, and its size to the nearest 20 MiB, by which the tests know it."""
    sizes = {tag.split("/")[1]: rss for tag, rss in values().items() if tag.endswith("/rss")}
    return {int(who[7:]): rss // (20 * MIB) * 20 for who, rss in sizes.items() if who != "main"}


def descriptors():
    return len(os.listdir("/proc/self/fd"))


@in_own_process
def test_tags_order_and_values_are_nanotrons(source):
    processes = [psutil.Process(pid) for pid in (children.spawn(30), children.fork())]
    wait_for(lambda: all(each.status() == psutil.STATUS_SLEEPING for each in processes))
    items = runvitals.log_items()
    names = ["main", "worker_0", "worker_1"]
    tags = [f"process_memory/{name}/{field}" for name in names for field in FIELDS]
    assert [item.tag for item in items] == HOST_TAGS + tags
    assert {item.log_format for item in items} == {"human_format"}

    ours = {item.tag: item.scalar_value for item in items}
    for name, process in zip(names, [psutil.Process(), *processes], strict=True):
        for field in FIELDS:
            expected = getattr(process.memory_info(), field, 0)
            slack = 4 * MIB if name == "main" else 0
            assert ours[f"process_memory/{name}/{field}"] == pytest.approx(expected, abs=slack)


@in_own_process
def test_host_items_are_psutils(source):
    def agree():  # tried again if the machine's memory moved between the two readings
        ours, memory, swap = values(), psutil.virtual_memory(), psutil.swap_memory()
        used = memory.used if psutil.version_info >= (7, 1) else memory.total - memory.available
        theirs = [memory.total, memory.available, used, memory.percent]
        theirs += [swap.total, swap.free, swap.used, swap.percent]
        return [ours[tag] for tag in HOST_TAGS] == theirs

    wait_for(agree)


@in_own_process
def test_a_worker_keeps_its_index_and_a_new_one_takes_the_lowest_free(source):
    first, second, _ = (children.spawn(mib) for mib in (20, 40, 60))
    assert workers() == {0: 20, 1: 40, 2: 60}
    children.end(second)
    children.end(first, reap=False)
    assert workers() == {2: 60}
    children.spawn(80)
    assert list(workers().items()) == [(0, 80), (2, 60)]


@in_own_process
def test_every_call_sees_the_tree_as_it_is_now():
    for pause in [0, 0, 0.06] * 6:
        time.sleep(pause)
        assert len(workers()) == 0
        child = children.fork()
        thread = threading.Thread(target=time.sleep, args=[0.01])  # has a PID, but is no process
        thread.start()
        assert len(workers()) == 1
        thread.join()
        children.end(child)
    children.fork(lambda: children.fork(children.spawn))
    assert len(workers()) == 3


@in_own_process
def test_values_are_never_those_of_an_earlier_call(source):
    before = values()["process_memory/main/rss"]
    _held = children.hold(50)
    assert values()["process_memory/main/rss"] - before == pytest.approx(50 * MIB, abs=4 * MIB)


@in_own_process
def test_extended_items_follow_the_plain_ones(source):
    _held = children.hold(200)
    children.fork()
    plain = list(values())
    wait_for(lambda: "process_memory/worker_0/pss" in values(extended=True))
    extended = values(extended=True)
    shares = [
        f"process_memory/{who}/{f}" for who in ("main", "worker_0") for f in ("pss", "private")
    ]
    job = ["job_memory/used_bytes", "job_memory/limit_bytes", "job_memory/headroom_bytes"]
    assert list(extended) == plain + shares + job
    worker = {f: extended[f"process_memory/worker_0/{f}"] for f in ("private", "pss", "rss")}
    assert worker["private"] + 90 * MIB < worker["pss"] < worker["rss"] - 90 * MIB


@in_own_process
def test_fields_that_a_system_lacks_are_left_out(monkeypatch):
    on_macos = namedtuple("pmem", "rss vms pfaults pageins")(5, 9, 1, 1)
    monkeypatch.setenv("RUNVITALS_SOURCE", "psutil")
    monkeypatch.setattr(psutil, "LINUX", False)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: on_macos)
    monkeypatch.setattr(psutil.Process, "oneshot", lambda self: threading.Lock())
    assert list(values().items())[8:] == [
        ("process_memory/main/rss", 5),
        ("process_memory/main/vms", 9),
    ]


@in_own_process
def test_no_descriptor_leaks_as_workers_come_and_go(source):
    values()
    before = descriptors()
    for _ in range(10):
        pids = [children.fork() for _ in range(4)]
        assert len(workers()) == 4
        for pid in pids:
            children.end(pid)
    assert (workers(), descriptors()) == ({}, before)


@in_own_process
def test_only_a_small_share_of_the_jobs_descriptors_is_kept():
    gc.freeze()  # or an inherited file's finalizer would close its number again
    os.closerange(3, 128)  # earlier tests' samplers may have taken them all
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    pids = [children.fork() for _ in range(20)]
    before = descriptors()
    assert len(workers()) == 20
    assert descriptors() - before <= 8
    children.end(pids[-1])
    assert len(workers()) == 19


@pytest.mark.skipif(not os.path.exists("/proc/sys/kernel/ns_last_pid"), reason="no choice of PID")
@pytest.mark.parametrize("counter", [498, 600], ids=["the count reaches it", "the count wraps"])
def test_a_stranger_with_a_dead_workers_pid_is_no_worker(counter):
    assert python_in_pid_namespace(PROJECT / "tests/support/reused_pid.py", counter) == "1 0\n"


@pytest.mark.parametrize("open_files", [32, 1024], ids=["file reopened", "file kept open"])
def test_a_child_that_turns_out_to_be_ours_is_no_worker(puppet, open_files):
    job = limited(puppet, open_files)
    job("signal.signal(signal.SIGUSR1, lambda *_: rename(b'runvitals'))")
    child = job("fork()")
    assert settled_workers(job) == 1
    os.kill(child, signal.SIGUSR1)
    wait_for(lambda: psutil.Process(child).name() == "runvitals")
    job("now += 1")  # well before the checks and walks that come every 10 s
    assert settled_workers(job) == 0


def test_a_job_out_of_descriptors_gets_a_warning_and_then_its_new_worker(puppet):
    job = limited(puppet, 64)
    assert settled_workers(job) == 0
    job("fork()")
    job("held = use_up_descriptors()")
    settled_workers(job)
    job("[os.close(number) for number in held]")
    assert settled_workers(job) == 1
    assert "Too many open files" in job.finish()


@in_own_process
def test_no_descriptor_leaks_where_fcntl_cannot_be_imported():
    # As when our own `open` has taken the job's last descriptor.
    sys.modules["fcntl"] = None
    files, before = Files(keep=1), descriptors()
    assert files.reread("/proc/self/statm")
    assert descriptors() == before


@in_own_process
def test_a_forked_child_is_its_own_main_and_holds_none_of_our_descriptors(source):
    children.spawn()
    before = descriptors()
    assert len(workers()) == 1

    def in_the_child():
        assert descriptors() == before
        _held = children.hold(100)
        assert workers() == {}
        rss = psutil.Process().memory_info().rss
        assert values()["process_memory/main/rss"] == pytest.approx(rss, abs=4 * MIB)

    children.fork_and_wait(in_the_child)
    assert len(workers()) == 1


@pytest.mark.parametrize("spared", [0, 1])
@in_own_process
def test_a_job_that_closes_and_reuses_our_descriptors_is_not_harmed(spared, caplog):
    worker = children.spawn(20)
    assert workers() == {0: 20}
    with open("mine", "w") as file:
        file.write("1 2 3 4 5 6 7\n")
    mine = os.open("mine", os.O_RDONLY)
    ours = [int(n) for n in os.listdir("/proc/self/fd") if os.path.exists(f"/proc/self/fd/{n}")]
    ours = [n for n in ours if os.readlink(f"/proc/self/fd/{n}").startswith("/proc/")]
    assert len(ours) >= 3
    ours = sorted(ours)[spared:]
    for number in ours:
        os.dup2(mine, number)
    assert workers() == {0: 20}
    children.end(worker)
    assert workers() == {}
    assert all(os.pread(number, 1, 0) == b"1" for number in ours)
    assert not caplog.messages


@in_own_process
def test_threads_get_whole_lists(caplog):
    children.spawn(20), children.spawn(40)
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: workers(), range(600))) == [{0: 20, 1: 40}] * 600
    assert not caplog.messages
