"""Runs one job of the suite under `runvitals run`, here or in the guest."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from kit import SMALL_DISK

GUEST = Path(__file__).resolve().parents[2] / "tools/guest"
BIN = Path(sys.executable).parent
ENVIRONMENT = os.environ | {
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Several jobs run at once, so none may start a thread for every core.
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
# Under emulation the recorder takes so long to start that a job could end before it.
ONCE_RECORDING = 'until [ "$(find recording -type f -size +0 2>&-)" ]; do sleep 1; done; exec "$@"'
GRACE_SECONDS = 60  # from SIGTERM to SIGKILL. torchrun gives its ranks 30 of them.


def prepare(scratch, runvitals, needs_inputs):
    (scratch / "bin").mkdir()
    (scratch / "bin/runvitals").symlink_to(runvitals)  # for the jobs that call it themselves
    if needs_inputs:
        (scratch / "inputs").mkdir()
        make_inputs = [sys.executable, Path(__file__).with_name("inputs.py"), scratch / "inputs"]
        subprocess.run(make_inputs, env=ENVIRONMENT, check=True)


def stop_later(run, seconds, folder):
    """End a run as a scheduler would, some seconds after its job has stated the truth."""
    while run.poll() is None and not (folder / "answers.jsonl").exists():
        time.sleep(0.1)
    with contextlib.suppress(subprocess.TimeoutExpired):
        run.wait(seconds)
        return
    supervisor = psutil.Process(run.pid)
    processes = [supervisor, *supervisor.children(recursive=True)]
    run.terminate()
    (folder / "was_stopped").touch()
    with contextlib.suppress(subprocess.TimeoutExpired):
        run.wait(GRACE_SECONDS)
    for process in processes:  # a hung worker may outlive its parent
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def in_guest(command, disk, variables):
    """The command, run in the guest with a small tmpfs, so that no real disk is ever filled."""
    script = f"mkdir -p {SMALL_DISK} && mount -t tmpfs -o {disk} scratch {SMALL_DISK} && exec "
    settings = [f"{name}={value}" for name, value in variables.items()]
    script += shlex.join(["env", *settings, *map(str, command)])
    return [GUEST, "--timeout", "600", "--", "bash", "-c", script]


def record(job, folder, runvitals, scratch):
    """Leave the recording, the output, the exit code and any truth of one run in the folder."""
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    wait = ["bash", "-c", ONCE_RECORDING, "bash"] if job.disk else []
    command = [runvitals, "run", "-o", folder / "recording", "--", *wait, *job.command]
    variables = {
        "PATH": os.pathsep.join(map(str, [scratch / "bin", BIN, os.environ["PATH"]])),
        "SUITE_TRUTH": str(folder / "truth.json"),
        "SUITE_ANSWERS": str(folder / "answers.jsonl"),
        "HF_HUB_OFFLINE": "1",  # inputs.py has downloaded the models
    }
    with tempfile.TemporaryDirectory(dir=scratch) as cwd, open(folder / "output", "w") as output:
        Path(cwd, "inputs").symlink_to(scratch / "inputs")
        if job.script:
            Path(cwd, "job.sh").write_text(job.script)
        run = subprocess.Popen(
            in_guest(command, job.disk, variables) if job.disk else command,
            cwd=folder if job.disk else cwd,  # the guest keeps only what is written there
            env=ENVIRONMENT | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        if job.stop_after:
            stop_later(run, job.stop_after, folder)
        run.wait()
    (folder / "exit_code").write_text(str(run.returncode))
