"""A real Slurm from tools/slurm, which stays up while tests give it one script after another."""

import itertools
import subprocess
import time
from pathlib import Path

from support import PROJECT, RUNVITALS, cannot_start

# The guest has no network, so scripts and their results pass through the folder that it shares.
_SERVE = """
mkdir scripts
exec 9<> <(:)
until [[ -e stop ]]; do
  for script in "$PWD"/scripts/*.sh; do
    [[ -e $script ]] && mv "$script" "$script.taken" || continue
    (bash -e "$script.taken" >"$script.out" 2>&1; echo $? >"$script.status") &
  done
  read -r -t 0.5 -u 9
done
exit 0
"""


class Slurm:
    """`options` are those of tools/slurm. Scripts find `runvitals` and `python` on their PATH."""

    def __init__(self, folder, *options):
        self.folder = folder
        self._numbers = itertools.count()
        command = [PROJECT / "tools" / "slurm", "--timeout", "7200", *options]
        with (folder / "guest.log").open("w") as log:
            self._guest = subprocess.Popen(
                [*command, "--", "bash", "-c", _SERVE],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        if not self._wait_for((self.folder / "scripts").exists, 900):
            self.__exit__()
            cannot_start(f"Slurm does not start: {(self.folder / 'guest.log').read_text()[-2000:]}")
        return self

    def __exit__(self, *_):
        (self.folder / "stop").touch()
        self._guest.wait()

    def enter_new_folder(self, monkeypatch):
        """Makes the test's working directory one that the guest shares."""
        folder = self.folder / f"test-{next(self._numbers)}"
        folder.mkdir()
        monkeypatch.chdir(folder)
        return self

    def shell(self, script, timeout=900):
        """Runs it under `bash -e` in the working directory, and gives its stdout and stderr."""
        path = self.folder / "scripts" / f"{next(self._numbers)}.sh"
        draft, output, status = (Path(f"{path}.{end}") for end in ("draft", "out", "status"))
        draft.write_text(f'PATH="{Path(RUNVITALS).parent}:$PATH"\ncd "{Path.cwd()}"\n{script}\n')
        draft.rename(path)
        has_ended = self._wait_for(lambda: status.exists() and status.read_text(), timeout)
        assert has_ended, output.read_text()
        assert status.read_text() == "0\n", output.read_text()
        return output.read_text()

    def _wait_for(self, condition, seconds):
        deadline = time.monotonic() + seconds
        while not condition() and self._guest.poll() is None and time.monotonic() < deadline:
            time.sleep(0.2)
        return condition()
