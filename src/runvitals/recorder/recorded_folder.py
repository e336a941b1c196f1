"""What `with runvitals.record() as folder` gives."""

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
        from runvitals.recording.load import Recording, find_parts

        parts = [p for p in find_parts(str(self)) if p.header and p.header.stream == self.stream]
        if not parts:
            raise InputError(f"{self} holds no recording of this block")
        return Recording(str(self), parts)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(self.summary.rstrip() if self.stream else repr(self))

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self.stream else None

    def __repr__(self) -> str:
        return repr(Path(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """A checkpoint that holds it can be loaded without runvitals."""
        return PosixPath, (str(self),)
