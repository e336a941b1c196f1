"""What processes and devices are called."""

from runvitals.analysis.devices import DeviceSummary
from runvitals.core.snapshot import Device


def role_label(role: str, rank: int | None) -> str:
    if rank is None:
        return role
    return f"rank {rank}" if role == "rank" else f"{role} (rank {rank})"


def device_label(device: Device | DeviceSummary) -> str:
    """As the job would name it, or by the start of its id if it has no number there."""
    return device.id[:12] if device.index is None else f"{device.kind}:{device.index}"


def distinct_label(device: DeviceSummary, among: list[DeviceSummary]) -> str:
    """Ranks may each call a different device `cuda:0`. Its id then tells them apart."""
    label = device_label(device)
    return label + f" ({device.id[:12]})" * (list(map(device_label, among)).count(label) > 1)
