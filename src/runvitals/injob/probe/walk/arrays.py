"""Reads the sizes of buffers, arrays and tensors. It reads no element, so it waits for no GPU."""

import sys
from _functools import partial  # type: ignore[import-not-found]
from _operator import attrgetter, is_not, itemgetter, methodcaller
from itertools import islice, takewhile

from runvitals.injob.probe.atomic import run, step
from runvitals.injob.probe.walk.containers import add_spread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from runvitals.injob.probe.walk.classes import Class
    from runvitals.injob.probe.walk.contents import Contents
    from runvitals.injob.probe.walk.lookup import Lookup

_NONE = type(None)
_SMALL_VIEW = 0.25  # of its buffer
_TENSOR_BYTES = 350  # what torch allocates for one, beside its data
_NODE_BYTES = 500  # the least for a node of an autograd graph
_LONG_CHAIN, _LONGEST_CHAIN = 16, 3000  # in nodes; the second bounds how long we hold the GIL
_TORCHS_OWN = "torch.Tensor", "torch._C.TensorBase", "torch._C._TensorBase", None


def read_buffer(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """Of a type that knows its own size."""
    contents.kind = "object"
    contents.bytes = found.read(cls.built_in(base, "__sizeof__"))


def read_bytes(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    contents.kind = "object"
    contents.bytes += found.read(bytes.__len__)


def read_bytes_io(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """Its size leaves out a buffer that it shares, as after `getvalue`."""
    read_buffer(base, found, cls, contents)
    contents.bytes = max(contents.bytes, found.read(cls.built_in(base, "tell")))


def read_string_io(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    contents.kind, contents.is_rough = "object", True
    contents.bytes += found.read(cls.built_in(base, "tell"))


def read_image(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """Of Pillow, which gives four bytes to a pixel of any colour image."""
    width, height = found.read(cls.built_in(base, "size"))
    contents.kind = "object"
    contents.bytes += width * height * (1 if found.read(cls.built_in(base, "bands")) == 1 else 4)


def read_array(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """Of NumPy. A view's bytes are those of the array, tensor or buffer that it keeps alive."""
    size, owner = (cls.built_in(base, name) for name in ("nbytes", "base"))
    contents.kind, contents.is_whole = "object", True
    owner_type, own_bytes = found.then(owner).read(type), found.read(size)
    if owner_type is _NONE or _is_named(owner_type, "PyCapsule"):
        contents.data_bytes = own_bytes
        if found.then(cls.built_in(base, "dtype")).read(attrgetter("kind")) == "O":
            contents.kind, contents.items = "container", found.read(cls.built_in(base, "size"))
            add_spread(contents, found, cls.built_in(base, "item"), contents.items or 0)
        return
    contents.add("", found.then(owner))
    if issubclass(owner_type, cls.bases[base]):
        contents.keeps_views = own_bytes < _SMALL_VIEW * found.then(owner).read(size)


def read_tensor(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    if cls.definer("__torch_dispatch__") not in _TORCHS_OWN:
        return  # its code would answer. Its data is in its attributes, as with a `DTensor`.
    torch: Any = sys.modules["torch._C"]
    with torch.DisableTorchFunction():  # on this thread alone
        contents.kind, contents.bytes = "object", contents.bytes + _TENSOR_BYTES
        viewed = found.then(cls.built_in(base, "_base"))
        is_view = viewed.read(type) is not _NONE
        if found.read(cls.built_in(base, "layout")) is sys.modules["torch"].strided:
            _read_storage(torch, base, found, cls, contents, is_view)
        else:
            contents.has_hidden_bytes = True
        if found.read(cls.built_in(base, "requires_grad")):
            contents.add("._backward_hooks", found.then(cls.built_in(base, "_backward_hooks")))
            # To ask a view for its `grad_fn` may build a new one.
            _read_graph(
                (viewed if is_view else found).then(cls.built_in(base, "grad_fn")), contents
            )


def _read_storage(
    torch: "Any", base: str, found: "Lookup", cls: "Class", contents: "Contents", is_view: bool
) -> None:
    storage = found.then(cls.built_in(base, "untyped_storage"))
    device, contents.data_identity = storage.read(attrgetter("device", "_cdata"))
    if device.type == "meta":
        return
    contents.device, contents.data_bytes = str(device), storage.read(torch.StorageBase.nbytes)
    # Its other users are the Python object that we have just asked for, and a view's base.
    users = storage.then(attrgetter("_cdata")).read(torch._storage_Use_Count) - 1 - is_view
    contents.data_users = max(1, users)
    bytes_in_use = found.read(cls.built_in(base, "nbytes")) * contents.data_users
    contents.keeps_views = bytes_in_use < _SMALL_VIEW * contents.data_bytes


def _read_graph(node: "Lookup", contents: "Contents") -> None:
    """Its saved tensors are not read: that would run unpack hooks, and race with `backward`."""
    if node.read(type) is _NONE:
        return
    contents.keeps_graphs = contents.has_hidden_bytes = True
    length, newest, oldest = max(_follow_chain(node, edge) for edge in (0, -1))
    if length >= _LONGEST_CHAIN and newest > oldest:
        # Nodes are numbered as they are made. Take it that the chain goes on to the first.
        length, contents.is_rough = length * newest // (newest - oldest), True
    contents.bytes += length * _NODE_BYTES
    if length >= _LONG_CHAIN:
        contents.kind, contents.items = "graph", length


def _follow_chain(node: "Lookup", edge: int) -> tuple[int, int, int]:
    """The length of the chain along each node's first or last input, as a running sum makes one.

    Also the numbers of its newest node and, if it is too long to follow, of the oldest reached.
    """
    held: list[Any] = []
    facts: list[int] = []
    inputs = takewhile(len, map(attrgetter("next_functions"), held))  # reads `held` as it grows
    earlier = takewhile(partial(is_not, None), map(itemgetter(0), map(itemgetter(edge), inputs)))
    number = methodcaller("_sequence_nr")
    try:
        run(
            step(held.extend, filter(partial(is_not, None), islice(node.results, 1))),
            step(held.extend, islice(earlier, _LONGEST_CHAIN)),
            map(facts.append, step(len, held)),
            step(facts.extend, map(number, islice(held, 0, None, _LONGEST_CHAIN - 1))),
            step(held.clear),
        )
    finally:
        held.clear()
    return facts[0], facts[1], facts[-1]


def _is_named(of: type, name: str) -> bool:
    return str.__eq__(vars(type)["__name__"].__get__(of), name)
