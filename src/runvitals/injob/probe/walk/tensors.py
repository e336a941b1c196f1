"""Reads the size of a tensor and of its graph. It reads no element, so it waits for no GPU."""

import sys
from _operator import add, attrgetter, methodcaller

from runvitals.injob.probe.walk import frames, memory
from runvitals.injob.probe.walk.arrays import SMALL_VIEW
from runvitals.injob.probe.walk.lookup import Lookup, identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from runvitals.injob.probe.walk.classes import Class
    from runvitals.injob.probe.walk.contents import Contents

_NONE = type(None)
_TORCHS_OWN = "torch.Tensor", "torch._C.TensorBase", "torch._C._TensorBase", None
_TENSOR_BYTES = 350  # what torch allocates for one, beside its data
_NODE_BYTES = 500  # the least for a node of an autograd graph
_LONG_CHAIN = 16  # nodes, from which a tensor is reported as a graph
_DEEP_CHAIN = _MOST_DEEP_READS = 1000
_NODE_POINTER = 2  # the word of a node's Python object that follows Python's own header

_deep_reads = 0  # in this process's life


def read_tensor(base: str, found: Lookup, cls: "Class", contents: "Contents") -> None:
    if cls.definer("__torch_dispatch__") not in _TORCHS_OWN:
        return  # its code would answer. Its data is in its attributes, as with a `DTensor`.
    found = found.of_type(cls.type)  # the variable may be given one of those meanwhile
    torch: Any = sys.modules["torch._C"]
    with torch.DisableTorchFunction():  # on this thread alone
        contents.kind, contents.bytes = "object", contents.bytes + _TENSOR_BYTES
        get_viewed = cls.built_in(base, "_base")
        is_view = found.then(get_viewed).read(type) is not _NONE
        if found.read(cls.built_in(base, "layout")) is sys.modules["torch"].strided:
            _read_storage(torch, base, found, cls, contents, is_view)
        else:
            contents.has_hidden_bytes = True
        if found.read(cls.built_in(base, "requires_grad")):
            contents.add("._backward_hooks", found.then(cls.built_in(base, "_backward_hooks")))
            # To ask a view for its `grad_fn` takes a lock, and may build a new one.
            whole = found.then(get_viewed) if is_view else found
            whole = whole.provided(lambda same: same.then(get_viewed).of_type(_NONE))
            _read_graph(base, frames.unless_calling("detach_", whole), cls, contents)


def _read_storage(
    torch: "Any", base: str, found: Lookup, cls: "Class", contents: "Contents", is_view: bool
) -> None:
    def facts(storages: "list[Any]") -> "Iterator[tuple[Any, ...]]":
        address = attrgetter("_cdata")
        return zip(
            map(attrgetter("device"), storages),
            map(address, storages),
            map(torch.StorageBase.nbytes, storages),
            map(torch._storage_Use_Count, map(address, storages)),
            strict=False,
        )

    storage = frames.unless_calling("set_", found).then(cls.built_in(base, "untyped_storage"))
    device, contents.data_identity, size, users = storage.read_together(facts)
    if device.type == "meta":
        return
    contents.device, contents.data_bytes = str(device), size
    # Its other users are the Python object that we have just asked for, and a view's base.
    contents.data_users = max(1, users - 1 - is_view)
    bytes_in_use = found.read(cls.built_in(base, "nbytes")) * contents.data_users
    contents.keeps_views = bytes_in_use < SMALL_VIEW * size


def _read_graph(base: str, tensor: Lookup, cls: "Class", contents: "Contents") -> None:
    """Only its newest node is touched, and only `_MOST_DEEP_READS` times in deep graphs.

    Recent torch keeps a Python object for each node that has been asked for, and frees those nodes
    by recursion. So to follow `next_functions` along a running sum would overflow the job's stack.
    Saved tensors are not read either: that would run unpack hooks, and race with `backward`.
    """
    global _deep_reads
    if tensor.read(cls.built_in(base, "is_leaf")):
        return
    contents.keeps_graphs = contents.has_hidden_bytes = True
    if _deep_reads >= _MOST_DEEP_READS or memory.words is None:
        return
    _deep_reads += 1
    if (length := _longest_chain(tensor.then(cls.built_in(base, "grad_fn")))) is None:
        return
    _deep_reads -= length < _DEEP_CHAIN
    contents.bytes += length * _NODE_BYTES
    if length >= _LONG_CHAIN:
        contents.kind, contents.items = "graph", length


def _longest_chain(node: Lookup) -> int | None:
    """A C++ node has it as `topological_nr_`, with no getter, just after its `sequence_nr_`."""

    def facts(nodes: "list[Any]") -> "Iterator[tuple[int, int]]":
        pointer = memory.word_index(Lookup(map(identity, nodes))).then(add, _NODE_POINTER)
        numbers = map(methodcaller("_sequence_nr"), nodes)  # first, since it raises for None
        return zip(numbers, map(memory.words.__getitem__, pointer.results), strict=False)

    number, address = node.read_together(facts)
    if number < _LONG_CHAIN:  # too common a value to search for, and too few nodes have been made
        return 0
    try:
        fields = list(memory.copy_words(address, 5))
        length = fields[fields.index(number) + 1]
    except (OSError, OverflowError, ValueError, IndexError):  # it has gone, or is of Python's
        return None
    return length if length <= number + 1 else None
