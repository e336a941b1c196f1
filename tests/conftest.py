import contextlib
import os
import signal
import subprocess
import sys

import pytest

# Containers often forbid bytecode. Each of the many Pythons that the tests start would then compile
# the package again, which takes longer than most tests.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

pytest.register_assert_rewrite("support")

from support import Puppet  # noqa: E402

INHERITED = ("SLURM", "OMPI_", "TORCHELASTIC_", "RUNVITALS_", "RANK", "LOCAL_RANK")
INHERITED += ("WANDB_", "MLFLOW_", "OTEL_")
OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "SLURM_CONF": os.devnull,  # an installed squeue finds no cluster to ask about a made-up job
}


@pytest.fixture(autouse=True, scope="session")
def no_ignored_signals():
    """In the background or under nohup we inherit some, and would pass them on to every job."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("runvitals.core.warn._given", set())
    for name in [name for name in os.environ if name.startswith(INHERITED)]:
        monkeypatch.delenv(name)
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=["procfs", "psutil"])
def source(request, monkeypatch, clean_surroundings):
    """Runs a test with the direct readers, and again with them switched off."""
    if request.param == "psutil":
        monkeypatch.setenv("RUNVITALS_SOURCE", "psutil")
    return request.param


@pytest.fixture
def start():
    """Starts a command in a process group of its own, which is killed after the test."""
    started = []

    def start(*command, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        options = {"text": True, "start_new_session": True, **pipes, **options}
        started.append(subprocess.Popen(list(map(str, command)), **options))
        return started[-1]

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError), process:
            pass


@pytest.fixture
def puppet(start):
    """Starts a Python job that does as it is told, under a wrapper command if one is given."""
    return lambda *wrapper, **options: Puppet(start(*wrapper, *Puppet.COMMAND, **options))
