"""What `with runvitals.record() as folder` gives."""

import contextlib
from pathlib import Path, PosixPath
from typing import TYPE_CHECKING, Any

from runvitals.core.errors import InputError
from runvitals.views.results import Results

if TYPE_CHECKING:
    from runvitals.recording.load import Recording


class RecordedFolder(PosixPath, Results):
    """Its results are those of its own block, whatever else is recorded into the folder."""

    stream: str | None = None  # a path that is made from this one has its class, but no block

    def _reopen(self) -> "Recording":
        from runvitals.recording.load import Recording
        from runvitals.recording.parts import find_parts

        found = find_parts(str(self)) if self.stream else []
        parts = [part for part in found if part.header and part.header.stream == self.stream]
        if not parts:
            raise InputError(f"{self} holds no recording of this block")
        return Recording(str(self), parts)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Without a recording, as after a temporary folder has gone, it is shown as a path."""
        try:
            printer.text(self.summary.rstrip())
        except InputError:
            printer.text(repr(self))

    def _repr_html_(self) -> str | None:
        with contextlib.suppress(InputError):
            return super()._repr_html_()
        return None

    def __repr__(self) -> str:
        return repr(Path(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """A checkpoint that holds it can be loaded without runvitals."""
        return PosixPath, (str(self),)
