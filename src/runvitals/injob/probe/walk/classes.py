"""What a class is, read through `type`'s own descriptors, since its metaclass may be the job's.

A class may be held: it is part of a cycle, so only the collector frees it, and never on our thread.
"""

import sys

from runvitals.injob.probe.originals import os
from runvitals.injob.probe.walk.lookup import fixed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from runvitals.injob.probe.walk.lookup import Lookup

    Getter = Callable[[Any], Any]


class _Example:
    __slots__ = ("__dict__", "slot")


Module, MappingProxy = type(sys), type(vars(type))
_SLOT, _GETSET = (type(vars(_Example)[name]) for name in ("slot", "__dict__"))
_BUILT_IN = _SLOT, _GETSET, type(list.append), type(list.__len__)
_PLAIN_DICT = vars(_Example)["__dict__"].__doc__
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_MOST_SLOTS = 200

namespace_of_class: "Getter" = vars(type)["__dict__"].__get__
namespace_of_module: "Getter" = vars(Module)["__dict__"].__get__


class Class:
    def __init__(self, of: type) -> None:
        self.type = of
        self.name: str = str.__str__(_ask(of, "__name__"))
        self.bytes: int = _ask(of, "__basicsize__")
        self.bases: dict[str, type] = {_full_name(each): each for each in _ask(of, "__mro__") or ()}
        self._built_ins: dict[tuple[str, str], Any] = {}
        self.is_users = is_users_module(_module_name(of))

    def built_in(self, base: str, name: str) -> "Any":
        """That base's method or getter, if it is written in C. It takes the instance."""
        if (base, name) not in self._built_ins:
            found = namespace_of_class(self.bases[base])[name]
            if not any(type(found) is each for each in _BUILT_IN):
                raise TypeError("it is not built in")
            self._built_ins[base, name] = found if callable(found) else found.__get__
        return self._built_ins[base, name]

    def definer(self, name: str) -> str | None:
        """The nearest base that has this attribute."""
        return next((n for n, base in self.bases.items() if name in namespace_of_class(base)), None)

    def dict_getter(self) -> "Getter | None":
        """Only Python's own. That of a proxy written in C would ask the object behind it."""
        for base in self.bases.values():
            found = namespace_of_class(base).get("__dict__")
            if type(found) is _GETSET and found.__doc__ == _PLAIN_DICT:
                return found.__get__  # type: ignore[no-any-return]
        return None

    def slots(self) -> "dict[str, Getter]":
        getters = {}
        for base in self.bases.values():
            if "__slots__" in (namespace := namespace_of_class(base)):
                for name in fixed(namespace).first(_MOST_SLOTS).strings():
                    if type(namespace.get(name)) is _SLOT:
                        getters[name] = namespace[name].__get__
        return getters


def module_globals(name: str) -> "Lookup":
    return fixed(sys.modules).then(dict.get, name).then(namespace_of_module)


def module_file(name: str) -> str | None:
    try:
        return module_globals(name).pick(dict.get, ["__file__"]).strings()[0]
    except (TypeError, IndexError):
        return None


def is_users_class(found: "Lookup") -> bool:
    try:
        names = found.then(namespace_of_class).pick(MappingProxy.get, ["__module__"]).strings()
    except Exception:  # it has gone
        return False
    return any(map(is_users_module, names))


def is_users_module(name: str) -> bool:
    file = module_file(name)
    return name in ("__main__", "__mp_main__") or (file is not None and is_users_file(file))


def is_users_file(file: str) -> bool:
    is_installed = "/site-packages/" in file or "/dist-packages/" in file
    is_pythons = file.startswith((_STANDARD_LIBRARY, "<frozen "))
    return not (is_installed or is_pythons or "/runvitals/injob/" in file)


def _ask(of: type, name: str) -> "Any":
    return vars(type)[name].__get__(of)


def _module_name(of: type) -> str:
    try:
        name = _ask(of, "__module__")
    except AttributeError:
        return ""
    return name if type(name) is str else ""


def _full_name(of: type) -> str:
    return f"{_module_name(of)}.{str.__str__(_ask(of, '__qualname__'))}"
