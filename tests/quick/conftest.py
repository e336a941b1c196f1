import pytest

from support.fixtures import *  # noqa: F403


@pytest.fixture(autouse=True)
def verbs_that_only_read_run_in_process(monkeypatch):
    """A test that needs a real process, as for a variable read at start, calls `cli_process`."""
    monkeypatch.setattr("support.IN_PROCESS_VERBS", {"list", "report", "place", "cluster"})
