"""The summary of a job that ended well before it was seen. It needs none of the analysis."""

from runvitals.core.units import duration
from runvitals.recording.naming import run_name
from runvitals.recording.stream import Stream
from runvitals.views.layout import labelled, paragraphs
from runvitals.views.limits import limit_label, no_process_seen


def unseen_summary(stream: Stream, folder: str | None) -> str:
    name, took = run_name(stream.header.name, stream.header.command), stream.duration_seconds
    limit = limit_label(
        stream.rollup.last("job.memory.limit_bytes"),
        stream.rollup.sources.get("job.memory.limit"),
        stream.limit_source("job.memory.limit"),
    )
    details = {"Memory": [no_process_seen(limit)], "Record": [folder or "not saved"]}
    headline = f"{name} ended with exit code 0 after {duration(took)}"
    return paragraphs([[headline], labelled(details)])
