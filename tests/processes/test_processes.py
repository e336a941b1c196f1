"""The process tree of a real job, as a snapshot gives it."""

import functools
import operator
import os
import resource
import signal
import sys
import threading
from pathlib import Path
from unittest import mock

import psutil
import pytest

import runvitals
from runvitals.sampling.roles import Roles
from runvitals.sampling.sources import Sources
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.glance import shows_waits
from runvitals.sources.linux.process import read_process
from runvitals.sources.linux.tree import ProcTree
from runvitals.sources.portable import PsutilTree
from runvitals.sources.processes import Job

from support import (
    MIB,
    PROJECT,
    children,
    in_own_process,
    python_in_pid_namespace,
    summed,
    wait_for,
)
from support.machine import Machine

QUIET_NAMESPACE = PROJECT / "tests/support/quiet_namespace.py"


def by_pid(snapshot):
    return {process.pid: process for process in snapshot.processes}


def test_a_parent_and_four_spawned_workers_are_five_rows(puppet, source):
    job = puppet()
    workers = job("[spawn(50) for _ in range(4)]")
    job("held = hold(100)")
    snapshot = runvitals.snapshot(job.pid)
    assert list(by_pid(snapshot)) == [job.pid, *workers]
    used = snapshot.metrics["job.memory.used_bytes"]
    assert 300 * MIB < used < 360 * MIB
    assert used == pytest.approx(summed("Pss", [job.pid, *workers]), rel=0.02)
    if source == "procfs":
        assert 300 * MIB < snapshot.metrics["job.memory.unreclaimable_bytes"] < used
    else:
        assert "shared memory" in snapshot.missing["job.memory.unreclaimable_bytes"]


def test_pages_shared_by_forks_count_once_until_they_are_copied(puppet, source):
    job = puppet()
    job("held = hold(100)")
    job("[fork() for _ in range(3)]")
    snapshot = runvitals.snapshot(job.pid)
    assert sum(process.rss_bytes for process in snapshot.processes) > 400 * MIB
    assert 100 * MIB < snapshot.metrics["job.memory.used_bytes"] < 130 * MIB
    copier = job("fork(lambda: touch(held))")
    snapshot = runvitals.snapshot(job.pid)
    assert 200 * MIB < snapshot.metrics["job.memory.used_bytes"] < 230 * MIB
    assert by_pid(snapshot)[copier].private_bytes >= 100 * MIB


def test_a_mapped_file_can_be_dropped_and_shared_memory_cannot(puppet):
    Path("data").write_bytes(b"x" * 64 * MIB)
    job = puppet()
    before = runvitals.snapshot(job.pid).metrics
    job("data = mmap.mmap(os.open('data', os.O_RDONLY), 0, prot=mmap.PROT_READ); data.find(b'y')")
    job("shared = mmap.mmap(-1, 32 * MIB); touch(shared)")
    after = runvitals.snapshot(job.pid).metrics
    grown = {name: (after[name] - before[name]) / MIB for name in after if "job.mem" in name}
    on_tmpfs = _is_tmpfs(".")
    assert grown["job.memory.used_bytes"] == pytest.approx(96, abs=3)
    assert grown["job.memory.unreclaimable_bytes"] == pytest.approx(96 if on_tmpfs else 32, abs=3)


def _is_tmpfs(path):
    device = os.stat(path).st_dev
    mounts = psutil.disk_partitions(all=True)
    return any(m.fstype == "tmpfs" and os.stat(m.mountpoint).st_dev == device for m in mounts)


