"""What the first release pickled, as a checkpoint may hold it. Each loads in a new interpreter."""

import subprocess
import sys

import pytest

from support import PROJECT

RELEASED = PROJECT / "tests" / "fixtures" / "released"
START = """
import pickle, sys
old = pickle.load(open(sys.argv[1], "rb"))
import json, msgspec, runvitals

def assert_alike(old, new):
    '''It has all of today's attributes, at every depth.'''
    assert type(old) is type(new), (old, new)
    for name, value in vars(new).items():
        held = vars(old)[name]
        if type(value).__module__.startswith("runvitals.") and hasattr(value, "__dict__"):
            assert_alike(held, value)
"""
CHECKS = {
    "snapshot": """
stored = json.load(open(sys.argv[2]))
assert msgspec.to_builtins(old) == stored | {"missing_codes": {}} and old.devices
""",
    "log_items": """
assert (old[0].tag, old[0].scalar_value) == ("cpu_memory/total", 25273532416)
assert type(old[0]) is type(runvitals.log_items()[0])
""",
    "error": "assert type(old) is runvitals.InputError and str(old) == 'no such device'",
    "plan": "assert old == runvitals.place([10, 10], {'a': 10, 'b': 10, 'c': None})",
    "cpu": """
assert_alike(old, runvitals.tracker())
assert old.get_stats()["peak_memory_rss_bytes"] > 0
""",
    "cuda": """
assert_alike(old, runvitals.tracker("cuda"))
assert old.get_stats()["peak_memory_rss_bytes"] > 0
""",
    "monitor": """
assert_alike(old, runvitals.monitor())
assert list(old.loader("ab")) == ["a", "b"]
assert "data_wait_seconds" in old.step() and old._step == 42
""",
    "loader": """
assert_alike(old, runvitals.monitor().loader([]))
assert (next(old), list(old)) == (1, [2, 3])
""",
}


@pytest.mark.parametrize("name", CHECKS)
def test_it_loads_and_works_and_pickles_again(name):
    again = "\nassert type(pickle.loads(pickle.dumps(old))) is type(old)"
    files = RELEASED / "pickles" / f"{name}.pickle", RELEASED.parent / "format-1" / "snapshot.json"
    command = [sys.executable, "-c", START + CHECKS[name] + again, *files]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
