"""What the recorder sees of real writers and of real threads that wait for a core."""

import os
from pathlib import Path
from types import SimpleNamespace

import runvitals
from runvitals.recording.reserve import Reserve
from runvitals.sampling.disks.writers import Writers
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.mounts import read_mounts
from runvitals.sources.linux.process import read_writes

from support import MIB, RUN, records, report, wait_for, wait_for_samples

SPIN = "lambda: [hashlib.sha256(data) for _ in iter(int, 1)]"


def test_a_writer_that_is_reaped_during_a_sample_counts_once(puppet):
    job, writers = puppet(), Writers(os.getpid(), from_start=True)
    job("_ = os.write(os.open(os.devnull, os.O_WRONLY), bytes(64 << 20))")
    writers.update([])
    before = writers.total.passed_bytes
    writes = read_writes(Path(f"/proc/{job.pid}/io").read_bytes())
    job.finish()
    writers.update([SimpleNamespace(id=(job.pid, 0), pid=job.pid, parent_pid=1, writes=writes)])
    assert (writers.total.passed_bytes - before) // (64 * MIB) == 1


def test_a_process_that_has_exited_has_no_mounts():
    pid = os.posix_spawnp("true", ["true"], os.environ)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert read_mounts(Files(), f"/proc/{pid}") == [] != read_mounts(Files(), "/proc/self")
    os.waitpid(pid, 0)


def test_a_file_that_is_open_only_between_samples_is_named(puppet):
    job = puppet(*RUN[:4], "--interval", "1", "--")
    job("save = lambda f: (f.write(bytes(2 << 20)), f.flush(), time.sleep(0.3), f.close())")

    def seen():
        wait_for_samples(1)
        job("save(open('step.pt', 'wb'))")
        files = [disk.get("file") for each in records(kind="disks") for disk in each["disks"]]
        return {"pid": job.pid, "path": str(Path("step.pt").resolve()), "bytes": 2 * MIB} in files

    wait_for(seen)


def test_the_writes_of_children_that_have_ended_are_counted_once(puppet):
    job = puppet(*RUN)
    job("import subprocess")
    job("[subprocess.call('head -c 4M /dev/zero > f', shell=True) for _ in range(5)]")
    job.finish()
    disk = records(kind="disks")[-1]["disks"][0]
    assert 20 * MIB <= disk["passed_bytes"] < 24 * MIB


def test_threads_on_one_core_are_oversubscribed(puppet):
    job = puppet("taskset", "-c", str(min(os.sched_getaffinity(0))), *RUN)
    job("import hashlib, threading; data = bytes(1 << 22)")
    job(f"[threading.Thread(target={SPIN}, daemon=True).start() for _ in range(8)]")
    [finding] = wait_for(lambda: wait_for_samples(20) or report()["findings"])
    assert (finding["kind"], finding["evidence"]["by"]) == ("oversubscribed", "own_threads")
    assert finding["evidence"]["waiting_ratio"] > 0.8
    assert "OMP_NUM_THREADS=1" in finding["advice"]
    # The main thread, whose file is the process's own, has only slept.
    rows = runvitals.load("out").to_pandas("processes")
    assert rows["cpu_wait_seconds"].max() > 5 * rows["cpu_seconds"].max() / 2


def test_space_is_kept_beyond_the_end_of_the_record_and_given_back():
    with open("record", "ab", buffering=0) as file:
        reserve = Reserve()
        reserve.keep_ahead(file.fileno(), file.write(b"x"))
        held = os.stat("record")
        reserve.release(file.fileno())
    assert (held.st_size, os.stat("record").st_size) == (1, 1)
    assert held.st_blocks * 512 >= 256 << 10 > os.stat("record").st_blocks * 512