def test_a_processs_figures_agree_with_psutil(puppet, source):
    job = puppet(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    job("spike(64); burn(0.05); files = [open(os.devnull) for _ in range(9)]")
    witness = psutil.Process(job.pid)
    wait_for(lambda: witness.status() == psutil.STATUS_SLEEPING)
    [process] = runvitals.snapshot(job.pid).processes
    memory, times = witness.memory_info(), witness.cpu_times()
    assert (process.vms_bytes, process.threads) == (memory.vms, 1)
    assert process.rss_bytes == pytest.approx(memory.rss, abs=MIB)
    assert process.shared_bytes == pytest.approx(memory.shared, abs=MIB)
    assert process.cpu_seconds == pytest.approx(times.user + times.system, abs=0.02)
    assert (process.open_files, process.open_files_limit) == (witness.num_fds(), 256)
    assert process.written_bytes == witness.io_counters().write_bytes
    assert process.parent_pid == os.getpid()
    if source == "procfs":
        assert process.peak_rss_bytes > process.rss_bytes + 60 * MIB
        assert process.minor_faults > 0
    else:
        assert (process.peak_rss_bytes, process.minor_faults) == (None, None)


@in_own_process
def test_descendants_are_found_at_any_depth_and_from_any_thread(source):
    def descend(levels):
        return children.fork(lambda: descend(levels - 1)) if levels else None

    descend(5)
    started, forever = threading.Event(), threading.Event()
    threading.Thread(target=lambda: (children.spawn(), started.set(), forever.wait())).start()
    started.wait()
    expected = {os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))}
    assert len(expected) == 7
    assert set(by_pid(runvitals.snapshot())) == expected


def test_roles_and_ranks(puppet, source):
    job = puppet(env=os.environ | {"SLURM_PROCID": "0"})
    expected = {
        job.pid: ("main", 0),
        job("fork()"): ("worker", 0),
        job("spawn(arguments=['--multiprocessing-fork'])"): ("worker", 0),
        job("spawn()"): ("other", 0),
    }
    processes = runvitals.snapshot(job.pid).processes
    assert {process.pid: (process.role, process.rank) for process in processes} == expected

    # Once it launches ranks, as under `srun torchrun`, Slurm's number is of a launcher.
    expected = {pid: (role, None) for pid, (role, _) in expected.items()} | {
        job("spawn(RANK='0')"): ("rank", 0),
        job("spawn(OMPI_COMM_WORLD_RANK='5', RANK='3')"): ("rank", 3),
    }
    processes = runvitals.snapshot(job.pid).processes
    assert {process.pid: (process.role, process.rank) for process in processes} == expected


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (b"a b) S (c", "a b) S (c"),
        (b"x\nVmRSS: 1 kB", "x\nVmRSS: 1 kB"),
        (b"bad\xff\xfe", "bad\\xff\\xfe"),
    ],
)
def test_odd_names(puppet, name, shown, source):
    job = puppet()
    job(f"rename({name!r})")
    [process] = runvitals.snapshot(job.pid).processes
    assert (process.name, process.parent_pid) == (shown, os.getpid())
    assert process.rss_bytes > MIB


def test_a_script_that_launches_itself_again_as_a_rank_is_no_fork(puppet, source):
    job = puppet()
    job("pipes = dict.fromkeys(['stdin', 'stdout'], subprocess.PIPE)")
    job("rank = subprocess.Popen(sys.orig_argv, env=os.environ | {'RANK': '1'}, **pipes)")
    job("""rank.stdin.write(b'"0"\\n'), rank.stdin.flush(), rank.stdout.readline()""")
    processes = runvitals.snapshot(job.pid).processes
    assert [(process.role, process.rank) for process in processes] == [("main", None), ("rank", 1)]


def test_a_process_whose_first_thread_has_exited_still_holds_its_memory(puppet):
    job = puppet()
    job("import ctypes, threading; held = hold(100)")
    job.tell("threading.Thread(target=signal.pause).start(); ctypes.CDLL(None).pthread_exit(0)")
    wait_for(lambda: psutil.Process(job.pid).status() == psutil.STATUS_ZOMBIE)
    assert runvitals.snapshot(job.pid).processes[0].rss_bytes > 100 * MIB


