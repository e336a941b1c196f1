import importlib.util

import pytest

from support import cannot_start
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
