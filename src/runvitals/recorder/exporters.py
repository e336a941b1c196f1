"""A process for each `--export`. The recording is its queue, so an outage loses little."""

import contextlib
import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

from runvitals.analysis.outcome import outcome_of
from runvitals.core.errors import reason_for
from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_on_error, warn_once
from runvitals.export.outbox import Outbox
from runvitals.export.recorded import readings
from runvitals.export.sinks import DataPoint, JobDescription
from runvitals.export.targets import Target
from runvitals.injob.channel import VARIABLE
from runvitals.injob.ranks import rank_and_is_first_on_node
from runvitals.recorder.exported_findings import with_findings
from runvitals.recorder.options import EXPORT_SECONDS, RecorderOptions
from runvitals.recording.cursor import follow
from runvitals.recording.format import Header
from runvitals.recording.naming import run_name
from runvitals.recording.stream import Stream
from runvitals.recording.writer import Writer
from runvitals.sources import launcher
from runvitals.sources.linux import own_process

_POLL_SECONDS = 0.5
_READ_AHEAD = 200
_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}

# It looks for modules where we do. The working folder may hold a `wandb` or `mlflow.py`.
_BOOTSTRAP = """\
import sys
sys.path[:] = sys.argv[2:]
from runvitals.recorder.exporters import main
main(sys.argv[1])
"""


@contextlib.contextmanager
def exporting(options: RecorderOptions, writer: Writer, *, quiet: bool) -> Iterator[None]:
    """Leaving the block waits for the processes. Each keeps to a deadline of its own."""
    paths = [path for path in sys.path if path not in ("", os.getcwd())]
    folder, stream = writer.folder and os.path.abspath(writer.folder), writer.stream.header.stream
    unprobed = {name: value for name, value in os.environ.items() if name != VARIABLE}
    processes = []
    for tool, place in options.exports if folder else []:
        settings = json.dumps([tool, place, folder, stream, quiet])
        command = [sys.executable, "-c", _BOOTSTRAP, settings, *paths]
        try:
            # Its stdin closes when we are done, or die. Its session keeps Ctrl-C from it.
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, env=unprobed, start_new_session=True
            )
            processes.append(process)
        except OSError as error:
            warn_once(tool, f"cannot export to {tool} ({reason_for(error)}); the job runs on")
    try:
        yield
    finally:
        for pipe in filter(None, (process.stdin for process in processes)):
            pipe.close()
        for process in processes:
            if process.wait():
                warn_once("exporter", "an exporter died; the local record is whole")


def main(settings: str) -> None:
    tool, place, folder, stream, quiet = json.loads(settings)
    target = Target(tool, place)
    own_process.take_own_name()
    own_process.raise_oom_score()
    _silence_all_but_our_warnings()
    for name, value in _NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
    is_over = threading.Event()
    start_thread("runvitals-deadline", _keep_deadline, target, is_over)
    with warn_on_error(f"the export to {target.title} failed"):
        _export(target, folder, stream, is_over, quiet=quiet)


def _export(
    target: Target, folder: str, name: str, is_over: threading.Event, *, quiet: bool
) -> None:
    if not (followed := follow(folder, name, lambda: not is_over.wait(_POLL_SECONDS))):
        return  # the recorder has said why there is no record
    header, frames = followed
    run = target.sink_class("JobSink")(target.location, _describe(header, folder))

    def write(batch: list[DataPoint]) -> None:
        run.write(batch)
        if run.address and not quiet:
            warn_once("address", f"exporting to {target.title}: {run.address}")

    stream, is_first = Stream(header), rank_and_is_first_on_node()[1]
    points = readings(stream, frames, speaks_for_node=is_first, for_findings=run.takes_findings)
    if run.takes_findings:
        points = with_findings(points, stream, folder, speaks_for_node=is_first)
    outbox = Outbox(target.title, write, run.batch, tries_again=run.tries_again)
    for reading in points:
        while len(outbox) >= _READ_AHEAD and not (is_over.is_set() and outbox.is_down):
            time.sleep(0.05)
        outbox.put(reading)
    outbox.close(threading.TIMEOUT_MAX)  # `_keep_deadline` alone limits the wait, and says why
    run.finish(has_failed=outcome_of(stream, time.time()).kind != "ok")


def _describe(header: Header, folder: str) -> JobDescription:
    rank = launcher.rank(os.environ)
    label = f"{header.node}-rank-{rank.number}" if rank and rank.local else header.node
    started = time.strftime("%Y%m%d-%H%M%S", time.localtime(header.time))
    return JobDescription(run_name(header.name, header.command), label, started, folder, header)


def _silence_all_but_our_warnings() -> None:
    """The tools' banners would land in the job's log, and their helpers would hold it open."""
    ours = logging.getLogger("runvitals")
    ours.addHandler(logging.StreamHandler(open(os.dup(2), "w", errors="replace")))  # noqa: SIM115
    ours.propagate = False
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)


def _keep_deadline(target: Target, is_over: threading.Event) -> None:
    os.read(0, 1)
    is_over.set()
    time.sleep(EXPORT_SECONDS)
    warn_once("late", f"{target.title} does not answer, so its copy is cut short")
    os._exit(0)
