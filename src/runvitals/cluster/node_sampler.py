"""Samples the node on a thread, so that clients and sampling never wait for each other."""

import math
import os
import threading
import time

import msgspec

from runvitals.cluster.state import HEADROOM
from runvitals.core.codes import LimitSource
from runvitals.core.errors import reason_for
from runvitals.core.snapshot import Origin, Snapshot
from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_once
from runvitals.sampling.limits import host_limit
from runvitals.sampling.sample import Sample
from runvitals.sampling.sampler import Profile, open_sampler
from runvitals.sampling.snapshot import publish
from runvitals.sources.nvidia.maker import make_way_for_resets
from runvitals.sources.processes import Job

_FIRST_SAMPLE_SECONDS = 5
_RESET_PAUSE_SAMPLES, _RESET_PAUSE_SECONDS = 60, 60  # whichever is shorter
_LIMIT = "job.memory.limit_bytes"


class NodeSampler:
    """Starts at once. `scope` and `most_bytes` say which memory the node offers."""

    def __init__(self, name: str, scope: str, most_bytes: int | None, interval: float) -> None:
        self.name, self.scope, self.most_bytes, self.interval = name, scope, most_bytes, interval
        self._latest: tuple[Sample, float] | None = None
        self._has_sampled = threading.Event()
        start_thread("runvitals-sampler", self._run)
        self._has_sampled.wait(_FIRST_SAMPLE_SECONDS)

    @property
    def age_seconds(self) -> float:
        return time.monotonic() - self._latest[0].monotonic if self._latest else math.inf

    def snapshot(self) -> Snapshot | None:
        """The latest, with its ages as they are now."""
        if self._latest is None:
            return None
        sample, taken = self._latest
        snapshot, age = publish(self.name, sample), time.monotonic() - sample.monotonic
        snapshot.time = taken
        snapshot.sources = {
            topic: msgspec.structs.replace(origin, age_seconds=round(origin.age_seconds + age, 2))
            for topic, origin in sample.sources.items()
        }
        return snapshot

    def _run(self) -> None:
        interval, due = self.interval, time.monotonic()
        make_way_for_resets(min(_RESET_PAUSE_SAMPLES * interval, _RESET_PAUSE_SECONDS))
        sampler = open_sampler(Profile(Job(os.getpid()), interval, processes=False))
        while True:
            try:
                sample = sampler.sample()
                _limit_to(self.scope, self.most_bytes, sample)
                self._latest = sample, time.time()
            except Exception as error:
                warn_once("sample", f"a sample failed ({reason_for(error)})")
            self._has_sampled.set()
            due += interval * ((time.monotonic() - due) // interval + 1)
            time.sleep(max(0, due - time.monotonic()))


def _limit_to(scope: str, most_bytes: int | None, sample: Sample) -> None:
    metrics = sample.metrics
    if scope == "host":  # the agent's own cgroup says nothing of the node
        for name in [name for name in metrics if name.startswith(("cgroup.", "job."))]:
            del metrics[name]
            sample.reasons[name] = "the agent's scope is the host"
        for topic in [topic for topic in sample.sources if topic.startswith(("cgroup.", "job."))]:
            del sample.sources[topic]
        if host := host_limit(metrics):
            host.add_to(sample, [])
        if cores := metrics.get("host.cpu.total_cores"):
            metrics["job.cpu.limit_cores"] = cores
    if most_bytes is not None and metrics.get(_LIMIT, 0) > most_bytes:
        origin = Origin("--max-memory", 0.0, [], code=LimitSource.OPTION)
        sample.sources["job.memory.limit"] = origin
        for name in metrics.keys() & {_LIMIT, HEADROOM}:
            metrics[name] = min(metrics[name], most_bytes)
