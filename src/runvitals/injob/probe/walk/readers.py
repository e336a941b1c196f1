"""Chooses how to read the instances of a class. Of a type that is not here, only its size is."""

from runvitals.injob.probe.walk import arrays, attributes, containers, tensors
from runvitals.injob.probe.walk.classes import Class
from runvitals.injob.probe.walk.contents import Contents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from runvitals.injob.probe.walk.lookup import Lookup

_HEADER_BYTES = 16  # the collector's, or what the allocator rounds up by
_LEAVES = {
    "builtins.str": arrays.read_buffer,
    "builtins.bytes": arrays.read_bytes,
    "builtins.bytearray": arrays.read_buffer,
    "array.array": arrays.read_buffer,
    "_io.BytesIO": arrays.read_bytes_io,
    "_io.StringIO": arrays.read_string_io,
    "builtins.ImagingCore": arrays.read_image,
    "numpy.ndarray": arrays.read_array,
    "torch._C.TensorBase": tensors.read_tensor,
    "torch._C._TensorBase": tensors.read_tensor,
}
_READERS = _LEAVES | {
    "builtins.list": containers.read_sequence,
    "builtins.tuple": containers.read_sequence,
    "builtins.dict": containers.read_dict,
    "builtins.set": containers.read_set,
    "builtins.frozenset": containers.read_set,
    "collections.deque": containers.read_deque,
    "functools._lru_cache_wrapper": containers.read_cache,
    "_queue.SimpleQueue": containers.read_simple_queue,
    "builtins.type": attributes.read_class,
    "builtins.function": attributes.read_function,
    "builtins.frame": attributes.read_frame,
    "builtins.generator": attributes.read_generator,
    "builtins.coroutine": attributes.read_generator,
    "builtins.enumerate": attributes.read_iterator,
    "itertools.cycle": attributes.read_iterator,
    "itertools.islice": attributes.read_iterator,
}
# Fields of types written in C, whose getters are known to do no more than return them.
_FIELDS = {
    "builtins.method": ["__self__", "__func__"],
    "builtins.builtin_function_or_method": ["__self__"],
    "builtins.staticmethod": ["__func__"],
    "builtins.classmethod": ["__func__"],
    "builtins.property": ["fget"],
    "builtins.memoryview": ["obj"],
    "builtins.generator": ["gi_frame"],
    "builtins.coroutine": ["cr_frame"],
    "builtins.async_generator": ["ag_frame"],
    "builtins.traceback": ["tb_frame", "tb_next"],
    "builtins.BaseException": ["args", "__traceback__", "__cause__", "__context__"],
    "functools.partial": ["func", "args", "keywords"],
    "_asyncio.Future": ["_result", "_exception"],
    "_asyncio.Task": ["_coro"],
    "pandas._libs.internals.BlockManager": ["blocks", "axes"],
    "pandas._libs.internals.Block": ["values"],
    "pandas._libs.internals.NumpyBlock": ["values"],
    "pandas._libs.arrays.NDArrayBacked": ["_ndarray"],
}
_WITH_A_DICT = "builtins.function", "builtins.BaseException", "types.SimpleNamespace"
# Their insides mean nothing to the user.
_WHOLES = {
    "builtins.BaseException",
    "pandas.core.generic.NDFrame",
    "PIL.Image.Image",
    "matplotlib.figure.Figure",
}


class Reader:
    def __init__(self, of: type) -> None:
        self.cls = cls = Class(of)
        self._base = next((base for base in cls.bases if base in _READERS), None)
        self._get_dict = cls.dict_getter()
        self._fields = cls.slots()
        for base in cls.bases:
            try:
                self._fields |= {name: cls.built_in(base, name) for name in _FIELDS.get(base, ())}
                if base in _WITH_A_DICT:
                    self._get_dict = cls.built_in(base, "__dict__")
            except (KeyError, TypeError):  # another release of that library
                continue
        self._is_whole = not _WHOLES.isdisjoint(cls.bases)
        self.is_opaque = not (self._base or self._get_dict or self._fields)
        self.is_leaf = self.is_opaque or self._base in _LEAVES

    def read(self, found: "Lookup") -> Contents:
        """What could be read, if the object changed or went meanwhile."""
        contents = Contents(self.cls.bytes + _HEADER_BYTES)
        if self._is_whole:
            contents.kind, contents.is_whole = "object", True
        try:
            if self._base:
                _READERS[self._base](self._base, found, self.cls, contents)
            for name, get in self._fields.items():
                contents.add(f".{name}", found.then(get))
            if self._get_dict:
                attributes.add_instance_dict(found, self.cls, contents, self._get_dict)
        except Exception:
            contents.has_hidden_bytes = True
        return contents
