"""Tries the ways into a job on a small Python of this environment, as a recording would."""

import contextlib
import os
import subprocess
import sys

from runvitals.doctor.ways_in import Trial
from runvitals.injob.channel import VARIABLE, Channel
from runvitals.injob.probe import ptrace
from runvitals.injob.probe.client import ask_for_stacks
from runvitals.injob.probe.folder import folders_of
from runvitals.recorder.control import is_readable
from runvitals.sources import py_spy
from runvitals.sources.errors import Unavailable

_JOB = "import sys; print('runvitals.injob.probe.lifecycle' in sys.modules, flush=True); input()"
_PATIENCE_SECONDS = 10


def try_ways_in() -> Trial:
    trial = Trial(sys.executable, sys.platform, ptrace.scope(), os.path.isfile("/dev/fd/2"))
    with contextlib.ExitStack() as cleanup:
        if channel := Channel.create(probe=True):
            cleanup.callback(channel.close)
        folders = folders_of(channel.path if channel else "")
        trial.has_folder = bool(folders)
        for folder in folders:
            ptrace.become_tracer(folder)
        try:
            job = subprocess.Popen(
                [sys.executable, "-c", _JOB],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {VARIABLE: channel.path if channel else ""},
                preexec_fn=(lambda: ptrace.admit_tracer(folders[0])) if folders else None,
            )
        except OSError as error:
            trial.start_failure = error.strerror
            return trial
        cleanup.enter_context(job)
        cleanup.callback(job.kill)
        if job.stdout and is_readable(job.stdout.fileno(), _PATIENCE_SECONDS):
            trial.probe_loads = job.stdout.readline().strip() == b"True"
        trial.probe_answers = bool(ask_for_stacks([job.pid], folders, _PATIENCE_SECONDS))
        try:
            py_spy.read_stacks(job.pid, _PATIENCE_SECONDS)
        except Unavailable as error:
            trial.py_spy_failure = error.code, str(error)
    return trial
