"""The extension beside a fairseq2 that it does not know. tests/fairseq2 has the real ones."""

import sys
import types
from importlib.metadata import entry_points
from unittest.mock import Mock

import pytest

[EXTENSION] = entry_points(group="fairseq2.extension", name="runvitals")


@pytest.fixture(autouse=True)
def unknown_fairseq2(monkeypatch):
    monkeypatch.setitem(sys.modules, "fairseq2", types.ModuleType("fairseq2"))


def test_an_unknown_layout_gets_one_warning_and_no_registration(caplog):
    container = Mock()
    for _ in range(2):
        EXTENSION.load()(container)
    [warning] = caplog.messages
    assert ("not laid out as" in warning, container.mock_calls) == (True, [])


@pytest.mark.parametrize("setting", ["0", " Off ", "FALSE", "no"])
def test_the_variable_turns_it_off(setting, monkeypatch, caplog):
    monkeypatch.setenv("RUNVITALS_FAIRSEQ2", setting)
    EXTENSION.load()(None)
    assert caplog.messages == []
