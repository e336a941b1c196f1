"""AMD GPUs, from the amdgpu driver's files in sysfs."""

import re
from collections.abc import Mapping
from functools import partial

from runvitals.core.codes import Reason, Remedies
from runvitals.core.errors import reason_for
from runvitals.core.text import decode
from runvitals.sources.devices import Card, Inventory, Maker, Query, ReadCards, select_visible
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.launcher import hiding_variables
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import field, number

_DRM, _COMPUTE_NODES = "/sys/class/drm", "/sys/class/kfd/kfd/topology/nodes"

# Each metric's divisor, and the files that may hold it, best first.
_LOAD = {
    "utilisation_ratio": (100, ["gpu_busy_percent"]),
    "memory.utilisation_ratio": (100, ["mem_busy_percent"]),
}
_SENSORS = {
    "power_watts": (10**6, ["power1_average", "power1_input"]),
    "power_limit_watts": (10**6, ["power1_cap"]),
    "temperature_celsius": (1000, ["temp1_input", "temp2_input"]),
}
_REMEDIES: Remedies = {
    Reason.MISSING: "if there is an AMD GPU, load the amdgpu module and mount /sys",
    None: "look for amdgpu errors in `dmesg`",
}


def _find_cards(files: Files) -> ReadCards:
    files = Files() if files.live else files  # those that we are given are for one thread only
    names = files.names(_DRM) if files.are_in_use else []
    # Connectors, such as card1-DP-1, are passed over.
    cards = sorted(f"{_DRM}/{name}/device" for name in names if re.fullmatch("card[0-9]+", name))
    if not (folders := [card for card in cards if _text(files, f"{card}/vendor") == "0x1002"]):
        raise Absent("sysfs shows no AMD card")
    return partial(_read_cards, files, folders)


AMD = Maker("devices.amd", "sysfs", _find_cards, _REMEDIES)


def _read_cards(files: Files, folders: list[str], query: Query) -> Inventory:
    found = [(_identify(files, folder), folder) for folder in folders]
    cards = sorted((card for card, _ in found), key=lambda card: card.aliases)
    visible, notes = _visible(files, cards, query.environment)
    for index, card in enumerate(visible):
        card.index = index
    for card, folder in found:
        if card.index is not None or card.id in query.used:
            _add_figures(card, files, folder)
    return Inventory(cards, notes)


def _identify(files: Files, folder: str) -> Card:
    slot = re.search(r"PCI_SLOT_NAME=(\S+)", _text(files, f"{folder}/uevent"))
    address = slot[1] if slot else folder.split("/")[-2]
    serial, model = _text(files, f"{folder}/unique_id"), _text(files, f"{folder}/device")
    return Card(
        id=f"GPU-{serial}" if serial.strip("0") else f"PCI-{address}",
        kind="rocm",
        name=_text(files, f"{folder}/product_name") or f"AMD GPU {model}".strip(),
        aliases=[address],
        reasons={"memory.job_bytes": "amdgpu's files do not say who holds memory"},
    )


def _visible(files: Files, cards: list[Card], environment: Mapping[str, str]) -> Inventory:
    visible, notes = cards, []
    if (addresses := _compute_nodes(files, {card.aliases[0] for card in cards})) is not None:
        boards = dict.fromkeys(addresses)
        visible = [card for address in boards for card in cards if address in card.aliases]
        if len(visible) < len(cards):
            notes.append(f"ROCm may use only {len(visible)} of {len(cards)} devices here")
        if len(boards) < len(addresses):
            note = "the boards are partitioned; all are shown, and ROCm numbers their partitions"
            return Inventory(visible, [*notes, note])
    for place, card in enumerate(visible):
        card.aliases.append(str(place))
    for variable in hiding_variables("rocm", environment):
        names = {name: card for n, card in enumerate(visible) for name in (str(n), card.id)}
        visible, more = select_visible(visible, variable, environment, names)
        notes += more
    return Inventory(visible, notes)


def _compute_nodes(files: Files, known: set[str]) -> list[str] | None:
    """Each one's board, in ROCm's order. A container sees every card, but only its own nodes."""
    addresses, is_restricted = [], False
    for node in sorted(files.numbered(_COMPUTE_NODES)):
        try:
            properties = files.read(f"{_COMPUTE_NODES}/{node}/properties")
        except OSError:
            is_restricted = True
            continue
        if field(properties, b"simd_count ") and (place := field(properties, b"location_id ")):
            domain = field(properties, b"domain ") or 0
            slot = f"{domain:04x}:{place >> 8:02x}:{place >> 3 & 31:02x}"
            # A partition has its own number where a virtual card has its PCI function.
            is_card = f"{slot}.{place & 7}" in known
            addresses.append(f"{slot}.{place & 7 if is_card else 0}")
    return addresses if addresses or is_restricted else None


def _add_figures(card: Card, files: Files, folder: str) -> None:
    hwmon = f"{folder}/hwmon/{min(files.names(f'{folder}/hwmon'), default='hwmon0')}"
    try:
        _add_memory(card, files, folder, is_apu=_text(files, f"{hwmon}/in1_label") == "vddnb")
    except Unavailable as error:
        card.reasons["memory"] = str(error)
    if _text(files, f"{folder}/power/runtime_status") == "suspended":
        card.reasons |= dict.fromkeys(_LOAD | _SENSORS, "it is asleep, and reading would wake it")
        return
    for place, table in [(folder, _LOAD), (hwmon, _SENSORS)]:
        for name, (divisor, candidates) in table.items():
            try:
                value = _value(files, place, *candidates) / divisor
                if name in _LOAD and value > 1:
                    raise Unavailable(f"{candidates[0]} is above 100")
                card.metrics[name] = value
            except Unavailable as error:
                card.reasons[name] = str(error)


def _add_memory(card: Card, files: Files, folder: str, *, is_apu: bool) -> None:
    total = _value(files, folder, "mem_info_vram_total")
    # An APU's VRAM is set aside at boot, outside the host's total. Where it is the smaller part,
    # the work is done in the host's own RAM.
    if is_apu and (borrowable := _value(files, folder, "mem_info_gtt_total")) > total:
        card.unified, card.metrics["memory.limit_bytes"] = True, borrowable
        return
    if not total:
        raise Unavailable("mem_info_vram_total is 0")
    card.metrics["memory.total_bytes"] = total
    if (used := _value(files, folder, "mem_info_vram_used")) > total:
        raise Unavailable("mem_info_vram_used is above the total")
    card.metrics |= {"memory.used_bytes": used, "memory.free_bytes": total - used}


def _value(files: Files, folder: str, *names: str) -> int:
    reasons = []
    for name in names:
        try:
            if (value := number(files.read(f"{folder}/{name}"))) is not None:
                return value
            reasons.append(f"{name} holds no number")
        except FileNotFoundError:
            continue
        except OSError as error:  # as during a reset
            reasons.append(f"{name}: {error.strerror or reason_for(error)}")
    raise Unavailable(reasons[0] if reasons else f"the driver has no {names[0]}")


def _text(files: Files, path: str) -> str:
    try:
        return decode(files.read(path).strip())
    except OSError:
        return ""