@pytest.mark.parametrize("declared", [{}, {1: 0}], ids=["alone", "as another declares its rank"])
def test_a_dying_rank_keeps_its_rank_and_command(puppet, declared):
    job = puppet()
    script = "import ctypes, signal, threading; print(flush=True); input(); "
    script += "threading.Thread(target=signal.pause).start(); ctypes.CDLL(None).pthread_exit(0)"
    command = [sys.executable, "-c", script]
    job("pipes = dict.fromkeys(['stdin', 'stdout'], subprocess.PIPE)")
    job(f"rank = subprocess.Popen({command}, env=os.environ | {{'RANK': '2'}}, **pipes)")
    job("rank.stdout.readline()")
    sources = Sources(Job(job.pid), Files())
    roles = Roles(sources)
    roles.assign(sources.processes.read())
    job("rank.stdin.write(b'\\n'), rank.stdin.flush()")
    wait_for(lambda: psutil.Process(job("rank.pid")).status() == psutil.STATUS_ZOMBIE)
    roles.declare(declared)
    roles.assign(processes := sources.processes.read())
    _, rank = processes
    assert rank.rss_bytes
    assert (rank.role, rank.rank, rank.command) == ("rank", 2, command)


def test_a_zombie_is_no_row_of_zeros(puppet, source):
    job = puppet()
    zombie = job("fork()")
    job(f"end({zombie}, reap=False)")
    assert list(by_pid(runvitals.snapshot(job.pid))) == [job.pid]
    with pytest.raises(runvitals.InputError, match="no running process"):
        runvitals.snapshot(zombie)


def test_children_that_come_and_go_cause_no_crash_and_no_double_counting(puppet, source, caplog):
    job = puppet()
    job("held = hold(100); workers = [fork(lambda: touch(held)) for _ in range(2)]")
    job.tell("while True: fork_and_wait(lambda: time.sleep(0.002)); os.system('true')")
    for _ in range(40):
        assert 295 * MIB < runvitals.snapshot(job.pid).metrics["job.memory.used_bytes"] < 345 * MIB
    assert not caplog.messages


def test_through_psutil_a_fork_that_dies_while_it_is_read_is_still_a_fork(puppet, monkeypatch):
    job = puppet()
    child, memory_info = job("fork(lambda: None)"), psutil.Process.memory_info

    @functools.wraps(memory_info)
    def and_then_it_dies(process):
        memory = memory_info(process)
        if process.pid == child:
            process.kill()
            wait_for(lambda: psutil.Process(child).status() == psutil.STATUS_ZOMBIE)
        return memory

    monkeypatch.setattr(psutil.Process, "memory_info", and_then_it_dies)
    _, reading = PsutilTree(Job(job.pid)).read()
    assert reading.rss_bytes and reading.forked  # or its parent's pages would count twice


def test_cpu_use_is_of_the_last_interval_and_not_of_a_lifetime(puppet, source):
    job = puppet()
    first = runvitals.snapshot(job.pid)
    assert "job.cpu.used_cores" not in first.metrics
    job("[fork(lambda: burn(0.2)) for _ in range(2)]")
    busy = runvitals.snapshot(job.pid)
    seconds = busy.metrics["job.cpu.used_seconds"] - first.metrics["job.cpu.used_seconds"]
    assert seconds == pytest.approx(0.4, abs=0.08)
    assert busy.metrics["job.cpu.used_cores"] > 0
    job("time.sleep(1)")  # long beside the 10 ms ticks in which CPU time is counted
    assert runvitals.snapshot(job.pid).metrics["job.cpu.used_cores"] < 0.05


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to become another user")
@in_own_process
def test_denied_files_give_no_made_up_values(source):
    roots = children.spawn(20)
    runvitals.snapshot(roots)  # loads every module while they can still be read
    os.setuid(65534)
    snapshot = runvitals.snapshot(roots)
    [process] = snapshot.processes
    assert process.rss_bytes > 20 * MIB
    assert (process.pss_bytes, process.private_bytes, process.read_bytes) == (None, None, None)
    assert "PSS" in snapshot.missing["job.memory.used_bytes"]


