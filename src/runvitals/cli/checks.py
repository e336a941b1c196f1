"""Prints the results of the checks of `report` and `compare`, and chooses the exit code."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from runvitals.cli.say import say

if TYPE_CHECKING:
    from runvitals.analysis.checks import Judgement

CHECK_FAILED = 3

_EXIT_CODES = {"fail": CHECK_FAILED, "doubt": 1, "pass": 0}  # a failure outweighs any doubt
_LINES_SHOWN = 20


def conclude(judgements: Iterable["Judgement"]) -> int:
    """Says what was judged, the worst first, and gives the exit code."""
    found = sorted(judgements, key=lambda each: -_EXIT_CODES[each.result])
    for result, text in found[:_LINES_SHOWN]:
        say("passed: " * (result == "pass") + text)
    if len(found) > _LINES_SHOWN:
        left = found[_LINES_SHOWN:]
        say(f"and {len(left)} more" + ", which passed" * (left[0].result == "pass"))
    return _EXIT_CODES[found[0].result] if found else 0
