"""Fuzz our parsers with atheris, one after another. It stops at the first fault.

    pip install atheris --editable '.[test]'
    python tools/fuzz.py [--seconds 20] [TARGET ...]
    python tools/fuzz.py TARGET --replay FILE

The targets are in tests/support/parsers.py. An input that fails, or takes seconds, is
left in a temporary folder.
"""

import argparse
import logging
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import atheris

MOST_CPU_SECONDS = 2  # for one input of up to 32 KiB, under instrumentation

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))


def fuzz(name, seconds):
    with atheris.instrument_imports(include=["runvitals"]):
        from support.damage import damaged, stretched
        from support.parsers import TARGETS

        target = TARGETS[name]
        os.mkdir("corpus")
        for number, seed in enumerate(target.seeds()):
            Path("corpus", str(number)).write_bytes(seed)
            target.check(seed)  # which imports the rest, while that is still instrumented

    def check(data):
        started = time.process_time()
        target.check(data)
        assert (spent := time.process_time() - started) < MOST_CPU_SECONDS, f"it took {spent:.1f} s"

    def mutate(data, most_bytes, seed):
        if seed % 20 == 0:
            return stretched(data, random.Random(seed), most_bytes)
        if seed % 2:
            return atheris.Mutate(data, most_bytes)
        return damaged(data, random.Random(seed))[:most_bytes]

    flags = [f"-max_total_time={seconds}", "-max_len=32768", "-timeout=60", "-rss_limit_mb=2000"]
    flags += ["-verbosity=0", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], "corpus", *flags], check, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: all")
    parser.add_argument("--seconds", type=int, default=20, help="for each target")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check only this input")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if options.here:  # libFuzzer ends its process, so each target has one of its own
        return fuzz(options.targets[0], options.seconds)

    from support.parsers import TARGETS

    if not set(options.targets) <= TARGETS.keys():
        parser.error(f"the targets are {', '.join(TARGETS)}")
    script, replayed = os.path.abspath(__file__), options.replay and options.replay.read_bytes()
    for name in options.targets or TARGETS:
        os.chdir(folder := tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
        print(f"== {name}, in {folder}", flush=True)
        command = [sys.executable, script, name, f"--seconds={options.seconds}", "--here"]
        if options.replay:
            TARGETS[name].check(replayed)
        elif subprocess.run(command).returncode:
            sys.exit(f"{name} has a fault; its input is in {folder}")
        shutil.rmtree(folder)
    return None


if __name__ == "__main__":
    main()
