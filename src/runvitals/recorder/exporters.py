"""Starts a process for each `--export`, which follows the recording until the recorder is done."""

import json
import os
import subprocess
import sys

from runvitals.core.errors import reason_for
from runvitals.core.warn import warn_once
from runvitals.recorder.plan import RecorderOptions
from runvitals.recording.writer import Writer

# It looks for modules where we do. The working folder may hold a `wandb` or `mlflow.py`.
_BOOTSTRAP = """\
import sys
sys.path[:] = sys.argv[2:]
from runvitals.recorder.export_process import main
main(sys.argv[1])
"""


class Exporters:
    def __init__(self, plan: RecorderOptions, writer: Writer, *, quiet: bool) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        if writer.folder is None:
            return
        recording = os.path.abspath(writer.folder), writer.stream.header.stream
        paths = [path for path in sys.path if path not in ("", os.getcwd())]
        for tool, place in plan.exports:
            settings = json.dumps([tool, place, *recording, quiet])
            try:
                process = subprocess.Popen(
                    [sys.executable, "-c", _BOOTSTRAP, settings, *paths],
                    stdin=subprocess.PIPE,  # it closes when we are done, or die
                    start_new_session=True,  # Ctrl-C is for the job
                )
            except OSError as error:
                warn_once(tool, f"cannot export to {tool} ({reason_for(error)}); the job runs on")
            else:
                self._processes.append(process)

    def finish(self) -> None:
        """Each keeps to its own deadline."""
        for process in self._processes:
            if process.stdin:
                process.stdin.close()
        for process in self._processes:
            if process.wait():
                warn_once("exporter", "an exporter died; the local record is whole")
