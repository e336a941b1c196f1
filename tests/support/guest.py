"""Boots tools/guest with a limit of 256 MiB."""

import subprocess

from support import PROJECT


def boot(folder, *arguments):
    command = [PROJECT / "tools" / "guest", "--limit", "256M", "--timeout", "900", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)
