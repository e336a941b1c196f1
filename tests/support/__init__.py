"""Helpers for tests that drive real processes."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pytest

from support.in_process import call_main

MIB, GIB = 2**20, 2**30
PROJECT = Path(__file__).parents[2]
EXAMPLES = PROJECT / "examples"
RUNVITALS = Path(sys.executable).with_name("runvitals")
RUN = (RUNVITALS, "run", "-o", "out", "--interval", "0.05", "--")
PATIENCE_SECONDS = 60
# tests/quick names verbs here, since starting a Python takes longer than most of its tests.
IN_PROCESS_VERBS = set()


def cli(*arguments, **options):
    """What the command does. With any option of `subprocess.run`, it is always a real process."""
    if arguments and arguments[0] in IN_PROCESS_VERBS and not options:
        return call_main([*map(str, arguments)])
    return cli_process(*arguments, **options)


def cli_process(*arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": 120, **options}
    return subprocess.run([RUNVITALS, *map(str, arguments)], **options)


def python_in_pid_namespace(*arguments):
    """What Python prints as the first process of a new PID namespace."""
    unshare = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("no PID namespace can be made here")
    return subprocess.check_output([*unshare, sys.executable, *map(str, arguments)], text=True)


def run_python(script, *flags, **options):
    return cli("run", "-o", "out", *flags, "--", sys.executable, "-c", script, **options)


def cli_json(*arguments, **options):
    result = cli(*arguments, "--json", **options)
    said = re.sub(r"runvitals: reading .+, \d+%\n", "", result.stderr)  # on a slow machine
    assert (result.returncode, said) == (0, "")
    return json.loads(result.stdout)


def report(*arguments):
    return cli_json("report", *(arguments or ["out"]))


def warnings_in(stderr):
    return [line for line in stderr.splitlines() if line.startswith("runvitals: ")]


def assert_one_clear_line(result, *words, exit_code=2):
    assert (result.returncode, result.stdout) == (exit_code, "")
    [line] = result.stderr.splitlines()
    assert line.startswith("runvitals: ")
    for word in words:
        assert word in line


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def records(folder="out", kind=None):
    """What is on disk now, read without the product's reader."""
    found = []
    for path in sorted(Path(folder).glob("*.jsonl")):
        found += map(json.loads, path.read_bytes().split(b"\n")[:-1])
    return [record for record in found if kind in (None, record["kind"])]


def wait_for_samples(count=2, folder="out"):
    """Wait for more samples. The second is sure to have been begun after this call."""
    wanted = len(records(folder, "sample")) + count
    wait_for(lambda: len(records(folder, "sample")) >= wanted)


@contextlib.contextmanager
def recorder_stopped(folder="out"):
    """What happens in the block happens between two samples."""
    recorder = records(folder, "header")[0]["recorder"]["pid"]
    os.kill(recorder, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(recorder, signal.SIGCONT)


def summed(field, pids):
    """A line of smaps_rollup, summed over processes: the witness for the job's total."""
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.split(f"\n{field}:")[1].split()[0]) * 1024 for text in rollups)


def cannot_start(reason):
    """A slow tier that cannot start is skipped on a desk, and fails in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def in_own_process(test):
    """Run a test in a forked child: a job with no children, threads or state of ours yet."""

    @functools.wraps(test)
    def run_forked(*arguments, **options):
        failure = Path("failure.txt").absolute()
        if (pid := os.fork()) == 0:
            try:
                os.setsid()
                signal.alarm(2 * PATIENCE_SECONDS)
                test(*arguments, **options)
                os._exit(0)
            except BaseException:
                failure.write_text(traceback.format_exc())
            finally:
                os._exit(1)
        status = os.waitpid(pid, 0)[1]
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        if status:
            pytest.fail(failure.read_text() if failure.exists() else f"status {status}", False)

    return run_forked


class Puppet:
    """The test's end of `puppet.py`."""

    COMMAND = (sys.executable, Path(__file__).with_name("puppet.py"))

    def __init__(self, process):
        self.process = process
        self.pid = self("os.getpid()")

    def __call__(self, code):
        self.tell(code)
        reply = self.process.stdout.readline()
        assert reply, self.process.stderr.read()
        return json.loads(reply)

    def tell(self, code):
        print(json.dumps(code), file=self.process.stdin, flush=True)

    def finish(self):
        """Let the job end, and return its stderr and that of its wrapper."""
        return self.process.communicate(timeout=PATIENCE_SECONDS)[1]
