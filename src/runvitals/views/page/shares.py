"""Divides a job's total among its processes, so that the parts add up to it.

Pages that a fork inherited are its parent's. So a process that is not a fork gets its anonymous
memory, and forks divide the rest: first by what each is known to own, then by page faults.
"""

from collections import defaultdict

import msgspec

from runvitals.core.snapshot import Metrics
from runvitals.recording.frames import Frame
from runvitals.views.page.layers import ChartLayers, Layer

Key = str | tuple[object, ...]  # a metric's name, or what else a series is known by
Values = dict[Key, float]

SHARED_MEMORY, MAPPED_FILES = "shared memory", "mapped files"
_HELD = "footprint_bytes", "anonymous_bytes", "rss_bytes"  # the first that is known counts


class _ProcessState(msgspec.Struct):
    t: float
    figures: Metrics
    held: float
    inherited: float
    cores: float | None = None


class _Claim(msgspec.Struct):
    certain: float = 0  # held by processes that are not forks
    likely: float = 0  # what forks have gained since they were forked
    faults: float = 0


class MemorySplit:
    def __init__(self, layers: ChartLayers) -> None:
        self._layers = layers
        self._states: dict[int, _ProcessState] = {}
        self._claims: dict[tuple[Layer, int | None], _Claim] = {}
        self._from_processes: Values = {}

    def add(self, frame: Frame) -> None:
        if not (frame.rows or frame.ended or frame.cache):
            return
        living = frame.context.processes
        for t, process, figures in frame.processes():
            self._states[process.id] = _updated(self._states.get(process.id), t, figures)
        self._states = {key: each for key, each in self._states.items() if key in living}
        claims: dict[tuple[Layer, int | None], _Claim] = defaultdict(_Claim)
        values: Values = defaultdict(float)
        for key, state in self._states.items():
            process, figures = self._layers.at_last(living[key]), state.figures
            claim = claims[self._layers.of(process), process.rank]
            if not living[key].command and living[key].role != "main":  # a fork
                claim.likely += max(0, state.held - state.inherited)
                claim.faults += figures.get("minor_faults", 0) + 1
            else:
                claim.certain += state.held
            if process.rank is not None and state.cores is not None:
                values["rank cores", process.rank] += state.cores
            if figures.get("open_files", 0) > values.get("open files", 0):
                values["open files"] = figures["open_files"]
                if limit := figures.get("open_files_limit"):
                    values["open files limit"] = limit
        self._claims, self._from_processes = claims, values

    def divide(self, metrics: Metrics) -> Values:
        if (used := metrics.get("job.memory.used_bytes")) is None:
            return {}
        held = metrics.get("job.memory.unreclaimable_bytes", used)
        pool = metrics.get("job.memory.anonymous_bytes", held)
        values = dict(self._from_processes)
        if "job.memory.anonymous_bytes" in metrics:
            values[SHARED_MEMORY], values[MAPPED_FILES] = held - pool, used - held
        claims = self._claims.values()
        certain, likely = sum(c.certain for c in claims), sum(c.likely for c in claims)
        faults = sum(claim.faults for claim in claims)
        to_certain = min(certain, pool) if faults else pool
        to_likely = min(likely, pool - to_certain)
        by_certain, by_likely = to_certain / (certain or 1), to_likely / (likely or 1)
        by_faults = (pool - to_certain - to_likely) / (faults or 1)
        for (layer, rank), claim in self._claims.items():
            share = claim.certain * by_certain + claim.likely * by_likely + claim.faults * by_faults
            for key in [layer] if rank is None else [layer, ("rank memory", rank)]:
                values[key] = values.get(key, 0) + round(share)
        return values


def name_of(key: Key) -> object:
    return key if isinstance(key, str) else key[0]


def _updated(old: _ProcessState | None, t: float, figures: Metrics) -> _ProcessState:
    held = next((figures[name] for name in _HELD if name in figures), 0)
    new = _ProcessState(t, figures, held, old.inherited if old else held)
    private = figures.get("private_bytes")
    if private is not None and (old is None or private != old.figures.get("private_bytes")):
        new.inherited = max(0, held - private)  # PSS has just been read
    if old and t > old.t and "cpu_seconds" in figures and "cpu_seconds" in old.figures:
        new.cores = max(0, figures["cpu_seconds"] - old.figures["cpu_seconds"]) / (t - old.t)
    return new
