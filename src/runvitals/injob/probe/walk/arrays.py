"""Reads the sizes of strings, buffers, images and NumPy's arrays."""

from _operator import attrgetter

from runvitals.injob.probe.walk.containers import add_spread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from runvitals.injob.probe.walk.classes import Class
    from runvitals.injob.probe.walk.contents import Contents
    from runvitals.injob.probe.walk.lookup import Lookup

_NONE = type(None)
SMALL_VIEW = 0.25  # of its buffer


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
        contents.keeps_views = own_bytes < SMALL_VIEW * found.then(owner).read(size)


def _is_named(of: type, name: str) -> bool:
    return str.__eq__(vars(type)["__name__"].__get__(of), name)
