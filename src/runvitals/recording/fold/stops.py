"""Folds the signs that a job was being stopped."""

from runvitals.recording.format import Record
from runvitals.recording.rollup import Rollup
from runvitals.recording.stops import SlurmOutput, StopRecord

_KEPT = 32


def add_event(rollup: Rollup, event: Record) -> None:
    if isinstance(event, StopRecord):
        rollup.stops = [*rollup.stops, event][-_KEPT:]
    elif isinstance(event, SlurmOutput):
        rollup.slurm_output = event
