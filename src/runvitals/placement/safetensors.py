"""The tensors that a safetensors header lists."""

from itertools import pairwise
from typing import IO, Annotated

import msgspec

from runvitals.core.documents import parse_json
from runvitals.core.errors import InputError
from runvitals.core.sizes import MOST_BYTES
from runvitals.core.units import size
from runvitals.placement.shape import HEADER_BYTES, Tensor

Offset = Annotated[int, msgspec.Meta(ge=0, le=MOST_BYTES)]


class _TensorEntry(msgspec.Struct):
    dtype: str
    shape: list[Offset]
    data_offsets: tuple[Offset, Offset]


def read_header(file: IO[bytes], file_bytes: int, path: str) -> dict[str, Tensor]:
    opening = file.read(9)
    length = int.from_bytes(opening[:8], "little")
    if len(opening) < 9:
        raise InputError(f"{path} is truncated: it has {file_bytes} bytes")
    if opening[8:] != b"{":
        raise InputError(f"{path} is neither safetensors nor GGUF")
    if length > HEADER_BYTES:
        raise InputError(f"{path} claims a header of {size(length)}; the limit is 100 MB")
    if 8 + length > file_bytes:
        raise InputError(f"{path} is truncated within its header")
    header = parse_json(b"{" + file.read(max(0, length - 1)), f"the header of {path}")
    header.pop("__metadata__", None)
    try:
        entries = msgspec.convert(header, dict[str, _TensorEntry])
    except msgspec.ValidationError as error:
        raise InputError(f"{path} has a damaged header ({error})") from None
    spans = sorted(entry.data_offsets for entry in entries.values())
    if any(start > end for start, end in spans):
        raise InputError(f"{path} has a damaged header (a tensor ends before it starts)")
    if any(end > start for (_, end), (start, _) in pairwise(spans)):
        raise InputError(f"{path} has a damaged header (its tensors overlap)")
    whole = 8 + length + max((end for _, end in spans), default=0)
    if file_bytes < whole:
        raise InputError(f"{path} is truncated: it has {file_bytes} of {whole} bytes")
    return {
        name: Tensor(each.dtype, each.shape, each.data_offsets[1] - each.data_offsets[0])
        for name, each in entries.items()
    }
