"""What `runvitals run` costs beside the first release and a psutil loop, in about twelve minutes.

To run only some parts, name them: first-minute, long, small-shm, many, churn. The last is run only
when it is named. One job runs at a time, since neighbours in its cgroup call for more PSS sweeps.
"""

import compileall
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import released

import runvitals

HERE, RUNVITALS = Path(__file__).parent, Path(sys.executable).with_name("runvitals")
MIB, MINUTE = 2**20, 60
FIRST_MINUTES = 3  # one varies by a quarter, with the number of sweeps that it needs
MOUNT = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
SMALL_SHM = "unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, "sh"
# At each tick, 16 workers copy 1 MiB more of the shared pages, as in peers/jobs/sharing.py.
JOB = """
import os, signal, sys
workers, shared, copied, ticks = map(int, sys.argv[1:])
data = bytearray(b"x") * (shared << 20)
for _ in range(workers):
    if os.fork() == 0:
        for start in range(0, copied << 20, 1 << 20):
            os.read(ticks, 1)
            data[start : start + (1 << 20) : 4096] = bytes(256)
        signal.pause()
print(os.getpid(), flush=True)
sys.stdin.readline()
"""


class Plan(NamedTuple):
    workers: int = 16
    shared_mib: int = 2048
    copied_mib: int = 256
    tick_seconds: float = 10
    age_seconds: int = 30 * MINUTE  # reached in a hurry
    seconds: int = 60  # measured in real time after that
    prefix: tuple[str, ...] = ()


class Run(NamedTuple):
    main: psutil.Process
    ours: list[psutil.Process]
    folder: Path

    def job(self):
        return [self.main, *self.main.children(recursive=True)]

    def log(self):
        return (self.folder / "log").read_text().splitlines()

    def sweeps(self):
        """The recorder's age, the real time and the CPU seconds of each."""
        return [tuple(map(float, line.split())) for line in self.log() if line != "old"]


