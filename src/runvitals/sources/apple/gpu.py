"""The Apple GPU: its name, and the most memory that Metal should be given."""

import functools
import os
import sys

from runvitals.core.codes import Reason
from runvitals.core.text import decode
from runvitals.sources.apple import system
from runvitals.sources.devices import APPLE_GPU, Card, Inventory, Maker, Query, ReadCards
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.helper import Helper
from runvitals.sources.linux.files import Files

_PROGRAM = os.path.join(os.path.dirname(__file__), "metal.py")
_PATIENCE_SECONDS = 10
_REMEDY = "Metal may be closed to a sandbox or a virtual machine; run outside it"


def blank_card(name: str = "Apple GPU") -> Card:
    reasons = {"memory.job_bytes": "it is part of each process's footprint"}
    return Card(id=APPLE_GPU, kind="mps", name=name, index=0, unified=True, reasons=reasons)


def _find(files: Files) -> ReadCards:
    files.require_live()
    if not system.is_apple_silicon():
        raise Absent("this is not Apple silicon", Reason.OTHER_PLATFORM)
    return _read_cards


APPLE = Maker("devices.apple", "metal", _find, {None: _REMEDY})


def _read_cards(_: Query) -> Inventory:
    """Metal is asked once. The limit that an administrator can change is read every time."""
    name, working_set_bytes = _ask_metal()
    card = blank_card(name)
    card.metrics["memory.limit_bytes"] = system.read_wired_limit() or working_set_bytes
    return Inventory([card], [])


@functools.cache
def _ask_metal() -> tuple[str, int]:
    with Helper(sys.executable, "-I", "-S", _PROGRAM) as helper:
        size, _, name = (helper.next_line(_PATIENCE_SECONDS) or b"").partition(b" ")
    if not size.isdigit() or not int(size):
        raise Unavailable("Metal states no working set")
    return decode(name), int(size)