def test_a_reused_pid_is_another_process():
    machine = Machine()
    machine.process(10)
    machine.process(11, parent=10, started=200)
    tree = ProcTree(Files("machine"), Job(10), "/proc/10")
    assert [process.id for process in tree.read()] == [(10, 1.0), (11, 2.0)]
    machine.process(11, parent=10, started=300)
    assert [process.id for process in tree.read()] == [(10, 1.0), (11, 3.0)]
    machine.process(11, parent=1, started=400)
    machine.process(12, parent=11, started=500)
    assert [process.id for process in tree.read()] == [(10, 1.0)]


def test_the_child_of_a_stranger_with_a_members_pid_is_no_newcomer():
    machine = Machine()
    machine.process(10)
    machine.process(11, parent=10, started=200)
    tree = ProcTree(Files("machine"), Job(10), "/proc/10")
    tree.read()
    machine.process(11, parent=1, started=400)
    machine.process(12, parent=11, started=500)
    machine.process(13, parent=10, started=600)
    assert [member.id for member in tree.newcomers()] == [(13, 6.0)]


@pytest.mark.skipif(not os.path.exists("/proc/sys/kernel/ns_last_pid"), reason="no choice of PID")
def test_a_child_with_a_dead_members_pid_is_in_the_next_reading_with_its_own_child():
    members = python_in_pid_namespace(QUIET_NAMESPACE, "members_once_a_pid_is_reused")
    assert members == "[1, 500, 501]\n"


def test_a_tree_is_not_walked_while_no_pid_is_handed_out():
    assert python_in_pid_namespace(QUIET_NAMESPACE, "listings_once_settled") == "(True, 0)\n"


def test_kernels_without_smaps_rollup_are_summed_from_smaps():
    machine = Machine()
    machine.process(10, pss=3 * MIB, folder="self")
    (machine.root / "proc/self/smaps_rollup").unlink()
    machine.write("proc/self/smaps", "a-b rw-p\nPss: 1024 kB\nSwapPss: 9 kB\nc-d\nPss: 2048 kB\n")
    assert machine.snapshot().metrics["job.memory.used_bytes"] == 3 * MIB


def test_a_lowered_limit_on_open_files_is_seen_as_soon_as_more_are_opened(puppet):
    job = puppet()
    tree = ProcTree(Files(), Job(job.pid), f"/proc/{job.pid}")
    job("burst = [open(os.devnull) for _ in range(50)]")
    tree.read()
    job("burst = [file.close() for file in burst]")
    tree.read()
    resource.prlimit(job.pid, resource.RLIMIT_NOFILE, (99, 99))
    job("os.open(os.devnull, os.O_RDONLY)")
    assert [process.open_files_limit for process in tree.read()] == [99]


@pytest.mark.parametrize("event", ["runs", "loses pages", "is orphaned", "is killed"])
def test_an_idle_process_is_skipped_and_yet_reads_as_it_would_in_full(puppet, tmp_path, event):
    job, data = puppet(), tmp_path / "data"
    data.write_bytes(bytes(32 * MIB))
    job(f"import mmap; file = open({str(data)!r}, 'r+b'); pages = mmap.mmap(file.fileno(), 0)")
    job("signal.signal(signal.SIGUSR1, lambda *_: os.open(os.devnull, os.O_RDONLY))")
    worker = psutil.Process(job("fork(lambda: touch(pages))"))
    reader = ProcTree(Files(), Job(job.pid), f"/proc/{job.pid}")

    def read(tree):
        return next(each for each in tree.read() if each.pid == worker.pid)

    def is_skipped():
        with mock.patch("runvitals.sources.linux.process.read_process", wraps=read_process) as full:
            read(reader)
        return all(call.args[2].pid != worker.pid for call in full.call_args_list)

    try:
        settle(worker.pid)
        wait_for(is_skipped)
        before = read(reader)
        if event == "runs":
            worker.send_signal(signal.SIGUSR1)
            wait_for(lambda: worker.num_fds() > before.open_files)
        elif event == "loses pages":
            os.truncate(data, 0)
        elif event == "is orphaned":
            os.kill(job.pid, signal.SIGKILL)
            wait_for(lambda: worker.ppid() != job.pid)
        else:
            worker.kill()
            wait_for(lambda: worker.status() == psutil.STATUS_ZOMBIE)
        if event != "is killed":
            settle(worker.pid)
        alone = ProcTree(Files(), Job(worker.pid), f"/proc/{worker.pid}")
        assert read(reader) == read(alone) != before
    finally:
        worker.kill()


