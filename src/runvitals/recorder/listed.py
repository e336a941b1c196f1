"""Leaves the run's row for `runvitals list`, so that even the first list is quick."""

import contextlib
from collections.abc import Iterator

from runvitals.recorder.background import briefly
from runvitals.recording.writer import Writer
from runvitals.views.listing.cache import code_digest
from runvitals.views.listing.rows import leave_row


@contextlib.contextmanager
def leaving_a_row(writer: Writer) -> Iterator[None]:
    """The digest is taken first, since runvitals may be upgraded before the job ends."""
    has_digest = briefly(code_digest) is not None
    yield
    if has_digest:
        briefly(lambda: leave_row(writer))
