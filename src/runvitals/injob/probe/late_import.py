"""Loads the probe's rarer parts on its own thread, when they are first asked for.

An ordinary import there would run the job's import hooks, take locks that a fork could inherit,
and change `sys.modules` as the job iterates it. So these modules are kept apart. Of all others
they get those that are built in or already imported, and `_ctypes`.
"""

import _imp
import builtins
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import EXTENSION_SUFFIXES, SourceFileLoader

from runvitals.injob.probe.originals import open, os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_SOURCES = __file__.rsplit("/", 4)[0]
_EXTENSIONS = [path for path in sys.path if path.endswith("/lib-dynload")]
_BUILTINS = dict(vars(builtins))
_loaded: "dict[str, Any]" = {}


class _Loader(SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        """The usual way goes through `__import__`, which may be the job's."""
        with open(path, "rb", buffering=0) as file:
            return file.read()


def load(name: str) -> "Any":
    if name not in _loaded:
        if (module := sys.modules.get(name)) is not None and not _is_being_imported(module):
            return module
        is_ours = name.startswith("runvitals.")
        _loaded[name] = _load_ours(name) if is_ours else _load_native(name)
    return _loaded[name]


def _is_being_imported(module: object) -> bool:
    return bool(getattr(getattr(module, "__spec__", None), "_initializing", False))


def _load_ours(name: str) -> "Any":
    stem = f"{_SOURCES}/{name.replace('.', '/')}"
    path = f"{stem}.py" if os.access(f"{stem}.py", os.F_OK) else f"{stem}/__init__.py"
    module = type(sys)(name)
    vars(module).update(__file__=path, __builtins__=_BUILTINS | {"__import__": _import})
    exec(_Loader(name, path).get_code(name) or "", vars(module))
    return module


def _load_native(name: str) -> "Any":
    if name in sys.builtin_module_names:
        module = _imp.create_builtin(ModuleSpec(name, None))
        _imp.exec_builtin(module)
        return module
    paths = (f"{folder}/{name}{suffix}" for folder in _EXTENSIONS for suffix in EXTENSION_SUFFIXES)
    if not (path := next((each for each in paths if os.access(each, os.F_OK)), None)):
        raise ImportError(name)
    module = _imp.create_dynamic(ModuleSpec(name, None, origin=path))
    _imp.exec_dynamic(module)
    return module


def _import(name: str, _: object, __: object, names: "Sequence[str] | None", level: int) -> "Any":
    if not names:
        load(name)
        return load(name.partition(".")[0])
    module = load(name)
    found = {n: getattr(module, n) if hasattr(module, n) else load(f"{name}.{n}") for n in names}
    return type(sys.implementation)(**found)
