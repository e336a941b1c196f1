"""Objects that note any call of their code on another thread. Each line is answered with those."""

import _thread
import builtins
import collections
import functools
import importlib.abc
import sys
import types

MAIN, sprung = _thread.get_ident(), []
METHODS = """getattribute getattr len iter reversed getitem contains repr str format sizeof hash eq
bool index int call get instancecheck subclasscheck dir""".split()  # noqa: SIM905


def note(name):
    if _thread.get_ident() != MAIN:
        sprung.append(name)


def traps(base):
    def trap(name):
        def method(self, *arguments):
            note(f"{base.__name__}.{name}")
            if name == "__hash__":
                return 1
            if not hasattr(base, name):
                raise AttributeError(name)
            return getattr(base, name)(self, *arguments)

        return method

    names = [f"__{name}__" for name in METHODS] + ["keys", "values", "items", "get"]
    return {name: trap(name) for name in names if name != "__index__" or base is int}


Meta = type("Meta", (type,), traps(type))


def trapped(base, *arguments):
    properties = {name: property(lambda _, n=name: note(n)) for name in ("maxlen", "maxsize")}
    shadowed = {"__class__": property(lambda _: note("__class__"))}
    return Meta("Trapped", (base,), traps(base) | properties | shadowed)(*arguments)


class Shadowed:
    __dict__ = property(lambda _: note("__dict__"))


class Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, *_):
        note(f"import {name}")


def plain():
    return [trapped(object) for _ in range(40)]


BASES = list, tuple, set, frozenset, collections.deque
containers = [trapped(base, plain()) for base in BASES]
keyed = [trapped(base, dict.fromkeys(plain())) for base in (dict, collections.OrderedDict)]
simple = [trapped(str, "x" * 5000), trapped(bytes, 5000), trapped(int, 5), trapped(Exception)]
owner, shadowed, its_class = trapped(object), Shadowed(), type(trapped(object))
owner.kept = trapped(list, [bytes(100_000) for _ in range(100)])
object.__getattribute__(owner, "__dict__")[trapped(str, "name")] = plain()
proxy = types.MappingProxyType(trapped(dict))
cached = functools.cache(lambda key: key)
cached(trapped(object))
sys.modules["trapped"], sys.modules["not_a_module"] = trapped(types.ModuleType, "t"), owner
sys.meta_path.insert(0, Finder())
real_import = builtins.__import__
builtins.__import__ = lambda *arguments: (note("__import__"), real_import(*arguments))[1]


def wait(argument):
    local = trapped(list, plain())
    own = locals()
    names, modules = set(own), set(sys.modules)
    print(flush=True)
    for _ in sys.stdin:
        new_modules = set(sys.modules) - modules - set(sys.builtin_module_names) - {"_ctypes"}
        print([*sprung, *(names ^ set(own)), *new_modules], flush=True)


wait(trapped(object))
