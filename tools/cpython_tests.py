"""Runs CPython's own tests with and without `runvitals run`, and compares each case's result.

Each Python needs its `test` package. The project is installed for real in a scratch environment,
so that the Pythons which the tests start with `-I` or `-E` have the probe too.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

PROJECT = Path(__file__).parents[1]
MODULES = """
    test_thread test_threading test_threading_local test_fork1 test_wait4 test_signal test_atexit
    test_gc test_sys test_os test_posix test_exceptions test_traceback test_faulthandler
    test_multiprocessing_fork
"""
TIMEOUT_SECONDS = 900
# faulthandler lists every thread from C, so no Python thread can stay out of its dumps.
LISTS_THE_PROBE = "failure, as faulthandler lists the probe's thread"


def install(python, folder):
    subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", PROJECT], check=True)


def default_modules(folder):
    """Python 3.15 has moved `test_posix` into `test_os`."""
    command = [folder / "venv/bin/python", "-c", "import test.test_os.test_posix"]
    is_moved = subprocess.run(command, capture_output=True).returncode == 0
    return [name for name in MODULES.split() if not (is_moved and name == "test_posix")]


def start(folder, module, label, *wrapper):
    (work := folder / f"{module}-{label}").mkdir()
    tests = [folder / "venv/bin/python", "-m", "test", "--fail-env-changed", "-W", module]
    tests += ["--timeout", str(TIMEOUT_SECONDS), "--junit-xml", work / "results.xml"]
    with open(work / "log", "w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        return work, subprocess.Popen([*wrapper, *tests], cwd=work, **streams)


def results(work, process):
    """Each case's outcome. The module's exit code also tells of a crash, or of a leaked thread."""
    outcomes = {"exit code": process.wait()}
    if (path := work / "results.xml").exists():
        for case in ElementTree.parse(path).iter("testcase"):
            ends = [each.tag for each in case if each.tag in ("failure", "error", "skipped")]
            outcomes[name := case.get("name")] = ends[0] if ends else "passed"
            if ends and ".test_faulthandler." in name and " in _serve" in "".join(case.itertext()):
                outcomes[name] = LISTS_THE_PROBE
    return outcomes


def compare(folder, module):
    """Prints the cases that end differently, and tells whether any does so for a new reason."""
    run = [folder / "venv/bin/runvitals", "run", "--quiet", "-o", "recording", "--"]
    started = start(folder, module, "plain"), start(folder, module, "run", *run)
    plain, probed = (results(*each) for each in started)
    if len(plain) == 1:
        sys.exit(f"{module} did not run:\n{(started[0][0] / 'log').read_text()}")
    different = sorted(name for name in plain | probed if plain.get(name) != probed.get(name))
    passed = list(plain.values()).count("passed")
    print(f"{module}: {len(plain) - 1} cases, {passed} pass without `run`", flush=True)
    for name in different:
        print(f"  {name}: {plain.get(name)}, but under `run` {probed.get(name)}", flush=True)
    cases = [name for name in different if name != "exit code"] or different
    return any(probed.get(name) != LISTS_THE_PROBE for name in cases)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("modules", nargs="*")
    parser.add_argument("--keep", type=Path, help="leave the logs in this new folder")
    options = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGQUIT):  # in the background, the tests would ignore them
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.keep or scratch).absolute()
        install(options.python, folder)
        modules = options.modules or default_modules(folder)
        return any([compare(folder, module) for module in modules])  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
