"""Turns samples into records, thinning the per-process rows so that a week stays small."""

import functools
import itertools
import operator
import os
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from runvitals.core.catalogue import PROCESS_METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.core.disks import Disk
from runvitals.core.snapshot import ProcessId
from runvitals.core.text import signal_name
from runvitals.recorder.jumps import Jumps
from runvitals.recording import format
from runvitals.recording.command import masked
from runvitals.recording.secrets import masked_text
from runvitals.sampling.changes import Changes
from runvitals.sampling.sample import Sample
from runvitals.sources.devices import Card
from runvitals.sources.processes import Reading

_DETAILED_SAMPLES = 600  # every process is in each of these, and then in every tenth
_THINNING = 10
_LATE_SAMPLES, _LATE_THINNING = 20_000, 20
_COMMAND_CHARACTERS = _PATH_CHARACTERS = 400
_DEATHS_PER_SAMPLE = 100

_Value = float | None
_figures_of = operator.attrgetter(*PROCESS_METRICS)
_label = operator.attrgetter("name", "role", "rank", "command", "has_probe")
# These can change without a new reading, and may call for a row or an introduction.
_added = operator.attrgetter("peak_rss_bytes", "private_bytes", "device_memory_bytes", "has_probe")


class _Followed(msgspec.Struct):
    id: int
    latest: Reading
    label: object = None
    written: Reading | None = None  # a copy, since the sampler goes on adding to an idle one
    written_t: float | None = None
    jumps: Jumps = msgspec.field(default_factory=Jumps)


