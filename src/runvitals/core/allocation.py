"""What a PyTorch allocator holds, as the job reads it and sends it to the recorder."""

from typing import NamedTuple


class Allocation(NamedTuple):
    """One process's memory on one device. What torch does not tell is None."""

    kind: str
    ordinal: int
    name: str
    entry: str  # what its ordinal stands for in a variable such as CUDA_VISIBLE_DEVICES
    uuid: str | None
    address: str | None  # on the PCI bus
    total_bytes: int | None
    active_bytes: int
    reserved_bytes: int
    peak_active_bytes: int | None = None
    peak_reserved_bytes: int | None = None
    split_bytes: int | None = None  # free, but trapped in blocks that are partly in use
    retries: int | None = None
    ooms: int | None = None
