"""What one recorder has written, folded into a roll-up of bounded size."""

from collections import deque

from runvitals.core.codes import LimitSource
from runvitals.core.rates import Rates
from runvitals.core.snapshot import Metrics
from runvitals.recording import device_life, format, history
from runvitals.recording.events import Phase, Raised, Step, Waited
from runvitals.recording.format import Header
from runvitals.recording.rollup import DeviceLife, Life, Peak, Rollup, Span

_BUCKETS = 256
_ENDED_LIVES_KEPT, _ENDED_TRACES_KEPT = 500, 128
_FORGOTTEN_AT_ONCE = 100
_HIGHEST = (
    "peak_rss_bytes",
    "pss_bytes",
    "private_bytes",
    "footprint_bytes",
    "device_memory_bytes",
    "cpu_seconds",
    "threads",
    "open_files",
    "swap_bytes",
    "shared_bytes",
    "shmem_bytes",
    "minor_faults",
    "major_faults",
    "watched_seconds",
    "input_wait_seconds",
)
_SPIKE = 1.02  # a peak this far above the sampled total came from a high-water mark


class Stream:
    def __init__(self, header: Header) -> None:
        self.header = header
        self.rollup = Rollup()
        self.torn_lines = 0
        self.recorder_alive: bool | None = None  # None where that cannot be told
        self._rates = Rates(interval_seconds=1)
        # Since the last sample: by how much which high-water mark rose most, and the first phase.
        self._riser: tuple[float, int | None] = 0, None
        self._entered: str | None = None
        self._traced_ended: deque[Life] = deque()
        self._forget_at = _ENDED_LIVES_KEPT + _FORGOTTEN_AT_ONCE

    @property
    def duration_seconds(self) -> float:
        return self.rollup.end.t if self.rollup.end else self.rollup.t

    @property
    def end_time(self) -> float:
        return self.header.time + self.duration_seconds

    @property
    def is_being_written(self) -> bool:
        """Known to be, which it can be only on its own machine."""
        return self.rollup.end is None and bool(self.recorder_alive)

    @property
    def phase(self) -> str | None:
        """The phase entered last, of those that any process is still in."""
        return next(reversed(self.rollup.phases.values()), None)

    @property
    def trainers(self) -> dict[int, Life]:
        """The process that does the work of each rank, rather than a shell around it."""
        lives = (life for life in self.rollup.lives.values() if life.process.role != "worker")
        by_work = sorted(lives, key=lambda life: life.highest.get("cpu_seconds", 0))
        return {life.process.rank: life for life in by_work if life.process.rank is not None}

    def limit_source(self, topic: str) -> LimitSource | None:
        """Of `job.memory.limit` or `job.cpu.limit`."""
        words = self.rollup.sources.get(topic)
        return LimitSource.from_words(words) if words else None

    def rise(self, counter: str) -> float | None:
        span = self.rollup.spans.get(counter)
        return None if span is None or span.last < span.first else span.last - span.first

    def add(self, record: format.Record) -> None:
        rollup = self.rollup
        match record:
            case format.SampleRecord():
                self._add_sample(record)
            case format.Rows():
                self._add_rows(record)
            case format.DeviceRows():
                self._add_device_rows(record)
            case format.DeviceRecord():
                rollup.devices.setdefault(record.id, DeviceLife(record)).device = record
            case Step():
                history.add_step(rollup, record)
                rollup.step, rollup.raised = record.step, None
            case Waited():
                history.progress_of(rollup, record).waited = record
            case Raised():
                rollup.raised, history.progress_of(rollup, record).raised_t = record, record.t
            case Phase():
                self._add_phase(record)
            case format.DeathRecord():
                history.add_death(rollup, record)
            case format.ProcessRecord():
                rollup.lives.setdefault(record.id, Life(record)).process = record
            case format.Exit():
                self._add_exit(record)
            case format.Columns():
                rollup.columns = record.names
            case format.Provenance():
                rollup.sources = record.sources
                rollup.why_no_devices = record.missing.get("devices")
            case format.Dropped():
                rollup.dropped_marks += record.marks
            case format.End():
                rollup.end = record
            case Rollup():
                self.rollup = record

    def _add_sample(self, sample: format.SampleRecord) -> None:
        rollup = self.rollup
        metrics = format.named(rollup.columns, sample)
        self._count_oom_kills(sample.t, metrics)
        metrics |= self._rates.update(sample.t, metrics)
        history.add_sample(rollup, sample.t, metrics, self.header.interval_seconds)
        if (peak := metrics.get("job.memory.peak_bytes")) is not None:
            self._add_peak(sample.t, peak, metrics)
        self._riser, self._entered = (0, None), None
        for name, value in metrics.items():
            if (span := rollup.spans.get(name)) is None:
                rollup.spans[name] = Span(value, value, value, value)
            elif value != span.last:
                span.min, span.max, span.last = min(span.min, value), max(span.max, value), value
        rollup.t, rollup.time, rollup.samples = sample.t, sample.time, rollup.samples + 1
        if rollup.first_t is None:
            rollup.first_t = sample.t
        if "job.memory.used_bytes" in metrics and self._main_lives():
            rollup.main_last_seen = sample.t

    def _add_phase(self, phase: Phase) -> None:
        rollup = self.rollup
        history.add_phase(rollup, phase)
        rollup.phases.pop(phase.pid, None)
        if phase.name:
            rollup.phases[phase.pid] = phase.name
            self._entered = self._entered or phase.name

    def _add_peak(self, t: float, peak: float, metrics: Metrics) -> None:
        rollup = self.rollup
        if rollup.peak is None or peak > rollup.peak.bytes:
            used = metrics.get("job.memory.used_bytes", 0)
            held = metrics.get("job.memory.unreclaimable_bytes")
            basis = "estimate" if metrics.get("job.memory.estimated") else "pss"
            if basis == "pss" and rollup.sources.get("job.memory.used") == "footprint":
                basis = "footprint"
            basis = "high_water_mark" if peak > used * _SPIKE else basis
            files, phase = None if held is None else used - held, self._entered or self.phase
            rollup.peak = Peak(t, peak, basis, files, self._riser[1], rollup.step, phase)

        if (files := self._mapped_files(metrics)) is not None:
            rollup.held_peak_bytes = max(rollup.held_peak_bytes or 0, peak - files)

        rollup.bucket_seconds = rollup.bucket_seconds or self.header.interval_seconds
        _raise(rollup.bucket_peaks, int(t / rollup.bucket_seconds), peak)
        if len(rollup.bucket_peaks) > _BUCKETS:
            narrow, rollup.bucket_peaks = rollup.bucket_peaks, {}
            rollup.bucket_seconds *= 2
            for bucket, highest in narrow.items():
                _raise(rollup.bucket_peaks, bucket // 2, highest)

    def _mapped_files(self, metrics: Metrics) -> float | None:
        """Once the job has gone, those that it had last."""
        names = "job.memory.used_bytes", "job.memory.unreclaimable_bytes"
        if names[0] not in metrics:
            metrics = {name: span.last for name, span in self.rollup.spans.items()}
        used, held = map(metrics.get, names)
        return None if used is None or held is None else used - held

    def _count_oom_kills(self, t: float, metrics: Metrics) -> None:
        """By the count of the job's cgroup, or the host's where there is none."""
        rollup, host, own = self.rollup, "host.paging.oom_kills", "cgroup.memory.oom_kills"
        name = own if own in metrics else host
        if name not in metrics:
            return
        kills = 0.0
        if name in rollup.spans:
            kills = metrics[name] - rollup.spans[name].last
        elif not rollup.samples and host in metrics and self.header.host_oom_kills is not None:
            kills = min(metrics[name], metrics[host] - self.header.host_oom_kills)
        if kills > 0:
            history.add_kills(rollup, t, int(kills), on_host=name == host)
            rollup.oom_kills, rollup.last_oom_kill = rollup.oom_kills + int(kills), t

    def _main_lives(self) -> bool:
        main = next(iter(self.rollup.lives.values()), None)  # it is always recorded first
        return main is not None and main.process.role == "main" and not main.exited

    def _add_rows(self, rows: format.Rows) -> None:
        for key, figures in format.each_row(rows):
            if (life := self.rollup.lives.get(key)) is None:
                continue
            rise = figures.get("peak_rss_bytes", 0) - life.highest.get("peak_rss_bytes", 0)
            if rise > self._riser[0]:
                self._riser = rise, life.process.pid
            history.add_row(life, rows.t, figures)
            for name in _HIGHEST:
                if (value := figures.get(name, -1)) > life.highest.get(name, -1):
                    life.highest[name] = value

    def _add_device_rows(self, rows: format.DeviceRows) -> None:
        seconds = max(0, rows.t - self.rollup.t)  # they come before their sample
        for key, metrics in format.each_row(rows):
            if life := self.rollup.devices.get(key):
                device_life.add_reading(life, metrics, seconds)
                history.add_device_row(life, rows.t, metrics)

    def _add_exit(self, record: format.Exit) -> None:
        rollup = self.rollup
        if (life := rollup.lives.get(record.id)) is None:
            return
        life.exited, life.exit_t = True, record.t
        life.last_phase = rollup.phases.get(life.process.pid)
        if life.process.role != "main":
            rollup.phases.pop(life.process.pid, None)
            history.add_exit(rollup, life)
            self._traced_ended.append(life)
            if len(self._traced_ended) > _ENDED_TRACES_KEPT:
                self._traced_ended.popleft().traces = {}
        if len(rollup.lives) >= self._forget_at:
            # A job may start millions of processes. Only the small ones are forgotten.
            lives = rollup.lives
            minor = [k for k, v in lives.items() if v.exited and v.process.role != "main"]
            minor.sort(key=lambda key: lives[key].highest.get("peak_rss_bytes", 0))
            for key in minor[:-_ENDED_LIVES_KEPT]:
                del lives[key]
                rollup.lives_left_out += 1
            self._forget_at = max(len(lives), _ENDED_LIVES_KEPT) + _FORGOTTEN_AT_ONCE


def _raise(peaks: dict[int, float], bucket: int, value: float) -> None:
    peaks[bucket] = max(value, peaks.get(bucket, value))
