"""A model's shape from GGUF headers."""

import struct
from typing import Any

import numpy
from gguf import GGUFReader, GGUFValueType

from runvitals.core.errors import InputError, reason_for
from runvitals.placement.shape import HEADER_BYTES, MOST_LAYERS, LayerCache, Shape, shape_of

_MOST_ENTRIES = 100_000  # of tensors, and of settings
_CACHE_VALUE_BYTES = 2  # llama.cpp's default


class _HeaderReader(GGUFReader):  # type: ignore[misc]
    """Adds bounds checks, and skips long arrays: a vocabulary takes many seconds to parse."""

    def _get(self, offset: int, dtype: Any, count: int = 1, *rest: Any, **options: Any) -> Any:
        if int(offset) + numpy.dtype(dtype).itemsize * int(count) > len(self.data):
            raise EOFError
        return super()._get(offset, dtype, count, *rest, **options)

    def _build_fields(self, offset: int, count: int) -> Any:
        if max(count, self.fields["GGUF.tensor_count"].contents()) > _MOST_ENTRIES:
            raise ValueError(f"it claims over {_MOST_ENTRIES} tensors or settings")
        return super()._build_fields(offset, count)

    def _get_field_parts(self, offset: int, raw_type: int) -> Any:
        if raw_type == GGUFValueType.ARRAY:
            kind, length = int(self._get(offset, "u4")[0]), int(self._get(offset + 4, "u8")[0])
            if length > MOST_LAYERS:
                end = self._skip(offset + 12, kind, length)
                return end - offset, [], [], [GGUFValueType.ARRAY]
        return super()._get_field_parts(offset, raw_type)

    def _skip(self, offset: int, kind: int, length: int) -> int:
        is_text = kind == GGUFValueType.STRING
        each = 8 if is_text else self.gguf_scalar_to_np[kind]().itemsize
        if offset + each * length > HEADER_BYTES:
            raise ValueError("its header is over the limit of 100 MB")
        if not is_text:
            return int(offset + each * length)
        data, order = memoryview(self.data), "<" if self.endianess.name == "LITTLE" else ">"
        for _ in range(length):
            if offset + 8 > len(data):
                raise EOFError
            offset += 8 + struct.unpack_from(f"{order}Q", data, offset)[0]
        return offset


def read_gguf(files: list[str]) -> Shape:
    readers = list(map(_open, files))
    tensors = {each.name: int(each.n_bytes) for reader in readers for each in reader.tensors}

    def field(key: str) -> Any:
        try:
            return readers[0].fields[key].contents() if key in readers[0].fields else []
        except (ValueError, IndexError) as error:
            cause = type(error).__name__
            raise InputError(f"{files[0]} has a damaged {key:.80} ({cause})") from None

    family = field("general.architecture")

    def setting(name: str) -> list[int]:
        """A setting has one value for all layers, or one for each."""
        value = field(key := f"{family}.{name}")
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(each, int) and each >= 0 for each in values):
            raise InputError(f"{files[0]} has {value!r:.40} for {key}, which is no count")
        return values

    def most(name: str) -> int:
        return max(setting(name), default=0)

    shape = shape_of(tensors, files[0], layers=most("block_count") or None, tied=None)
    heads, layers = most("attention.head_count"), len(shape.weights)
    kv_heads = setting("attention.head_count_kv") or setting("attention.head_count") or [0]
    usual = most("embedding_length") // heads if heads else 0
    width = sum(most(f"attention.{part}_length") or usual for part in ("key", "value"))
    by_layer = kv_heads if len(kv_heads) == layers else [max(kv_heads)] * layers
    cache = [count * width * _CACHE_VALUE_BYTES for count in by_layer]
    return shape._replace(
        cache=list(map(LayerCache, cache)) if any(cache) else [],
        format="gguf",
        heads=heads or None,
        kv_heads=max(kv_heads) or None,
        stack=None,  # GGUF's tensor names are not those of PyTorch modules
    )


def _open(path: str) -> Any:
    try:
        reader = _HeaderReader(path)
        if sum(int(each.n_bytes) for each in reader.tensors) > len(reader.data):
            raise ValueError("its tensors overlap")
        return reader
    except EOFError:
        raise InputError(f"{path} is truncated") from None
    except (ValueError, KeyError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as GGUF ({reason_for(error):.200})") from None
