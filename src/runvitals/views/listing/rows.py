"""Makes the rows of the list from recordings."""

import time

from runvitals.analysis.report import build_report
from runvitals.analysis.several import summarise_run
from runvitals.core.errors import reason_for
from runvitals.recording.load import Recording
from runvitals.recording.parts import find_parts
from runvitals.recording.runs import Run
from runvitals.recording.search import RunFolder, run_folders
from runvitals.recording.stream import Stream
from runvitals.recording.writer import Writer
from runvitals.views.listing.cache import ListedRun, keep

# Until then, Slurm's line may yet appear in the job's output, or a silent node be heard of again.
_SETTLING_SECONDS = 900


def read_runs(folder: RunFolder, recording: Recording | None = None) -> list[ListedRun] | str:
    """The runs of a folder's last attempt, or what is wrong.

    A `recording` that is given reads only what is new to it.
    """
    try:
        if recording:
            recording.refresh()
        recording = recording or Recording(folder.path, find_parts(folder.path))
        if not recording.runs:
            return recording.unreadable[0].what if recording.unreadable else []
        return _list_and_keep(folder, recording.runs, may_use_home=True)
    except Exception as error:  # one folder must not hide the others
        return reason_for(error)


def leave_row(writer: Writer) -> None:
    """Caches an ended recorder's row for the first `list`, if the folder has only its stream.

    It leaves the user's cache alone, which under sudo would come to belong to root.
    """
    stream = writer.stream
    is_final = writer.is_whole and _is_settled(stream, time.time())
    if not writer.saved_folder or not is_final:
        return
    folder = next(run_folders(writer.saved_folder), None)
    if folder and all(name.startswith(stream.header.stream) for name, _, _ in folder.files):
        _list_and_keep(folder, [[[stream]]], may_use_home=False)


def _list_and_keep(
    folder: RunFolder, attempts: list[list[Run]], *, may_use_home: bool
) -> list[ListedRun]:
    now, runs, rows = time.time(), attempts[-1], []
    for number, run in enumerate(runs, 1):
        report = build_report(run, now)
        row = ListedRun(
            name=report.name or "",
            folder=folder.path,
            job=run[0].header.job,
            run=number if len(runs) > 1 else None,
            attempts=len(attempts) if len(attempts) > 1 else None,
            start_time=report.start_time or run[0].header.time,
            duration_seconds=report.duration_seconds,
            outcome=report.outcome,
            step=report.step,
            peak_memory_bytes=report.peak_memory_bytes,
            commit=report.commit,
            labels=report.labels,
            problems=summarise_run(number, report).problems,
        )
        rows.append(row)
    is_running = any(row.outcome.kind == "running" for row in rows)
    if not is_running and all(_is_settled(stream, now) for run in runs for stream in run):
        keep(folder, rows, may_use_home=may_use_home)
    return rows


def _is_settled(stream: Stream, now: float) -> bool:
    """Whether only a change to its files could change its report."""
    if stream.is_being_written:
        return False
    is_over = stream.rollup.end is not None or stream.recorder_alive is False
    is_known = stream.rollup.slurm_output is None or stream.has_left_by_itself
    patience = _SETTLING_SECONDS + 10 * stream.header.interval_seconds
    return (is_over and is_known) or now - stream.end_time > patience