@contextlib.contextmanager
def running(plan, environment, scratch):
    folder, ticks = Path(tempfile.mkdtemp(dir=scratch)), os.pipe()
    hurried = HERE / "hurried.py", plan.age_seconds, plan.tick_seconds, folder / "log"
    job = sys.executable, "-c", JOB, plan.workers, plan.shared_mib, plan.copied_mib, ticks[0]
    command = *plan.prefix, sys.executable, *hurried, "run", "-o", folder / "record", "--", *job
    with psutil.Popen(
        list(map(str, command)),
        env=environment | {"TICKS_DESCRIPTOR": str(ticks[1])},
        pass_fds=ticks,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as top:
        main = psutil.Process(int(top.stdout.readline()))
        (folder / "log.ready").touch()
        try:
            yield Run(main, [top, *(each for each in top.children() if each != main)], folder)
        finally:
            for worker in main.children():
                worker.kill()


def pss(processes):
    return sum(process.memory_full_info().pss for process in processes)


def cpu_seconds(processes):
    """This is clock_getcpuclockid(), which counts nanoseconds where /proc counts ticks."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def wake_ups(processes):
    """Of the threads that last. One that comes and goes counts for nothing."""
    tasks = (task for each in processes for task in Path(f"/proc/{each.pid}/task").iterdir())
    count = 0
    for task in tasks:
        with contextlib.suppress(OSError):
            count += int((task / "status").read_text().split("\nvoluntary_ctxt")[1].split()[1])
    return count


def psutil_loop(run, seconds):
    """The share of a core that it takes. It is that of peers/monitors.py."""
    before = time.thread_time()
    for _ in range(seconds):
        sum(process.memory_info().rss for process in run.job())
        time.sleep(1)
    return (time.thread_time() - before) / seconds


def first_minute(environments, scratch):
    ratios = [first_minute_ratio(environments, scratch) for _ in range(FIRST_MINUTES)]
    print(f"  Today against the release: {statistics.median(ratios):.2f}x (median; target: 0.5)")


def first_minute_ratio(environments, scratch):
    plan, cores = Plan(copied_mib=32, tick_seconds=1.5, age_seconds=0), {}
    for name, environment in environments.items():
        with running(plan, environment, scratch) as run:
            time.sleep(MINUTE)  # from when the job has set up, but our start counts too
            cores[name] = cpu_seconds(run.ours) / MINUTE
            ours, truth, sweeps = pss(run.ours), pss(run.job()), len(run.sweeps())
        report = subprocess.check_output([RUNVITALS, "report", run.folder / "record", "--json"])
        error = json.loads(report)["peak_memory_bytes"] / truth - 1
        print(
            f"First minute, {name}: {cores[name]:.2%} of a core, {sweeps} sweeps, "
            f"{ours / MIB:.1f} MiB of PSS, peak {error:+.1%} against the job's summed PSS"
        )
    return cores["today"] / cores["release"]


def long_run(title, plan, environment, scratch):
    """Our share of a core, and the loop's. Sweeps are rare, so theirs is of the whole run."""
    with running(plan, environment, scratch) as run:
        while "old" not in run.log():
            if len(run.ours[0].children()) < len(run.ours):
                raise RuntimeError("the job or its recorder has ended early")
            time.sleep(0.1)
        started, cpu, woken = time.monotonic(), cpu_seconds(run.ours), wake_ups(run.ours)
        loop = psutil_loop(run, plan.seconds)
        cpu, woken = cpu_seconds(run.ours) - cpu, wake_ups(run.ours) - woken
        seconds, sweeps, others = time.monotonic() - started, run.sweeps(), len(psutil.pids())
    between = (cpu - sum(cost for _, at, cost in sweeps if at > started)) / seconds
    swept = sum(cost for age, _, cost in sweeps if age > MINUTE)
    swept /= plan.age_seconds + seconds - MINUTE
    print(
        f"{title} after {plan.age_seconds} s: {between + swept:.2%} of a core, {swept:.2%} in "
        f"sweeps, {woken / seconds:.1f} wake-ups a second; "
        f"the psutil loop {loop:.2%}, on a host with {others} processes"
    )
    return between + swept, loop


def compare(title, plan, releases_age_seconds, environments, scratch):
    """The release sweeps far more often, so it shows its long run sooner."""
    shorter = plan._replace(age_seconds=releases_age_seconds, seconds=10)
    release, _ = long_run(f"{title}, release", shorter, environments["release"], scratch)
    today, loop = long_run(f"{title}, today", plan, environments["today"], scratch)
    print(f"  Today against the release: {today / release:.2f}x; the loop: {today / loop:.2f}x")


def churn(_, scratch):
    """The recorder holds most once it remembers as many ended processes as it ever will."""
    job = "for i in $(seq 30); do for j in $(seq 150); do sleep 2 & done; wait; done"
    command = [RUNVITALS, "run", "-o", f"{scratch}/churn", "--quiet", "--", "bash", "-c", job]
    with psutil.Popen(command) as run:
        time.sleep(1)
        ours, most = [run, *(each for each in run.children() if each.name() != "bash")], 0
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                most = max(most, pss(ours))
            time.sleep(0.05)
    print(f"Our highest PSS on a job of 4,500 short-lived children: {most / MIB:.1f} MiB")


MANY = Plan(workers=500, shared_mib=64, copied_mib=64, age_seconds=700)
PARTS = {
    "first-minute": first_minute,
    "long": lambda *rest: compare("16 workers", Plan(), 700, *rest),
    "small-shm": lambda *rest: compare("64 MiB of /dev/shm", Plan(prefix=SMALL_SHM), 700, *rest),
    "many": lambda *rest: compare("500 workers", MANY, 130, *rest),
    "churn": churn,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= PARTS.keys():
        sys.exit(__doc__)
    # pip does this for an ordinary install, but not for an editable one.
    compileall.compile_dir(Path(runvitals.__file__).parent, quiet=1)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        versions = {"release": released.environment(f"{folder}/release"), "today": {**os.environ}}
        for part in sys.argv[1:] or [*PARTS][:-1]:
            PARTS[part](versions, folder)
