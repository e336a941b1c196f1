"""Made-up recordings for the rules, folded in memory through the real transcriber."""

from runvitals.analysis.report import build_report
from runvitals.core.snapshot import Origin
from runvitals.recorder.transcribe import Transcriber
from runvitals.recording import format
from runvitals.recording.frames import Decoder
from runvitals.recording.stream import Stream, open_cache
from runvitals.sampling.sample import Sample

from support import GIB, MIB
from support.streams import START, reading

LIMIT = 8 * GIB
SOURCES = {"processes": "procfs", "deaths": "pidfd", "job.memory.limit": "cgroup v2 /job"}


def process(pid=10, mib=100, **figures):
    sizes = dict.fromkeys(["rss_bytes", "anonymous_bytes", "peak_rss_bytes"], int(mib * MIB))
    return reading(pid, 1 if pid == 10 else 10, **sizes | figures)


class Recording:
    """A job that is busy and has nothing wrong with it, until a test says otherwise."""

    def __init__(self, interval=1.0, sources=SOURCES, limit=LIMIT, node="a", pid=10, **header):
        header = format.Header(
            1, node, 0, node, "run", ["train.py"], pid, START, interval, **header
        )
        self.stream, self.limit, self.t = Stream(header), limit, 0.0
        self._sources = {topic: Origin(source, 0.0, []) for topic, source in sources.items()}
        self._transcriber, self._decoder = Transcriber(0.0), Decoder(header)

    def sample(self, *processes, count=1, devices=(), **changes):
        """Metrics are named with `__` for a dot. None takes one away."""
        for _ in range(count):
            self.t += self.stream.header.interval_seconds
            held = sum(each.anonymous_bytes for each in processes)
            metrics = {
                f"job.memory.{name}_bytes": held for name in ("used", "unreclaimable", "peak")
            }
            metrics |= {"job.cpu.used_seconds": self.t, "job.processes": len(processes)}
            metrics |= {"job.memory.limit_bytes": self.limit, "cgroup.memory.oom_kills": 0}
            metrics |= {"job.memory.headroom_bytes": max(0, self.limit - held)}
            metrics |= {name.replace("__", "."): value for name, value in changes.items()}
            known = {name: value for name, value in metrics.items() if value is not None}
            sample = Sample(self.t, known, list(processes), {}, self._sources, list(devices))
            self.add(*self._transcriber.sample(sample, START + self.t))
        return self

    def add(self, *records):
        for frame in self._decoder.decode(records):
            self.stream.add(frame)
        return self

    def dies(self, pid, cause=None, after=0.1, exit_code=None):
        return self.add(format.DeathRecord(self.t + after, pid, "python", 10, exit_code, cause))

    def end(self, code=0, signal=None, **changes):
        """With the last sample, which finds the job gone."""
        gone = {f"job__memory__{name}_bytes": None for name in ("used", "unreclaimable", "peak")}
        gone |= {"job__memory__headroom_bytes": None, "job__processes": None}
        self.sample(**gone | changes)
        if signal:
            return self.add(format.End(self.t - 0.05, "signalled", None, signal, signal.name))
        return self.add(format.End(self.t - 0.05, "exited", code))

    def report(self, *others):
        streams = [each.stream for each in (self, *others)]
        for stream in streams:  # as a later part of the file would open
            stream.rollup = open_cache(stream.cache())
        return build_report(streams, START + 10**7)

    def findings(self, *others):
        return [(each.severity, each.kind, *each.pids) for each in self.report(*others).findings]