def settle(pid):
    """The kernel names where it waits only once it is off the CPU, with its time counted."""
    process = psutil.Process(pid)
    wait_for(lambda: process.status() == psutil.STATUS_SLEEPING and shows_waits(Files(), pid))


@pytest.mark.parametrize(("is_near_limit", "samples"), [(True, 1), (False, 4)])
def test_among_many_a_loss_of_pages_shows_in_turn_and_near_a_limit_at_once(
    puppet, tmp_path, monkeypatch, is_near_limit, samples
):
    monkeypatch.setattr("runvitals.sources.linux.tree._IDLE_PER_SAMPLE", 1)
    job, data = puppet(), tmp_path / "data"
    data.write_bytes(bytes(32 * MIB))
    job(f"import mmap; file = open({str(data)!r}, 'r+b'); pages = mmap.mmap(file.fileno(), 0)")
    workers = [job("fork(lambda: touch(pages))") for _ in range(3)]
    tree = ProcTree(Files(), Job(job.pid), f"/proc/{job.pid}")
    tree.is_near_limit = is_near_limit

    def mapped_after(count):
        for _ in range(count):
            found = tree.read()
        return [each.shared_bytes for each in found if each.pid in workers]

    for worker in workers:
        settle(worker)
    before = mapped_after(3)
    os.truncate(data, 0)
    lost = [old - new for old, new in zip(before, mapped_after(samples), strict=True)]
    assert len(lost) == 3
    assert min(lost) > 16 * MIB


@pytest.mark.parametrize("workers", [4, 40])
def test_idle_processes_cost_the_same_reads_however_many_they_are(puppet, monkeypatch, workers):
    monkeypatch.setattr("runvitals.sources.linux.tree._IDLE_PER_SAMPLE", 2)
    monkeypatch.setattr("runvitals.sources.linux.tree._IDLE_SAMPLES", 10**9)
    job = puppet()
    for pid in [job("fork(lambda: None)") for _ in range(workers)] + [job.pid]:
        settle(pid)
    files = Files(keep=256)
    ours = frozenset(child.pid for child in psutil.Process().children())  # of earlier tests too
    tree = ProcTree(files, Job(job.pid, os.getpid(), ours), f"/proc/{job.pid}")

    def is_as_before():
        return all(map(operator.is_, tree.read(), tree.read()))

    wait_for(is_as_before)
    with mock.patch.object(files, "reread_each", wraps=files.reread_each) as reads:
        for _ in range(workers):
            tree.read()
    paths = [call.args[0] for call in reads.call_args_list]
    assert max(map(len, paths)) == 2
    assert len({path for each in paths for path in each}) == workers + 1


def test_new_workers_that_a_walk_misses_are_found_by_the_next_look(puppet):
    job = puppet()
    tree = ProcTree(Files(), Job(job.pid), f"/proc/{job.pid}")
    tree.read()
    workers = {job("fork(lambda: None)") for _ in range(12)}  # so many that it walks
    with mock.patch.object(tree, "_recent_pids", return_value=workers):
        with mock.patch.object(tree, "_children", return_value=[]):
            tree.read()
        assert {process.pid for process in tree.read()} == {job.pid, *workers}


def test_a_limit_that_a_process_sets_before_it_idles_shows_within_30_samples(puppet):
    job = puppet()
    tree = ProcTree(Files(), Job(job.pid, os.getpid()), f"/proc/{job.pid}")
    for _ in range(12):
        tree.read()
    job("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))")
    settle(job.pid)
    for _ in range(30):
        limits = {each.pid: each.open_files_limit for each in tree.read()}
    assert limits[job.pid] == 99
