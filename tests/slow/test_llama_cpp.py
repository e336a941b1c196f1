"""The real llama.cpp, started with the flags that we emit, allocates what we planned."""

import re
import shutil
import subprocess

import pytest

from support import MIB, cannot_start, cli, cli_json
from support.gguf_models import write_model


def allocated(flags):
    """The server's buffers in bytes, by kind. It may lose the end of its log if it exits."""
    if not shutil.which("llama-server"):
        cannot_start("llama.cpp is not installed")
    command = ["llama-server", "-m", "m.gguf", *flags, "--host", "./server.sock", "--offline", "-v"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    log = ""
    with subprocess.Popen([*command, "-t", "1", "--no-warmup"], **options) as server:
        try:
            for line in server.stdout:
                log += line
                if "server is listening" in line:
                    break
            else:
                pytest.fail(log[-3000:])
        finally:
            server.kill()
    # It first loads the model without allocating, to see whether it fits.
    log = log.rpartition("loading model tensors")[2]
    found = re.findall(r"(model|KV|RS|compute) buffer size = *([\d.]+) MiB", log)
    kinds = {"weights": ["model"], "cache": ["KV", "RS"], "working": ["compute"]}
    return {k: sum(float(n) for kind, n in found if kind in own) * MIB for k, own in kinds.items()}


@pytest.mark.parametrize(
    ("architecture", "sizes", "wish"),
    [
        ("llama", {}, "--context 30000"),
        ("llama", {"words": 49000, "tied": True}, "--context 3000 --batch 3 --cache-type q8"),
        ("gemma3", {"layers": 13, "window": 700, "tied": True}, "--context 9000 --batch 2"),
        ("gemma3", {"inner": 3072}, "--context 1100 --cache-type q4"),
        ("gemma4", {"layers": 9, "tied": True}, "--context 12000"),
        ("gpt-oss", {"window": 128, "used": 4}, "--context 20000"),
        ("deepseek2", {"heads": 8, "layers": 3}, "--context 6000 --batch 2"),
        ("glm4moe", {}, "--context 5000"),
        ("qwen3next", {"layers": 8}, "--context 7000 --batch 3"),
        ("lfm2", {"tied": True}, "--context 10000 --batch 2"),
        ("mamba2", {}, "--context 4000 --batch 4"),
    ],
)
def test_the_buffers_are_as_planned(architecture, sizes, wish):
    place = "place", "--node=a=8GiB", "--model", write_model(architecture, **sizes), *wish.split()
    plan, real = cli_json(*place), allocated(cli(*place, "--emit=llama.cpp").stdout.split())
    assert plan["weights_bytes"] == pytest.approx(real["weights"], rel=0.01)
    assert plan["cache_bytes"] == pytest.approx(real["cache"], rel=0.01)
    assert plan["working_bytes"] == pytest.approx(real["working"], rel=0.2)
