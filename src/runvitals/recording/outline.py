"""Tells when a stream of the first release ran, which is all that a table needs of its roll-up."""

from runvitals.recording.blocks import Wanted
from runvitals.recording.clients import may_wrap_a_recorder
from runvitals.recording.format import Cache, End, Header, ProcessRecord, SampleRecord
from runvitals.recording.reader import read_records
from runvitals.recording.rollup import Life
from runvitals.recording.stream import Stream, open_cache


def outline(header: Header, last_path: str) -> Stream | None:
    """Enough of it for `group_attempts`, with no sample folded. None if that may need more."""
    if header.version or header.job or header.format != 1:
        return None
    stream = Stream(header)
    for record in read_records(last_path, Wanted(("sample",))):
        match record:
            case SampleRecord():
                stream.rollup.t = record.t
            case ProcessRecord():
                stream.rollup.lives[record.id] = Life(record)
            case End():
                stream.rollup.end = record
            case Cache():
                stream.rollup = open_cache(record) or stream.rollup
    return stream if stream.rollup.t and not may_wrap_a_recorder(stream) else None
