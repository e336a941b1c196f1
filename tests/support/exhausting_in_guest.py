"""Jobs that use up the guest's disks and threads. Run with names, it records each into a folder.

Names that are joined by `+` run at once, each in a mount namespace of its own.
"""

import ctypes
import itertools
import json
import os
import resource
import subprocess
import sys
import threading
import time
from pathlib import Path

MIB = 2**20
DISK, HUNG = Path("/mnt"), Path("/srv")


def mount_disk(options="size=24m"):
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", DISK], check=True)


def mount_hung():
    """FUSE with a server that never answers, for as long as this process lives."""
    options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
    assert ctypes.CDLL(None).mount(b"hung", bytes(HUNG), b"fuse", 0, options.encode()) == 0


def checkpoints():
    for step in itertools.count():
        (DISK / f"step-{step}.pt").write_bytes(bytes(MIB))
        time.sleep(0.7)


def small_files():
    mount_disk("size=64m,nr_inodes=500")  # in a namespace that the recorder is not in
    for step in itertools.count():
        (DISK / f"{step}.json").write_bytes(b"{}")
        time.sleep(0.03)


def removed_again():
    import tempfile

    with tempfile.TemporaryFile(dir=DISK, buffering=0) as file:
        file.write(bytes(20 * MIB))
        # A file that comes and goes between two samples is not seen at all.
        parts = list(Path("removed_again").glob("*.jsonl"))
        while not any(b'"free_bytes":%d,' % (4 * MIB) in part.read_bytes() for part in parts):
            time.sleep(1.5)
        while True:
            file.write(bytes(4 * MIB))


def rotating():
    for step in range(20):
        (DISK / f"step-{step}.pt").write_bytes(bytes(4 * MIB))
        (DISK / f"step-{step - 2}.pt").unlink(missing_ok=True)
        time.sleep(0.7)


def beside_a_neighbour():
    Path("neighbour may start").touch()
    while os.statvfs(DISK).f_bavail:
        time.sleep(1)
    time.sleep(2)


def neighbour():
    while not Path("neighbour may start").exists():
        time.sleep(0.5)
    try:
        checkpoints()
    except OSError:
        return


def threads():
    while True:
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        time.sleep(0.12)


def threads_of_a_user():
    resource.setrlimit(resource.RLIMIT_NPROC, (90, 90))
    os.setuid(54321)
    threads()


def record(name):
    folder = name
    run, job = [sys.executable, "-m", "runvitals", "run"], [sys.executable, __file__, "--job", name]
    if name == "small_files":
        job = ["unshare", "--mount", *job]
    elif "threads" not in name:
        mount_disk()
    if name == "checkpoints":  # recorded onto the disk that it fills, beside one that hangs
        mount_hung()
        folder, job = DISK / name, [*job, f"--data={HUNG}/shards"]
    if name == "beside_a_neighbour":
        threading.Thread(target=neighbour).start()
        job.append(DISK)
    result = subprocess.run([*run, "-o", folder, "--", *job], capture_output=True, text=True)
    if folder != name:
        subprocess.run(["cp", "-r", folder, name], check=True)
    Path(name + ".json").write_text(json.dumps([result.returncode, result.stderr]))


def wait_for_the_recorder(name):
    """Under emulation, it can take longer to start than a job takes to fail."""
    folders = Path(name), DISK / name
    while not any(
        part.read_bytes().count(b'"sample"') > 2 for f in folders for part in f.glob("*.jsonl")
    ):
        time.sleep(1.5)  # each look is costly there


if sys.argv[1] == "--job":
    wait_for_the_recorder(sys.argv[2])
    globals()[sys.argv[2]]()
elif sys.argv[1] == "--record":
    record(sys.argv[2])
else:
    for names in sys.argv[1:]:
        command = ["unshare", "--mount", sys.executable, __file__, "--record"]
        for each in [subprocess.Popen([*command, name]) for name in names.split("+")]:
            each.wait()
