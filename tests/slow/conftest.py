import functools
import importlib.util
import json

import pytest

from support import cannot_start, report
from support.guest import boot


@pytest.fixture
def frameworks():
    for name in ("torch", "lightning", "transformers", "wandb", "mlflow", "tensorboard"):
        if importlib.util.find_spec(name) is None:
            cannot_start(f"{name} is not installed; `make test-slow` installs it")


@pytest.fixture(scope="session")
def working_guest(tmp_path_factory):
    result = boot(tmp_path_factory.mktemp("trial"), "--", "true")
    if result.returncode:
        cannot_start(f"the guest does not boot: {result.stderr[-2000:]}")


@pytest.fixture(scope="module")
def ran(tmp_path_factory, working_guest, guests):
    """Gives a job's problems, the PIDs at fault, its exit status and stderr, and a folder.

    The module's fixture `guests` has the arguments of each guest, which boots when first asked for.
    """

    @functools.cache
    def booted(guest):
        folder = tmp_path_factory.mktemp(guest)
        return folder, boot(folder, *guests[guest])

    def results(guest, job):
        folder, result = booted(guest)
        assert (result.returncode, result.stdout) == (0, "")
        code, stderr = json.loads((folder / f"{job}.json").read_text())
        print(stderr)
        blamed = [int(path.read_text()) for path in folder.glob(f"{job}.pid")]
        problems = [f for f in report(folder / job)["findings"] if f["severity"] == "problem"]
        return problems, blamed, code, stderr, folder

    return results
