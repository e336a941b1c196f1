"""The charts of the page, and which series each shows."""

from typing import Literal, NamedTuple

PEAK, UNSEEN_PEAK = "job.memory.peak_bytes", "unseen peak"

Style = Literal["line", "faint", "limit", "total", "dot", "layer", "pale layer"]
Unit = Literal["bytes", "bytes/s", "cores", "ratio", "count", "watts", "celsius"]


class Plot:
    """Shows the first of `names` that has data. For ranks and devices it is drawn once for each."""

    def __init__(self, label: str, *names: str, style: Style = "line") -> None:
        self.label, self.names, self.style = label, names, style
        self.is_by_rank = names[0].startswith("rank ")


class Panel(NamedTuple):
    title: str
    unit: Unit
    lines: list[Plot]  # when nodes are compared, only the first, limits and dots are shown
    findings: tuple[str, ...] = ()  # the kinds that it is evidence for
    least: float = 0  # without such a finding, it is left out unless some value reaches this
    note: str = ""
    if_absent: str = ""  # for a chart that people expect, the reason that the page gives
    from_zero: bool = True


_NEVER = float("inf")
_OF_MEMORY = "oom_kill", "near_limit", "memory_growth", "copy_on_write", "memory_spike", "killed"
_WITH_WORKERS = "with its workers"

MEMORY = Panel("Memory", "bytes", [
    Plot("the job", PEAK, style="total"),
    Plot("peak, at a time unknown", UNSEEN_PEAK, style="dot"),
    Plot("all that counts against it", "counted", style="faint"),
    Plot("limit", "job.memory.limit_bytes", style="limit"),
], _OF_MEMORY, if_absent="no process was seen")  # fmt: skip

OPEN_FILES = Panel("Open files", "count", [
    Plot("most of one process", "open files"),
    Plot("its limit", "open files limit", style="limit"),
], ("fd_growth",), least=_NEVER)  # fmt: skip

PANELS = [
    MEMORY,
    Panel("Memory by rank", "bytes", [Plot("", "rank memory")], note=_WITH_WORKERS),
    Panel("/dev/shm", "bytes", [
        Plot("in use", "host.shm.peak_bytes"),
        Plot("size", "host.shm.total_bytes", style="limit"),
    ], ("shm_full",), least=16 << 20),
    Panel("Swap", "bytes", [
        Plot("in use", "cgroup.memory.swap_used_bytes", "host.swap.used_bytes"),
    ], ("swapping",), least=16 << 20),
    OPEN_FILES,
    Panel("CPU", "cores", [
        Plot("the job", "job.cpu.used_cores"),
        Plot("limit", "job.cpu.limit_cores", style="limit"),
    ], ("input_starved", "stalled", "oversubscribed"),
       if_absent="it takes two samples of a process"),
    Panel("CPU by rank", "cores", [Plot("", "rank cores")], ("straggler",), note=_WITH_WORKERS),
    Panel("Throttling", "ratio", [
        Plot("quota used up", "cgroup.cpu.throttled_ratio"),
    ], ("cpu_throttled",), note="share of quota periods", if_absent="no CPU quota is visible"),
    Panel("GPU memory", "bytes", [
        Plot("", "memory.job_bytes"),
        Plot("tensors", "allocator.active_bytes", style="faint"),
        Plot("size", "memory.limit_bytes", "memory.total_bytes", style="limit"),
    ], ("gpu_memory_growth", "gpu_oom"), note="of the job"),
    Panel("GPU memory of all processes", "bytes", [
        Plot("", "memory.used_bytes"),
        Plot("size", "memory.total_bytes", style="limit"),
    ], ("gpu_oom",)),
    Panel("GPU utilisation", "ratio", [Plot("", "utilisation_ratio")]),
    Panel("GPU power", "watts", [
        Plot("", "power_watts"),
        Plot("cap", "power_limit_watts", style="limit"),
    ]),
    Panel("GPU temperature", "celsius", [Plot("", "temperature_celsius")], ("gpu_throttled",)),
    Panel("I/O", "bytes/s", [
        Plot("the job, pipes included", "job traffic"),
        Plot("host disks, read", "host.io.read_bytes_per_second"),
        Plot("host disks, written", "host.io.written_bytes_per_second"),
        Plot("host network, in", "host.network.received_bytes_per_second"),
        Plot("host network, out", "host.network.sent_bytes_per_second"),
    ], if_absent="it takes two samples, of a system that reports it"),
    Panel("Pressure", "ratio", [
        Plot("memory", "cgroup.pressure.memory_ratio", "host.pressure.memory_ratio"),
        Plot("CPU", "cgroup.pressure.cpu_ratio", "host.pressure.cpu_ratio"),
        Plot("I/O", "cgroup.pressure.io_ratio", "host.pressure.io_ratio"),
    ], note="share of the last 10 s in which a task waited",
       if_absent="this system does not report it"),
    Panel("Step", "count", [Plot("step", "step")], ("slowdown",), from_zero=False),
]  # fmt: skip

PLOTTED = {name for panel in PANELS for line in panel.lines for name in line.names}
