"""Folds errors, crashes, stacks and last words, keeping a bounded number of each."""

from typing import TypeVar

from runvitals.recording.diagnostics import Crash, LastWords, Stacks
from runvitals.recording.events import Error
from runvitals.recording.format import Record
from runvitals.recording.rollup import Rollup

_Kept = TypeVar("_Kept")
_ERRORS_KEPT, _CRASHES_KEPT, _STACKS_KEPT = 64, 16, 3


def add_event(rollup: Rollup, event: Record) -> None:
    history = rollup.history
    match event:
        case Error():
            _keep(history.errors, event, _ERRORS_KEPT)
        case Crash():
            _keep(history.crashes, event, _CRASHES_KEPT)
        case Stacks():
            alike = [each for each in history.stacks if each.reason == event.reason]
            if len(alike) >= _STACKS_KEPT:
                history.stacks.remove(alike[0])
            history.stacks.append(event)
        case LastWords():
            history.last_words = event


def _keep(kept: list[_Kept], new: _Kept, most: int) -> None:
    kept.append(new)
    del kept[:-most]
