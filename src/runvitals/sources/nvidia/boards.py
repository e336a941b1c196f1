"""Which NVIDIA devices there are, and which of them CUDA shows a job."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pynvml as nvml
from msgspec.structs import replace

from runvitals.sources.devices import Card, Inventory, select_visible
from runvitals.sources.nvidia.calls import Handle, Refused, call

# A refused memory query does not prove shared RAM, since a discrete card can refuse it too.
_INTEGRATED = re.compile(r"\b(GB10|Jetson|Tegra|Xavier|Orin|Thor|nvgpu)\b", re.IGNORECASE)


class Gpu(NamedTuple):
    """A whole board, or a MIG slice of one."""

    card: Card  # with no figures
    board: int
    handle: Handle | None  # None if the board is lost
    parent: Handle | None = None
    instance: int | None = None  # of a slice
    status: int = nvml.NVML_SUCCESS  # with which a lost board was refused

    @property
    def board_handle(self) -> Handle | None:
        return self.parent or self.handle


def find_gpus(before: list[Gpu]) -> tuple[list[Gpu], list[str]]:
    """In the order of the PCI bus, and a note on each board that gives us nothing."""
    gpus: list[Gpu] = []
    notes, place = [], 0
    for board in range(call("nvmlDeviceGetCount")):
        try:
            found = _gpus_of(board, place)
        except Refused as error:
            if error.status == nvml.NVML_ERROR_NO_PERMISSION:  # CUDA does not count it either
                notes.append(f"board {board} is closed to this process")
                continue
            # A lost board keeps its place, so that the others keep their numbers.
            known = [gpu.card for gpu in before if gpu.board == board]
            cards = known or [Card(id=f"NVML-{board}", kind="cuda", name="NVIDIA GPU")]
            cards = [replace(card, reasons={"": str(error)}) for card in cards]
            found = [Gpu(card, board, None, status=error.status) for card in cards]
            notes.append(f"board {board} cannot be read ({error})")
        if not found:
            notes.append(f"board {board} is in MIG mode, and has no slice that we may use")
        gpus += found
        place += bool(found)
    return gpus, notes


def visible_cards(gpus: list[Gpu], environment: Mapping[str, str], order: list[str]) -> Inventory:
    """`order` has the UUIDs that CUDA itself shows the job, where they are known."""
    cards = [gpu.card for gpu in gpus]
    by_uuid = {card.id.partition("-")[2]: card for card in cards}
    if order and all(uuid in by_uuid for uuid in order):
        return Inventory([by_uuid[uuid] for uuid in order], [])
    visible, notes = select_visible(cards, "CUDA_VISIBLE_DEVICES", environment, _names(gpus))
    by_number = "-" not in environment.get("CUDA_VISIBLE_DEVICES", "")[:5]
    is_mixed = len({gpu.card.name for gpu in gpus if gpu.handle and not gpu.parent}) > 1
    if visible and by_number and is_mixed and environment.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        notes.append("the GPUs differ, so CUDA may number them in another order than this")
    return Inventory(visible, notes)


def _gpus_of(board: int, place: int) -> list[Gpu]:
    handle = call("nvmlDeviceGetHandleByIndex", board)
    whole = _identify(handle, f"NVML-{board}")
    gpus = [Gpu(whole, board, handle)]
    with contextlib.suppress(Refused):
        if call("nvmlDeviceGetMigMode", handle)[0] == nvml.NVML_DEVICE_MIG_ENABLE:
            gpus = list(_slices(whole, board, handle))
    for first in gpus[:1]:  # a board that is cut into slices stands for its first
        first.card.aliases.append(str(place))
    return gpus


def _slices(whole: Card, board: int, parent: Handle) -> Iterator[Gpu]:
    for place in range(call("nvmlDeviceGetMaxMigDeviceCount", parent)):
        try:
            handle = call("nvmlDeviceGetMigDeviceHandleByIndex", parent, place)
        except Refused:  # an empty place
            continue
        card = _identify(handle, f"MIG-{whole.id}/{place}", f"{whole.name} MIG")
        card.aliases, instance = [whole.id], None
        with contextlib.suppress(Refused):  # how drivers before 470 named a slice
            instance = call("nvmlDeviceGetGpuInstanceId", handle)
            compute = call("nvmlDeviceGetComputeInstanceId", handle)
            card.aliases.append(f"MIG-{whole.id}/{instance}/{compute}")
        yield Gpu(card, board, handle, parent, instance)


def _identify(handle: Handle, fallback_id: str, fallback_name: str = "NVIDIA GPU") -> Card:
    card = Card(id=fallback_id, kind="cuda", name=fallback_name)
    try:
        card.id = call("nvmlDeviceGetUUID", handle)
    except Refused as error:
        if error.status != nvml.NVML_ERROR_NOT_SUPPORTED:
            raise
    with contextlib.suppress(Refused, UnicodeError):  # some drivers under WSL garble it
        card.name = call("nvmlDeviceGetName", handle)
    card.unified = bool(_INTEGRATED.search(card.name))
    return card


def _names(gpus: list[Gpu]) -> dict[str, Card]:
    """What CUDA_VISIBLE_DEVICES may call each. A board that has slices stands for its first."""
    firsts = {gpu.board: gpu.card for gpu in reversed(gpus)}
    names = {str(place): firsts[board] for place, board in enumerate(sorted(firsts))}
    for card in (gpu.card for gpu in gpus):
        for uuid in [card.id, *(alias for alias in card.aliases if not alias.isdecimal())]:
            names.setdefault(uuid, card)
    return names
