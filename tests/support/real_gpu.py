"""Asks nvidia-smi."""

import shutil
import subprocess

import pytest


def smi(*fields, table="gpu"):
    command = ["nvidia-smi", f"--query-{table}={','.join(fields)}", "--format=csv,noheader,nounits"]
    result = subprocess.run(command, capture_output=True, text=True)
    return [line.split(", ") for line in result.stdout.splitlines() if not result.returncode]


NEEDS_A_GPU = pytest.mark.skipif(
    not shutil.which("nvidia-smi") or not smi("uuid"), reason="there is no NVIDIA GPU"
)
