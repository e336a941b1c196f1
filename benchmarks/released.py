"""The first release, for benchmarks that measure against it."""

import compileall
import os
import subprocess
from pathlib import Path

COMMIT = "38e4192"
_PROJECT = Path(__file__).parent.parent


def environment(folder):
    """Unpacks the release there. A Python started with the result imports it as `runvitals`."""
    archive = subprocess.check_output(["git", "archive", COMMIT, "src"], cwd=_PROJECT)
    os.makedirs(folder, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(source := Path(folder, "src").absolute(), quiet=1)
    return os.environ | {"PYTHONPATH": str(source)}
