"""What every source of device figures provides, and the variables that hide devices."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import msgspec

from runvitals.core.codes import Remedies
from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.core.snapshot import Metrics
from runvitals.core.text import decode
from runvitals.sources.linux.files import Files

APPLE_GPU = "apple-gpu"  # its id


class Card(msgspec.Struct, kw_only=True):
    """A device as its driver sees it."""

    id: str
    kind: str
    name: str
    index: int | None = None  # as the job counts; None if it is hidden from the job
    unified: bool = False
    aliases: list[str] = []  # such as its PCI address, its board's UUID, its number among all
    metrics: Metrics = {}
    reasons: dict[str, str] = {}  # why a metric is absent: by its name, its prefix, or "" for all
    processes: dict[int, int | None] | None = None  # bytes by PID, where the driver lists them
    used_by_job: bool | None = None

    def missing(self) -> dict[str, str]:
        """The reason for each metric that is absent."""
        return {name: self._reason(name) for name in DEVICE_METRICS if name not in self.metrics}

    def _reason(self, name: str) -> str:
        keys = [name, name.partition(".")[0]] + [""] * (not name.startswith("allocator."))
        return next(filter(None, map(self.reasons.get, keys)), DEVICE_METRICS[name].absent)


class Inventory(NamedTuple):
    cards: list[Card]
    notes: list[str]  # what a user should know about which of them the job sees


class Query(NamedTuple):
    """What the reader of a GPU driver needs to know about the job."""

    environment: Mapping[str, str]
    used: Collection[str]  # the ids of devices that it uses, which need figures even if hidden
    cuda_order: list[str]  # the UUIDs that CUDA itself shows it, where they are known
    is_last: bool = False  # the job has ended, so what is read only now and then is due


ReadCards = Callable[[Query], Inventory]  # it may hang, so it is called on a thread


class Maker(msgspec.Struct, frozen=True):
    """A maker of GPUs, as listed in `sampling/slow.py`."""

    topic: str
    source: str
    # Raises `Absent` if this machine has none. It also imports all that the reader needs,
    # since a fork would inherit the lock of an import on a thread.
    find: Callable[[Files], ReadCards]
    remedies: Remedies  # for `doctor`


def select_visible(
    cards: list[Card], variable: str, environment: Mapping[str, str], names: Mapping[str, Card]
) -> Inventory:
    """The cards that a variable such as CUDA_VISIBLE_DEVICES names, in its order.

    `names` has the card that each number or UUID stands for.
    """
    if (value := environment.get(variable)) is None:
        return Inventory(cards, [])
    chosen: list[Card] = []
    cause = ""
    for entry in map(str.strip, value.split(",") if value.strip() else []):
        if (card := _find(entry, names)) is None:
            cause = f": {decode(entry)[:80]!r} is not one device, and ends the list"
            break
        if card in chosen:
            chosen, cause = [], ": it names a device twice"
            break
        chosen.append(card)
    hidden = len(cards) - len(chosen)
    note = f"{variable} hides {hidden} of {len(cards)} devices{cause}"
    return Inventory(chosen, [note] if hidden else [])


def _find(entry: str, names: Mapping[str, Card]) -> Card | None:
    """By its number, its UUID, or a start of its UUID that no other has."""
    if number := re.match(r"\+?[0-9]{1,9}", entry):  # what follows the digits is ignored
        return names.get(str(int(number[0])))
    matches = [card for name, card in names.items() if name.lower().startswith(entry.lower())]
    is_unique = len(matches) == 1 and len(entry) > len("GPU-")
    return matches[0] if is_unique else names.get(entry)
