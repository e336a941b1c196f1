"""Writes recordings of made-up jobs through the real transcriber and writer."""

import os

from runvitals.core.snapshot import Origin
from runvitals.recorder.transcribe import Transcriber
from runvitals.recording import format
from runvitals.recording.folders import new_stream_name
from runvitals.recording.writer import Writer
from runvitals.sampling.sample import Sample
from runvitals.sources.processes import Reading

START = 1_700_000_000.0


def reading(pid=10, parent=1, **figures):
    role = "main" if parent == 1 else "worker"
    known = {"started_seconds": 1.0, "name": "python", "role": role}
    return Reading(pid=pid, parent_pid=parent, **known | figures)


class MadeUp:
    def __init__(self, folder="out", node="a", time=START, pid=10, part_bytes=1 << 20, **header):
        header = {
            "mode": "run",
            "interval_seconds": 1.0,
            "command": ["python", "train.py"],
            **header,
        }
        self.header = format.Header(
            format=1,
            stream=new_stream_name(node, header.get("sequence", 1)),
            part=0,
            node=node,
            pid=pid,
            time=time,
            **header,
        )
        self.writer = Writer(os.fspath(folder), self.header, part_bytes)
        self._transcriber = Transcriber(0.0)
        self.t = 0

    def samples(self, *totals, processes=None, metrics=None, devices=()):
        for total in totals:
            figures = {"job.memory.used_bytes": total, "job.memory.peak_bytes": total}
            figures |= {"job.memory.limit_bytes": 1000, **(metrics or {})}
            main = reading(self.header.pid, rss_bytes=total, peak_rss_bytes=total)
            sources = {"processes": Origin("procfs", 0.0, [])}
            sample = Sample(self.t, figures, processes or [main], {}, sources, [*devices])
            self.writer.write(self._transcriber.sample(sample, self.header.time + self.t))
            self.t += 1
        return self

    def end(self, how="exited", **facts):
        if how == "exited":
            facts.setdefault("exit_code", 0)
        self.writer.write([format.End(self.t - 0.5, how, **facts)])
        self.writer.close()
        return self
