"""The charts of the page, and which series each shows."""

from typing import Literal, NamedTuple

from runvitals.views.page.moments import PEAK, UNSEEN_PEAK
from runvitals.views.page.shares import Key

Style = Literal["line", "faint", "limit", "total", "dot", "layer", "pale layer"]
Unit = Literal["bytes", "bytes/s", "cores", "ratio", "count", "watts", "celsius"]


class Line(NamedTuple):
    """Its names are alternatives. Of a rank or a device there is one line for each."""

    label: str
    names: tuple[str, ...]
    style: Style = "line"


class Panel(NamedTuple):
    title: str
    unit: Unit
    lines: list[Line]  # when nodes are compared, only the first, limits and dots are shown
    findings: tuple[str, ...] = ()  # the kinds that it is evidence for
    least: float = 0  # unless there is such a finding, it is left out if nothing reaches this
    note: str = ""

    @property
    def is_by_rank(self) -> bool:
        return self.lines[0].names[0].startswith("rank ")


def _line(label: str, *names: str, style: Style = "line") -> Line:
    return Line(label, names, style)


def _pressure(label: str, resource: str) -> Line:
    return _line(label, *(f"{scope}.pressure.{resource}_ratio" for scope in ("cgroup", "host")))


_NEVER = float("inf")
_OF_MEMORY = "oom_kill", "near_limit", "memory_growth", "copy_on_write", "memory_spike", "killed"
_WITH_WORKERS = "with its workers"

MEMORY = Panel("Memory", "bytes", [
    _line("the job", PEAK, style="total"),
    _line("peak, at a time unknown", UNSEEN_PEAK, style="dot"),
    _line("all that counts against it", "counted", style="faint"),
    _line("limit", "job.memory.limit_bytes", style="limit"),
], _OF_MEMORY)  # fmt: skip

PANELS = [
    MEMORY,
    Panel("Memory by rank", "bytes", [_line("", "rank memory")], note=_WITH_WORKERS),
    Panel("/dev/shm", "bytes", [
        _line("in use", "host.shm.peak_bytes"),
        _line("size", "host.shm.total_bytes", style="limit"),
    ], ("shm_full",), least=16 << 20),
    Panel("Swap", "bytes", [
        _line("in use", "cgroup.memory.swap_used_bytes", "host.swap.used_bytes"),
    ], ("swapping",), least=16 << 20),
    Panel("Open files", "count", [
        _line("most of one process", "open files"),
        _line("its limit", "open files limit", style="limit"),
    ], ("fd_growth",), least=_NEVER),
    Panel("CPU", "cores", [
        _line("the job", "job.cpu.used_cores"),
        _line("limit", "job.cpu.limit_cores", style="limit"),
    ], ("input_starved", "stalled")),
    Panel("CPU by rank", "cores", [_line("", "rank cores")], ("straggler",), note=_WITH_WORKERS),
    Panel("Throttling", "ratio", [
        _line("quota used up", "cgroup.cpu.throttled_ratio"),
    ], ("cpu_throttled",), note="share of quota periods"),
    Panel("GPU memory", "bytes", [
        _line("", "memory.job_bytes"),
        _line("tensors", "allocator.active_bytes", style="faint"),
        _line("size", "memory.limit_bytes", "memory.total_bytes", style="limit"),
    ], ("gpu_memory_growth",), note="of the job"),
    Panel("GPU memory of all processes", "bytes", [
        _line("", "memory.used_bytes"),
        _line("size", "memory.total_bytes", style="limit"),
    ]),
    Panel("GPU utilisation", "ratio", [_line("", "utilisation_ratio")]),
    Panel("GPU power", "watts", [
        _line("", "power_watts"),
        _line("cap", "power_limit_watts", style="limit"),
    ]),
    Panel("GPU temperature", "celsius", [_line("", "temperature_celsius")], ("gpu_throttled",)),
    Panel("I/O", "bytes/s", [
        _line("the job, pipes included", "job traffic"),
        _line("host disks, read", "host.io.read_bytes_per_second"),
        _line("host disks, written", "host.io.written_bytes_per_second"),
        _line("host network, in", "host.network.received_bytes_per_second"),
        _line("host network, out", "host.network.sent_bytes_per_second"),
    ]),
    Panel("Pressure", "ratio", [
        _pressure("memory", "memory"), _pressure("CPU", "cpu"), _pressure("I/O", "io"),
    ], note="share of the last 10 s in which a task waited"),
    Panel("Step", "count", [_line("step", "step")]),
]  # fmt: skip

_NAMES = {name for panel in PANELS for line in panel.lines for name in line.names}


def is_plotted(key: Key) -> bool:
    return (key if isinstance(key, str) else key[0]) in _NAMES
