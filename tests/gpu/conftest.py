import os

import pytest

from support.real_gpu import smi


@pytest.fixture(autouse=True)
def uuid(monkeypatch):
    """Of the first GPU that we were given, which is made the only one."""
    given = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    first = next(uuid for index, uuid in smi("index", "uuid") if given in (index, uuid))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", first)
    return first


@pytest.fixture
def torch_job(puppet):
    pytest.importorskip("torch")

    def start(*wrapper):
        job = puppet(*wrapper)
        job("import torch; gib = lambda n: torch.ones(n << 30, dtype=torch.uint8, device='cuda')")
        return job

    return start
