"""Lets the probe see calls of the standard library, without leaving a frame in any traceback."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_ABSENT = object()
_replaced: "dict[tuple[object, str], tuple[object, object]]" = {}  # the original, and ours


def replace(owner: object, name: str, ours: object) -> None:
    """Replace an attribute of a module or a class, unless we have replaced it before."""
    if (owner, name) not in _replaced:
        _replaced[owner, name] = vars(owner).get(name, _ABSENT), ours
        setattr(owner, name, ours)


def restore(owner: object, name: str) -> None:
    """Put the original back, unless the job has put its own there since."""
    original, ours = _replaced.pop((owner, name), (None, _ABSENT))
    if vars(owner).get(name) is not ours:
        return
    if original is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, original)


def restore_all() -> None:
    for owner, name in [*_replaced]:
        restore(owner, name)


def observe_calls(module: "Any", name: str, observer: "Callable[..., object]") -> None:
    """`observer` gets the arguments first. The function must return None, or never return."""
    function = getattr(module, name)

    class Call:
        """Our frame, that of `__new__`, is gone before Python calls `__init__`."""

        def __new__(cls, /, *arguments: object, **options: object) -> "Call":
            try:  # noqa: SIM105  # contextlib takes too long to import
                observer(*arguments, **options)
            except BaseException:
                pass
            return _new(cls)

        __init__ = staticmethod(function)

    class Observed:
        __call__ = Call
        __wrapped__ = staticmethod(function)
        __module__, __doc__ = module.__name__, function.__doc__

        def __getattr__(self, attribute: str) -> object:
            return getattr(function, attribute)

        def __repr__(self) -> str:
            return repr(function)

        def __reduce__(self) -> "str | tuple[object, tuple[object]]":
            if getattr(module, name) is self:
                return name
            return __import__("copy").copy, (function,)

    _new = object.__new__  # a call may come while Python exits, and has emptied `builtins`
    replace(module, name, Observed())


def observe_handler(kind: type, name: str, method: str, observer: "Callable[..., object]") -> None:
    """`method` reads the attribute `name` only while it handles an error, which `observer` gets."""
    original = vars(kind).get(name)

    def read(instance: object) -> object:
        try:
            if sys._getframe(1).f_code.co_name == method:
                observer(sys.exc_info()[1])
        except BaseException:
            pass
        if original:
            return original.__get__(instance)
        if name not in vars(instance):
            raise AttributeError(name)
        return vars(instance)[name]

    def write(instance: object, value: object) -> None:
        vars(instance)[name] = value

    replace(kind, name, property(read, original.fset if original else write))
