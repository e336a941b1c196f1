import pytest

from support.fixtures import *  # noqa: F403


@pytest.fixture(autouse=True)
def verbs_that_only_read_run_in_process(monkeypatch):
    """A test that needs a real process, as for a variable read at start, calls `cli_process`."""
    verbs = {"list", "report", "compare", "place", "cluster"}
    monkeypatch.setattr("support.IN_PROCESS_VERBS", verbs)
