"""`runvitals.snapshot()`, whose result can be printed, or shown in a notebook."""

import os
from typing import Any

import msgspec

from runvitals.core import snapshot as plain
from runvitals.sampling.snapshot import take_snapshot


class Snapshot(plain.Snapshot, kw_only=True):
    def __str__(self) -> str:
        from runvitals.views.console import as_text
        from runvitals.views.snapshot_table import snapshot_tables

        return as_text(*snapshot_tables(self))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from runvitals.views.console import as_html
        from runvitals.views.snapshot_table import snapshot_tables

        return "".join(map(as_html, snapshot_tables(self)))


def snapshot(pid: int | None = None, root: str | os.PathLike[str] | None = None) -> Snapshot:
    """Read the machine, the cgroups, and the process tree under `pid` (by default, the caller).

    With `root`, read a copy of /proc and /sys in that folder, and nothing of this machine.
    Rates cover the time since the last snapshot of the same job, so the first has none.
    Each call reads PSS, which is costly for a large job: in a training loop, use `tracker()`.
    """
    return Snapshot(**msgspec.structs.asdict(take_snapshot(pid, root, with_job=True)))
