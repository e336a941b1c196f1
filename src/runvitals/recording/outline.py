"""Cheap stand-ins for roll-ups, for `to_pandas()`, which only has to group streams into runs."""

import msgspec

from runvitals.recording.blocks import Wanted
from runvitals.recording.bookmark import Bookmark
from runvitals.recording.clients import may_wrap_a_recorder
from runvitals.recording.format import Cache, End, Header, ProcessRecord, SampleRecord
from runvitals.recording.reader import read_records
from runvitals.recording.rollup import Life, Rollup
from runvitals.recording.series import Trace
from runvitals.recording.stream import Stream, open_cache


class _Life(Life):
    # Under another name, the decoder skips the stored field.
    traces: dict[str, Trace] = msgspec.field(default_factory=dict, name="never stored")


class _Rollup(Rollup):
    lives: dict[int, _Life] = {}  # type: ignore[assignment]


class BriefBookmark(Bookmark):
    """Without the series of its processes, which are most of it."""

    rollup: _Rollup


def outline(header: Header, last_path: str) -> Stream | None:
    """A stream of the first release, with enough for `group_attempts`. None if that needs more."""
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
