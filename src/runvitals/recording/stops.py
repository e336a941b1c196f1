"""The records of a job's being told to stop, and of where its scheduler would say why."""

import msgspec

from runvitals.recording.format import Seconds, Timed
from runvitals.recording.series import Whole


class SlurmNotice(msgspec.Struct, omit_defaults=True):
    """What Slurm wrote into the job's output as it ended the job."""

    # time_limit, preemption, requeue, node_failure, task_failure, memory, cancelled, step_cancelled
    reason: str
    line: str
    counted_bytes: Whole | None = None  # for `memory`, where the line gives them
    limit_bytes: Whole | None = None


class StopRecord(Timed, tag="stop"):
    """A sign that the job was being stopped. It may have carried on all the same."""

    signal: str | None = None  # that `run` received
    script_ended: bool = False  # the batch script did, upon which Slurm kills all that is left
    notice: SlurmNotice | None = None


class SlurmOutput(Timed, tag="slurm_output"):
    """The file that has the batch script's stderr."""

    path: str
    job: str
    step: str | None = None
    utc_offset_seconds: Seconds = 0  # Slurm's lines give the node's local time


RECORDS = (StopRecord, SlurmOutput)
