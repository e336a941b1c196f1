"""What log_items() and get_stats() cost inside a trainer with 16 workers, beside psutil."""

import contextlib
import mmap
import multiprocessing
import os
import signal
import statistics
import subprocess
import threading
import time
from dataclasses import dataclass

import psutil

import runvitals

WORKERS = 16
UNRELATED = 1000
FIELDS = ("rss", "shared", "vms", "text", "data", "lib", "dirty")


@dataclass
class Item:
    tag: str
    scalar_value: float
    log_format: str = "human_format"


def psutil_items():
    memory, swap, main = psutil.virtual_memory(), psutil.swap_memory(), psutil.Process()
    host = {
        "cpu_memory/total": memory.total,
        "cpu_memory/available_bytes": memory.available,
        "cpu_memory/used_bytes": memory.used,
        "cpu_memory/percent": memory.percent,
    } | {
        f"swap_memory/{name}": getattr(swap, name) for name in ("total", "free", "used", "percent")
    }
    items = [Item(tag, value) for tag, value in host.items()]
    for index, process in enumerate([main, *main.children(recursive=True)], -1):
        info, who = process.memory_info(), f"worker_{index}" if index >= 0 else "main"
        items += [Item(f"process_memory/{who}/{name}", getattr(info, name)) for name in FIELDS]
    return items


def bare_reads():
    """The floor: the files that log_items() needs, kept open and read, with nothing parsed."""
    family = [psutil.Process(), *psutil.Process().children()]
    names = ["meminfo", "loadavg", *(f"{process.pid}/statm" for process in family)]
    descriptors = [os.open(f"/proc/{name}", os.O_RDONLY) for name in names]
    return lambda: [os.pread(descriptor, 4096, 0) for descriptor in descriptors]


def worker(pipe):
    """Change our memory on request, as a loader's worker does between two steps."""
    held = []
    while pipe.recv():
        held.append(mmap.mmap(-1, 8192, flags=mmap.MAP_PRIVATE))
        held[-1][0] = 1
        if len(held) > 50:
            held.clear()
        pipe.send(True)


@contextlib.contextmanager
def workers():
    context = multiprocessing.get_context("fork")
    pipes, processes = [], []
    for _ in range(WORKERS):
        ours, theirs = context.Pipe()
        pipes.append(ours)
        processes.append(context.Process(target=worker, args=(theirs,), daemon=True))
        processes[-1].start()

    def stir():
        for pipe in pipes:
            pipe.send(True)
        for pipe in pipes:
            pipe.recv()

    try:
        yield stir
    finally:
        for process in processes:
            process.kill()
            process.join()


@contextlib.contextmanager
def unrelated_processes():
    # Their shell is orphaned at once, so they are no descendants of ours.
    script = f"(for i in $(seq {UNRELATED}); do sleep 600 >/dev/null & done; exec >&-; wait) &"
    shell = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True)
    try:
        shell.wait()
        shell.stdout.read()
        yield
    finally:
        os.killpg(shell.pid, signal.SIGKILL)


def cpu_microseconds(calls, before=lambda: None, rounds=15, each=20):
    """The median CPU time of each call. They take turns, so all meet the same machine."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            for _ in range(each):
                before()
                started = time.thread_time()
                call()
                times[name].append(time.thread_time() - started)
    return {name: statistics.median(values) * 1e6 for name, values in times.items()}


def compare(label, calls, **options):
    cost = cpu_microseconds(calls, **options)
    ours, stats = cost["log_items"], cost["get_stats"]
    print(
        f"| {label} | {cost['psutil']:.0f} µs | {ours:.0f} µs | {cost['psutil'] / ours:.0f}x "
        f"| {cost['floor']:.0f} µs | {stats:.0f} µs | {stats / ours:.2f}x |"
    )


def start_a_thread():
    """Use up a PID, as anything that starts on the machine does."""
    thread = threading.Thread()
    thread.start()
    thread.join()


def beside_a_busy_thread(calls):
    stop = threading.Event()

    def spin():
        while not stop.is_set():
            pass

    threading.Thread(target=spin).start()
    print("\n| Wall time beside a busy thread | Mean | Worst |\n|---|---|---|")
    try:
        for name, call in calls.items():
            times = []
            for _ in range(10 if name == "psutil" else 500):
                time.sleep(0.001)
                started = time.perf_counter()
                call()
                times.append((time.perf_counter() - started) * 1e3)
            print(f"| {name} | {statistics.mean(times):.2f} ms | {max(times):.2f} ms |")
    finally:
        stop.set()


def by_resident_memory(get_stats):
    costs = {0: [], 4: []}
    for _ in range(5):
        for gib, cost in costs.items():
            ballast = b"x" * (gib << 30)
            cost.append(cpu_microseconds({"": get_stats}, rounds=100)[""])
            del ballast
    small, large = map(min, costs.values())
    print(f"\nget_stats with 4 GiB more resident: {large / small:.2f}x")


def main():
    with workers() as stir:
        tracker = runvitals.tracker("cpu")
        calls = {
            "psutil": psutil_items,
            "log_items": runvitals.log_items,
            "floor": bare_reads(),
            "get_stats": tracker.get_stats,
        }
        assert [item.tag for item in runvitals.log_items()] == [item.tag for item in psutil_items()]
        print(f"{len(psutil.pids())} processes on the host, psutil {psutil.__version__}\n")
        print("| CPU time | psutil | log_items | Cheaper by | Floor | get_stats | Of log_items |")
        print("|---|---|---|---|---|---|---|")
        compare("Calls back to back", calls)
        compare("Every worker's memory changes before each call", calls, before=stir)
        compare(
            "One call every 0.1 s, with a new PID before each",
            calls,
            before=lambda: (time.sleep(0.1), start_a_thread()),
            rounds=3,
        )
        with unrelated_processes():
            compare(f"{UNRELATED} unrelated processes, back to back", calls)
            compare(f"{UNRELATED} unrelated processes, memory changing", calls, before=stir)
        del calls["floor"]
        beside_a_busy_thread(calls)
        by_resident_memory(tracker.get_stats)


if __name__ == "__main__":
    main()
