"""Warns, as soon as it shows, that the job's work runs where we cannot measure it."""

from runvitals.core.warn import warn_once
from runvitals.recording.clients import find_handover
from runvitals.recording.stream import Stream

_EVERY_SAMPLE, _LATER_EVERY = 120, 30
_PATIENCE_SECONDS = 30  # a script may fetch its data through a client before it sets to work


def warn_of_handover(stream: Stream) -> None:
    samples = stream.rollup.samples
    if samples > _EVERY_SAMPLE and samples % _LATER_EVERY:
        return
    handover = find_handover(stream)
    if not handover or handover.is_recorded:
        return
    client = handover.client
    is_sure = handover.is_the_command or client.is_always_the_job
    if is_sure or stream.duration_seconds > _PATIENCE_SECONDS:
        warn_once("handover", f"{client.reason}, so that work is not measured. {client.advice}")
