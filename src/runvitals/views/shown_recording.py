"""`runvitals.load()`, whose result can be printed, or shown in a notebook."""

import os
from typing import Any

from runvitals.core.errors import InputError
from runvitals.recording.load import Recording, locate
from runvitals.recording.parts import Part, find_parts
from runvitals.views.results import Results


class ShownRecording(Recording, Results):
    """It stays with its folder when the working folder changes, as after `%cd`."""

    def __init__(self, folder: str, parts: list[Part], run: int | None) -> None:
        super().__init__(folder, [p._replace(path=os.path.abspath(p.path)) for p in parts], run)
        self._real_folder = os.path.realpath(folder)

    def __repr__(self) -> str:
        name = self.folder + f":{self.run}" * bool(self.run)
        return f"runvitals.load({name!r})"

    def __str__(self) -> str:
        return self.summary

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(self.summary.rstrip())

    def _reopen(self) -> Recording:
        has_moved = os.path.realpath(self.folder) != self._real_folder
        folder = self._real_folder if has_moved else self.folder
        if not (parts := find_parts(folder)):
            raise InputError(f"{folder} no longer holds a recording")
        return Recording(folder, parts, self.run)


def load(folder: str | os.PathLike[str] | int | None = None) -> ShownRecording:
    """Open a finished, running or cut-off recording; by default, the latest under `.runvitals`.

    It is found by its folder, name or Slurm job's id. A final `:N` chooses one of several runs.
    """
    return ShownRecording(*locate(str(folder) if isinstance(folder, int) else folder))
