"""A model's shape from GGUF headers.

The `gguf` package's own reader needs the whole file on disk, and takes many seconds over a
vocabulary, so only its tables are used.
"""

import math
import struct
from typing import IO, Any, NamedTuple

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from runvitals.core.errors import InputError, reason_for
from runvitals.placement.gguf_cache import Settings, with_cache
from runvitals.placement.layering import shape_of
from runvitals.placement.shape import HEADER_BYTES, MOST_LAYERS, Shape, Tensor

_MOST_ENTRIES = 100_000  # of tensors, and of settings
_MOST_ITEMS = 500_000  # of all the arrays that are kept
_MOST_DIMENSIONS = 4
_TEXT, _ARRAY = 8, 9
_NUMBERS = dict(zip([*range(8), 10, 11, 12], "BbHhIif?Qqd", strict=True))  # as `struct` has them


class Header(NamedTuple):
    settings: dict[str, Any]  # an array that is too long to be one for each layer is None
    tensors: dict[str, Tensor]


def read_header(file: IO[bytes], file_bytes: int, name: str) -> Header:
    """Only reads forward, in small pieces, so a remote file should fetch ahead."""
    try:
        return _Reader(file, file_bytes).header()
    except EOFError:
        raise InputError(f"{name} is truncated") from None
    except (ValueError, KeyError, RecursionError) as error:
        raise InputError(f"{name} cannot be read as GGUF ({reason_for(error):.200})") from None


def gguf_shape(headers: list[Header], name: str) -> Shape:
    """`headers` has one for each part of the model, in order."""
    settings = Settings(headers[0].settings, name)
    tensors = {key: each for header in headers for key, each in header.tensors.items()}
    sizes = {key: each.bytes for key, each in tensors.items()}
    shape = shape_of(sizes, name, layers=settings.layers or None, tied=None)
    # GGUF's tensor names are not those of PyTorch modules, so there is no stack to name.
    shape = shape._replace(format="gguf", settings=headers[0].settings, tensors=tensors, stack=None)
    return with_cache(shape._replace(longest_context=settings.most("context_length")), settings)


class _Reader:
    def __init__(self, file: IO[bytes], file_bytes: int) -> None:
        self._file, self._file_bytes, self._offset, self._order = file, file_bytes, 0, "<"
        self._items = 0

    def header(self) -> Header:
        if self._read(4) != b"GGUF":
            raise ValueError("it does not start as one")
        version = self._read(4)
        self._order = "<" if version[0] else ">"
        if (number := struct.unpack(f"{self._order}I", version)[0]) not in (2, 3):
            raise ValueError(f"it has version {number}, not 2 or 3")
        tensor_count, setting_count = self._numbers("Q", 2)
        if max(tensor_count, setting_count) > _MOST_ENTRIES:
            raise ValueError(f"it claims over {_MOST_ENTRIES} tensors or settings")
        settings = {self._text(): self._value(*self._numbers("I")) for _ in range(setting_count)}
        listed = [self._tensor() for _ in range(tensor_count)]
        alignment = settings.get("general.alignment", 32)
        if not isinstance(alignment, int) or alignment < 1:
            raise ValueError(f"its alignment is {alignment!r:.40}")
        padding = -self._offset % alignment
        room = self._file_bytes - self._offset - padding
        if any(offset + tensor.bytes > room for _, tensor, offset in listed):
            raise EOFError
        if listed and sum(tensor.bytes for _, tensor, _ in listed) > room:
            raise ValueError("its tensors overlap")
        return Header(settings, {name: tensor for name, tensor, _ in listed})

    def _tensor(self) -> tuple[str, Tensor, int]:
        name, [dimensions] = self._text(), self._numbers("I")
        if dimensions > _MOST_DIMENSIONS:
            raise ValueError(f"a tensor has {dimensions} dimensions")
        shape = self._numbers("Q", dimensions)
        [code], [offset] = self._numbers("I"), self._numbers("Q")
        if code not in GGML_QUANT_SIZES:
            raise ValueError(f"the gguf package knows no tensor type {code}; a newer one may")
        values, block_bytes = GGML_QUANT_SIZES[code]
        held = math.prod(shape) * block_bytes // values
        return name, Tensor(GGMLQuantizationType(code).name, shape[::-1], held), offset

    def _value(self, kind: int) -> Any:
        if kind == _TEXT:
            return self._text()
        if kind != _ARRAY:
            return self._numbers(_NUMBERS[kind])[0]
        [kind], [length] = self._numbers("I"), self._numbers("Q")
        if length <= MOST_LAYERS:
            self._items += length
            if self._items > _MOST_ITEMS:
                raise ValueError(f"its settings have over {_MOST_ITEMS} values")
            return [self._value(kind) for _ in range(length)]
        if kind == _TEXT:
            self._check(8 * length)
            for _ in range(length):
                self._read(*self._numbers("Q"))
        else:
            self._read(struct.calcsize(f"<{_NUMBERS[kind]}") * length)
        return None

    def _text(self) -> str:
        return self._read(*self._numbers("Q")).decode(errors="replace")

    def _numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        layout = f"{self._order}{count}{code}"
        return struct.unpack(layout, self._read(struct.calcsize(layout)))

    def _read(self, count: int) -> bytes:
        self._check(count)
        if len(data := self._file.read(count)) < count:
            raise EOFError
        self._offset += count
        return data

    def _check(self, count: int) -> None:
        if self._offset + count > HEADER_BYTES:
            raise ValueError("its header is over the limit of 100 MB")
        if self._offset + count > self._file_bytes:
            raise EOFError