class Transcriber:
    def __init__(self, started_monotonic: float) -> None:
        self._started = started_monotonic
        self._samples = 0
        self._t = 0.0
        self._columns: dict[str, None] = {}
        self._provenance: object = None
        self._ids = itertools.count()
        self._followed: dict[ProcessId, _Followed] = {}
        self._changes = Changes()
        self._added: list[object] = []
        self._devices: dict[str, format.DeviceRecord] = {}

    def t(self, monotonic: float) -> float:
        return round(monotonic - self._started, 3)

    def deaths(self, endings: Iterable[tuple[float, Reading, int | None]]) -> list[format.Record]:
        """A script may run thousands of small commands, so those killed by a signal go first."""
        deaths = [self._death(*ending) for ending in endings]
        kept = sorted(deaths, key=lambda death: death.cause is None)[:_DEATHS_PER_SAMPLE]
        return [*sorted(kept, key=lambda death: death.t)]

    def sample(self, sample: Sample, time: float, *, last: bool = False) -> list[format.Record]:
        previous_t, self._t = self._t, self.t(sample.monotonic)
        records = []
        if sample.sources.get("processes") and sample.sources["processes"].source:
            changed, everyone = self._changed(sample.processes), last or self._is_detailed()
            if changed is None:
                records += self._exits(previous_t, sample.processes)
            due = sample.processes if everyone or changed is None else changed
            records += self._processes(due, everyone=everyone)
        if sample.devices:
            records += self._introduce_devices(sample.devices) + self._device_rows(sample.devices)
        if sample.disks:
            records.append(format.Disks(self._t, list(map(_fit_to_keep, sample.disks))))
        if sample.processes or not self._samples:  # once the job is gone, all is missing
            records += self._provenance_if_changed(sample)
        if not sample.metrics.keys() <= self._columns.keys():
            self._columns |= dict.fromkeys(sample.metrics)
            records.append(format.Columns(list(self._columns)))
        values = [sample.metrics.get(name) for name in self._columns]
        self._samples += 1
        return [*records, format.SampleRecord(self._t, round(time, 3), values)]

    def unseen_main(self, pid: int, command: list[str]) -> list[format.Record]:
        """For a command that ended before the first sample."""
        name = command[0].rpartition("/")[2] if command else ""
        number = next(self._ids)
        return [format.ProcessRecord(0.0, number, pid, name, "main"), format.Exit(0.0, number)]

    def _death(self, monotonic: float, process: Reading, status: int | None) -> format.DeathRecord:
        death = format.DeathRecord(self.t(monotonic), process.pid, process.name, process.parent_pid)
        if status is not None and os.WIFSIGNALED(status):
            death.cause = signal_name(os.WTERMSIG(status))
        elif status is not None:
            death.exit_code = os.WEXITSTATUS(status)
        return death

    def _is_detailed(self) -> bool:
        thinning = _THINNING if self._samples < _LATE_SAMPLES else _LATE_THINNING
        return self._samples < _DETAILED_SAMPLES or self._samples % thinning == 0

    def _changed(self, processes: list[Reading]) -> list[Reading] | None:
        """Those that were read anew, or were added to. None as for `Changes.places`."""
        before, self._added = self._added, list(map(_added, processes))
        if (places := self._changes.places(processes)) is None:
            return None
        if before != self._added:
            places += itertools.compress(itertools.count(), map(operator.ne, before, self._added))
        return [processes[place] for place in sorted(set(places))]

    def _exits(self, previous_t: float, processes: list[Reading]) -> list[format.Record]:
        present = {process.id for process in processes}
        gone = [self._followed.pop(key) for key in list(self._followed) if key not in present]
        last_rows = _rows(previous_t, [each for each in gone if each.written_t != previous_t])
        return [*last_rows, *(format.Exit(self._t, each.id) for each in gone)]

    def _processes(self, processes: list[Reading], *, everyone: bool) -> list[format.Record]:
        records: list[format.Record] = []
        due = []
        for process in processes:
            if (followed := self._followed.get(process.id)) is None:
                followed = self._followed[process.id] = _Followed(next(self._ids), process)
            followed.latest = process
            if (label := _label(process)) != followed.label:
                followed.label = label
                records.append(self._introduction(followed.id, process))
            old = followed.written
            if everyone or old is None or followed.jumps.allow(old, process, self._samples):
                due.append(followed)
        return records + _rows(self._t, due)

    def _introduction(self, number: int, process: Reading) -> format.ProcessRecord:
        return format.ProcessRecord(
            t=self._t,
            id=number,
            pid=process.pid,
            name=process.name,
            role=process.role,
            parent_pid=process.parent_pid,
            started_seconds=process.started_seconds,
            rank=process.rank,
            # A fork's command line is its parent's.
            command=[] if process.forked else masked(process.command, _COMMAND_CHARACTERS),
            has_probe=process.has_probe,
        )

    def _introduce_devices(self, cards: list[Card]) -> list[format.Record]:
        records: list[format.Record] = []
        for card in cards:
            old = self._devices.get(_device_key(card))
            new = format.DeviceRecord(
                t=old.t if old else self._t,
                id=old.id if old else len(self._devices),
                uuid=card.id,
                type=card.kind,
                name=card.name,
                index=card.index,
                unified=card.unified,
                used_by_job=card.used_by_job,
                # torch's figures come and go with the job's marks.
                missing={k: v for k, v in card.missing().items() if not k.startswith("allocator.")},
            )
            if new != old:
                new.t, self._devices[_device_key(card)] = self._t, new
                records.append(new)
        return records

    def _device_rows(self, cards: list[Card]) -> list[format.Record]:
        read = [card for card in cards if card.metrics]
        columns = _columns(DEVICE_METRICS, [map(card.metrics.get, DEVICE_METRICS) for card in read])
        ids = [self._devices[_device_key(card)].id for card in read]
        return [format.DeviceRows(self._t, ids, columns)] if read else []

    def _provenance_if_changed(self, sample: Sample) -> list[format.Record]:
        origins = sample.sources.items()
        sources = {topic: origin.source for topic, origin in origins if origin.source}
        skipped = {topic: origin.skipped for topic, origin in origins if origin.skipped}
        state = sources, skipped, set(sample.metrics), sample.reasons.get("devices")
        if state == self._provenance:
            return []
        self._provenance = state
        codes = {topic: origin.code for topic, origin in origins if origin.code}
        return [format.Provenance(self._t, sources, skipped, sample.missing(rates=False), codes)]


def _fit_to_keep(disk: Disk) -> Disk:
    file = disk.file and replace(disk.file, path=_masked_path(disk.file.path))
    return replace(disk, mount=_masked_path(disk.mount), file=file)


@functools.lru_cache(maxsize=64)
def _masked_path(path: str) -> str:
    return masked_text(path)[:_PATH_CHARACTERS]


def _device_key(card: Card) -> str:
    """torch, which may name a device before its driver does, does not know a slice for one."""
    return card.id.replace("MIG-", "GPU-")


def _columns(names: Iterable[str], rows: list[Iterable[_Value]]) -> dict[str, list[_Value]]:
    """Those that have any value."""
    columns = zip(names, zip(*rows, strict=True), strict=False)
    return {name: list(values) for name, values in columns if values.count(None) < len(rows)}


def _rows(t: float, due: list[_Followed]) -> list[format.Record]:
    columns = _columns(PROCESS_METRICS, [_figures_of(each.latest) for each in due])
    for each in due:
        each.written_t = t
        if each.written != each.latest:
            # `copy` and `replace` take far longer.
            each.written = each.latest.__copy__()  # type: ignore[attr-defined]
            each.jumps.note(each.latest)
    return [format.Rows(t, [each.id for each in due], columns)] if due else []
