"""The Apple GPU's name, and the most memory that Metal should be given."""

import os
import sys
from typing import NamedTuple

from runvitals.model.text import decode
from runvitals.sources.apple import system
from runvitals.sources.errors import Unavailable
from runvitals.sources.helper import Helper

_PROGRAM = os.path.join(os.path.dirname(__file__), "metal.py")
_PATIENCE_SECONDS = 10


class Gpu(NamedTuple):
    name: str
    limit_bytes: int


class Metal:
    def __init__(self) -> None:
        self._default: Gpu | None = None

    def read(self) -> Gpu:
        """Metal is asked once. The limit that an administrator can change is read every time."""
        gpu = self._default = self._default or _ask_metal()
        return Gpu(gpu.name, system.read_wired_limit() or gpu.limit_bytes)


def _ask_metal() -> Gpu:
    with Helper(sys.executable, "-I", "-S", _PROGRAM) as helper:
        size, _, name = (helper.next_line(_PATIENCE_SECONDS) or b"").partition(b" ")
    if not size.isdigit() or not int(size):
        raise Unavailable("Metal states no working set")
    return Gpu(decode(name), int(size))
