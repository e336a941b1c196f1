"""Installs on each Python in $PYTHONS, with the oldest and the newest dependencies."""

import json
import os
import shutil
import sys

import pytest

from support import EXAMPLES
from support.installs import call, copy_project, git_url, try_the_install, wheel

UV = (sys.executable, "-m", "uv")
LIGHT_EXTRAS = ("cluster", "gguf", "hub", "otlp", "pandas", "ui")
USES_THE_EXTRAS = """
import runvitals, runvitals.cluster.server, runvitals.placement.hub, runvitals.views.top.app
import gguf, opentelemetry.exporter.otlp.proto.grpc.metric_exporter
print(len(runvitals.load("demo").to_pandas()))
"""


def dependencies(resolution, *extras):
    """Of those that have a wheel for this Python, since few old releases build on a new one."""
    flags = [f"--resolution={resolution}", "--only-binary=:all:", "--python=venv/bin/python"]
    flags += [f"--extra={extra}" for extra in extras]
    pins = call(*UV, "pip", "compile", "checkout/pyproject.toml", *flags, "--no-header").split()
    return [pin for pin in pins if "==" in pin]


def install(*requirements):
    call(*UV, "pip", "install", "--python=venv/bin/python", *requirements)


@pytest.mark.parametrize("python", os.environ.get("PYTHONS", sys.executable).split())
@pytest.mark.parametrize(
    ("package", "resolution"),
    [(wheel, "lowest-direct"), (git_url, "lowest-direct"), (wheel, "highest")],
)
def test_the_main_job(python, package, resolution, start):
    checkout = copy_project()
    call(python, "-m", "venv", "--without-pip", "venv")
    with_extras = dependencies(resolution, *LIGHT_EXTRAS)
    install(package(checkout), *dependencies(resolution))  # an extra may need a newer rich
    shutil.rmtree(checkout)
    try_the_install(start)

    demo = shutil.copy(EXAMPLES / "demo.py", ".")
    run = start("venv/bin/runvitals", "run", "-o", "demo", "--", "venv/bin/python", demo)
    summary = run.communicate()[1]
    assert (run.returncode, "runvitals: " in summary) == (0, False), summary
    findings = json.loads(call("venv/bin/runvitals", "report", "demo", "--json"))["findings"]
    assert "memory_growth" in [finding["kind"] for finding in findings]
    assert "demo.py" in call("venv/bin/runvitals", "list", ".")

    install(*with_extras)
    if any(pin.startswith("pandas==1.") for pin in with_extras):
        install("numpy<2")  # which it needs, and does not declare
    assert "Plotly.react" in call("venv/bin/runvitals", "report", "demo", "--html", "-")
    assert "demo.py" in call("venv/bin/runvitals", "top", "demo")
    assert int(call("venv/bin/python", "-c", USES_THE_EXTRAS)) > 1
