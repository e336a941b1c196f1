"""TensorBoard. Our events have a folder of their own, which it shows as a run."""

import contextlib
import os
import re
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from runvitals.export.sinks import DataPoint, JobDescription, Sink


class _EventFolder(Sink):
    def __init__(self, parent: str, label: str | None) -> None:
        name = "runvitals" if label is None else "runvitals-" + re.sub(r"[^\w.-]+", "-", label)
        if "://" not in parent:  # the job may change its working folder
            parent = os.path.abspath(os.path.expanduser(parent))
        self.address = os.path.join(parent, name)
        self._writer: Any = None

    def write(self, points: list[DataPoint]) -> None:
        writer, self._writer = self._writer or EventFileWriter(self.address), None
        try:
            for time, step, figures, *_ in points:
                values = [
                    Summary.Value(tag=f"runvitals/{name}", simple_value=value)
                    for name, value in figures.items()
                ]
                writer.add_event(Event(wall_time=time, step=step, summary=Summary(value=values)))
            writer.flush()
        except Exception:
            with contextlib.suppress(Exception):  # a writer that has failed once stays broken
                writer.close()
            raise
        self._writer = writer


class TensorboardLoopSink(_EventFolder):
    def __init__(self, folder: str | None, rank: int) -> None:
        super().__init__(folder or "runs", f"rank-{rank}" if rank else None)


class TensorboardJobSink(_EventFolder):
    def __init__(self, folder: str | None, job: JobDescription) -> None:
        super().__init__(folder or job.folder, f"{job.label}-{job.started}")

    def finish(self, *, has_failed: bool) -> None:
        if self._writer:
            self._writer.close()
