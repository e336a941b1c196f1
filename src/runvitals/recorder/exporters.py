"""Starts a process for each `--export`, which follows the recording until the recorder is done."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator

from runvitals.core.errors import reason_for
from runvitals.core.warn import warn_once
from runvitals.recorder.options import RecorderOptions
from runvitals.recording.writer import Writer

# It looks for modules where we do. The working folder may hold a `wandb` or `mlflow.py`.
_BOOTSTRAP = """\
import sys
sys.path[:] = sys.argv[2:]
from runvitals.recorder.export_process import main
main(sys.argv[1])
"""


@contextlib.contextmanager
def exporting(options: RecorderOptions, writer: Writer, *, quiet: bool) -> Iterator[None]:
    """Leaving the block waits for the processes. Each keeps to a deadline of its own."""
    paths = [path for path in sys.path if path not in ("", os.getcwd())]
    folder, stream = writer.folder and os.path.abspath(writer.folder), writer.stream.header.stream
    processes = []
    for tool, place in options.exports if folder else []:
        settings = json.dumps([tool, place, folder, stream, quiet])
        command = [sys.executable, "-c", _BOOTSTRAP, settings, *paths]
        try:
            # Its stdin closes when we are done, or die. Its session keeps Ctrl-C from it.
            process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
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
