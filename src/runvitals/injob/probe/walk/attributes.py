"""Reads what an object refers to by name: attributes, variables, closures and defaults."""

import gc
import sys
from _operator import getitem

from runvitals.injob.probe.walk import frames
from runvitals.injob.probe.walk.classes import MappingProxy, namespace_of_class
from runvitals.injob.probe.walk.contents import ITEM, Part, Scope
from runvitals.injob.probe.walk.lookup import identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from runvitals.injob.probe.walk.classes import Class
    from runvitals.injob.probe.walk.contents import Contents
    from runvitals.injob.probe.walk.lookup import Lookup

_MOST_NAMES, _NAMES_TO_TRY = 1000, 8
_NO_BOUND = 2**31 - 1  # what a queue of `multiprocessing` has for none
_NEVER_DATA = {"__builtins__", "__spec__", "__loader__", "__annotations__", "__dataclass_fields__"}
_NOTHING = {identity(each) for each in (None, True, False)}

# Classes that stand for the container in one attribute: its name, its kind and that of its bound.
_WRAPPERS = {
    "queue.Queue": ("queue", "queue", "maxsize"),
    "asyncio.queues.Queue": ("_queue", "queue", "_maxsize"),
    "multiprocessing.queues.Queue": ("_buffer", "queue", "_maxsize"),
    "cachetools.Cache": ("_Cache__data", "cache", "_Cache__maxsize"),
    "logging.handlers.BufferingHandler": ("buffer", "container", "capacity"),
    "collections.UserDict": ("data", "container", ""),
    "collections.UserList": ("data", "container", ""),
}
_NAMED_INSIDE = ".buffer"  # a handler is not itself a container, so its attribute stays in the path
_TORCH_MEMBERS = "._modules", "._parameters", "._buffers"


async def _coroutine() -> None:
    pass


_Generator, _Coroutine = type(each for each in ""), type(_example := _coroutine())
_example.close()


def add_names(contents: "Contents", namespace: "Lookup", of: "Any" = dict) -> None:
    names = namespace.then(of.keys).first(_MOST_NAMES).strings()
    for name, sighting in zip(names, namespace.pick(of.get, names).survey(), strict=False):
        if sighting[0] not in _NOTHING and name not in _NEVER_DATA:
            label = f".{name}" if name.replace("-", "_").isidentifier() or name.isdigit() else ITEM
            contents.parts.append(Part(label, namespace.then(of.get, name), sighting))


def add_instance_dict(found: "Lookup", cls: "Class", contents: "Contents", get: "Any") -> None:
    namespace = found.then(get)
    if "builtins.dict" in cls.bases and _has_keys_as_attributes(found, namespace):
        return
    before = len(contents.parts)
    add_names(contents, namespace)
    contents.bytes += 16 * (len(contents.parts) - before)
    if "torch.nn.modules.module.Module" in cls.bases:
        _name_torch_members(contents)
    for base in _WRAPPERS.keys() & cls.bases.keys():
        _unwrap(contents, namespace, *_WRAPPERS[base])


def _has_keys_as_attributes(found: "Lookup", namespace: "Lookup") -> bool:
    """As an `EasyDict` has. Keys are the job's data, so they must not enter a name."""
    names = namespace.then(dict.keys).then(reversed).first(_NAMES_TO_TRY).strings()
    return bool(found.pick(dict.__contains__, names).read(any))


def read_class(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    add_names(contents, found.then(namespace_of_class), MappingProxy)


def read_function(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """Not its globals, which are roots of their own if they are the user's."""
    code, closure, defaults, keywords = (
        found.then(cls.built_in(base, name))
        for name in ("__code__", "__closure__", "__defaults__", "__kwdefaults__")
    )
    code_now: CodeType = next(code.results)
    for index, name in enumerate(code_now.co_freevars):
        cell = closure.then(tuple.__getitem__, index)
        contents.add(f".<closure {name}>", cell.then(frames.cell_contents))
    if defaults.read(type) is tuple:
        names = reversed(code_now.co_varnames[: code_now.co_argcount])
        for back, name in zip(range(defaults.read(tuple.__len__)), names, strict=False):
            contents.add(f".<default {name}>", defaults.then(tuple.__getitem__, ~back))
    for name in code_now.co_varnames[code_now.co_argcount :][: code_now.co_kwonlyargcount]:
        contents.add(f".<default {name}>", keywords.then(dict.get, name))


def read_frame(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """Of a generator or a traceback. Its variables get the names that they have as it runs."""
    code: CodeType = found.read(frames.code_of)
    contents.scope = scope_of(code, found.read(frames.line_of))
    add_variables(contents, found, code)


def add_variables(contents: "Contents", frame: "Lookup", code: "CodeType") -> None:
    for name, variable in frames.variables_of(frame, code).items():
        contents.add(f".{name}" if name.isidentifier() else ".<iterator>", variable)


def scope_of(code: "CodeType", line: int | None) -> Scope:
    name, file = getattr(code, "co_qualname", code.co_name), code.co_filename
    return Scope(str.__str__(name), str.__str__(file), line)


def read_iterator(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """One with few referents, such as `itertools.cycle`, which keeps all that it has given."""
    referents = found.only(cls.built_in(base, "__next__")).then(gc.get_referents)
    for index, sighting in enumerate(referents.survey()):
        contents.parts.append(Part("", referents.then(getitem, index), sighting))


def read_generator(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """Adds the generator that it waits for, which comes last among its referents.

    `gi_yieldfrom` and `cr_await` would tell, but up to Python 3.12 they can crash while it runs.
    """
    if sys.version_info < (3, 11):  # there it is among its frame's
        name = "gi_frame" if cls.type is _Generator else "cr_frame"
        referents = found.then(cls.built_in(base, name)).then(gc.get_referents)
    else:
        referents = found.only(cls.built_in(base, "send")).then(gc.get_referents)
    # From the end, since a read of its frame puts one more referent before the others.
    for back, sighting in enumerate(reversed(referents.survey())):
        if sighting[1] is _Generator or sighting[1] is _Coroutine:
            contents.add(".<inner>", referents.then(getitem, ~back))
            return


def _name_torch_members(contents: "Contents") -> None:
    """As the job writes them: `model.head`, not `model._modules[...]`."""
    for part in [each for each in contents.parts if each.label in _TORCH_MEMBERS]:
        _, of, length, _ = part.sighting
        if issubclass(of, dict) and length <= _MOST_NAMES:
            contents.parts.remove(part)
            if length:
                add_names(contents, part.lookup)


def _unwrap(contents: "Contents", namespace: "Lookup", name: str, kind: str, bound: str) -> None:
    try:
        most = namespace.then(dict.get, bound).read(int.__index__)
    except TypeError:
        most = 0
    for part in contents.parts:
        if part.label == f".{name}":
            part.kind, part.bound = kind, most if 0 < most < _NO_BOUND else None
            part.label = part.label if part.label == _NAMED_INSIDE else ""
