"""Where the walk starts. An object is named from the first root that reaches it.

So those that last longest come first: the user's modules, and then the user's functions from the
outermost in. An inner call that has the same list in a variable does not change its name.
"""

import sys
from _operator import getitem
from _thread import get_ident

from runvitals.injob.probe.walk import frames
from runvitals.injob.probe.walk.attributes import add_names, add_variables, scope_of
from runvitals.injob.probe.walk.classes import (
    is_users_file,
    is_users_module,
    module_file,
    module_globals,
)
from runvitals.injob.probe.walk.contents import Contents, Scope
from runvitals.injob.probe.walk.lookup import fixed, identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType

    from runvitals.injob.probe.walk.lookup import Lookup

_MOST_THREADS, _MOST_FRAMES, _MOST_MODULES = 64, 100, 20_000

# Where libraries keep things for the job, with no variable of the job's that leads there.
_REGISTRIES = {
    "matplotlib._pylab_helpers": ["Gcf"],
    "logging": ["root", "Logger"],
    "torch.nn.modules.module": ["_global_forward_hooks", "_global_forward_pre_hooks"],
    "multiprocessing.process": ["_children"],
    "threading": ["_active"],
    "warnings": ["filters"],
    "linecache": ["cache"],
    "gc": ["garbage"],
    "sys": ["last_value", "last_traceback", "path", "stdout", "stderr"],
}


class Root:
    """A module's or a frame's variables, which are read when their turn comes."""

    def __init__(self, scope: Scope, found: "Lookup", code: "CodeType | None" = None) -> None:
        self.scope, self._found, self._code = scope, found, code
        self.only: list[str] | None = None

    def read(self) -> Contents:
        contents = Contents(0)
        try:
            if self._code:
                add_variables(contents, self._found, self._code)
            elif self.only:
                for name in self.only:
                    contents.add(f".{name}", self._found.then(dict.get, name))
            else:
                add_names(contents, self._found)
        except Exception:  # it is no module, or has gone
            pass
        return contents


class Roots:
    """In groups. Within a group, the shortest path names an object."""

    def __init__(self) -> None:
        self.users: list[list[Root]] = [[]]
        self.libraries: list[list[Root]] = []
        self.registries = [[_module(name, only) for name, only in _REGISTRIES.items()]]
        # Running frames and the globals of their modules, which no path may go through.
        self.identities = {identity(sys.modules)}
        self.is_complete = frames.can_read_variables()
        self._running_modules: dict[str, None] = {}

    def find(self, main_thread: int) -> "Iterator[None]":
        """It yields wherever the walk may rest."""
        is_users: dict[str, bool] = {}
        for name in fixed(sys.modules).first(_MOST_MODULES).strings():
            package = name.partition(".")[0]
            if package not in is_users:  # a namespace package has no file to tell by
                is_users[package] = is_users_module(package) or module_file(package) is None
                yield
            if is_users[package] and is_users_module(name):
                self.users[0].append(_module(name))
        self.users[0].sort(key=lambda root: root.scope.name != "__main__")
        others = sorted(set(frames.threads()) - {main_thread, get_ident()})
        self.is_complete &= len(others) < _MOST_THREADS
        for thread in [main_thread, *others][:_MOST_THREADS]:
            try:
                yield from self._add_stack(frames.stack_of(thread))
            except (KeyError, IndexError):  # the thread has ended, or that call has returned
                continue
        self.libraries.append([_module(name) for name in self._running_modules])

    def _add_stack(self, stack: "Lookup") -> "Iterator[None]":
        for depth in range(_MOST_FRAMES):
            frame = stack.then(getitem, depth)
            code: CodeType = frame.read(frames.code_of)
            self.identities.add(frame.read(identity))
            self.identities.add(frame.then(frames.globals_of).read(identity))
            root = Root(scope_of(code, frame.read(frames.line_of)), frame, code)
            if is_users_file(root.scope.file or ""):
                self.users.append([root])
                if not frames.is_function(code):  # `runpy` and `exec` have globals of their own
                    self.users[0].append(Root(self._scope_of_script(frame, root), _globals(frame)))
            else:
                self.libraries.append([root])
                self._running_modules |= dict.fromkeys(_module_name(frame))
            yield
        self.is_complete = False

    def _scope_of_script(self, frame: "Lookup", root: Root) -> Scope:
        return Scope(next(iter(_module_name(frame)), "<module>"), root.scope.file)


def _globals(frame: "Lookup") -> "Lookup":
    return frame.then(frames.globals_of)


def _module_name(frame: "Lookup") -> list[str]:
    return _globals(frame).pick(dict.get, ["__name__"]).strings()


def _module(name: str, only: list[str] | None = None) -> Root:
    root = Root(Scope(name, module_file(name)), module_globals(name))
    root.only = only
    return root
