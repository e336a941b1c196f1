"""Reads a container's size, and a sample of its items. No read takes longer for a longer one."""

import gc
import sys
from _operator import getitem

from runvitals.injob.probe.walk.contents import ITEM, Part

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from runvitals.injob.probe.walk.classes import Class
    from runvitals.injob.probe.walk.contents import Contents
    from runvitals.injob.probe.walk.lookup import Lookup

SAMPLE = 32
_NEWEST = 2  # items that a sample skips, since the loop's variables are likely to hold them too
_MOST_REFERENTS = 5000  # items, in a container that can only be listed whole
_CACHE_FIELDS = 6  # the referents of an `lru_cache` that follow its items
_GOLDEN_RATIO = 0.6180339887


def read_sequence(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    count = _measure(base, found, cls, contents)
    contents.is_record = base == "builtins.tuple"
    add_spread(contents, found, cls.built_in(base, "__getitem__"), count)


def read_dict(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """An `OrderedDict` too is read as a `dict`: its own iterator would hash the keys."""
    contents.is_record = True
    _add_entries(contents, found, _measure(base, found, cls, contents))


def read_deque(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    contents.most_items = found.read(cls.built_in(base, "maxlen"))
    ends = (found.then(cls.built_in(base, name)) for name in ("__iter__", "__reversed__"))
    _add_ends(contents, _measure(base, found, cls, contents), *ends)


def read_set(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    count = _measure(base, found, cls, contents)
    items = found.then(cls.built_in(base, "__iter__")).first(SAMPLE)
    _add_listed(contents, items, count / max(1, min(count, SAMPLE)))


def read_cache(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """Of `functools`. Only the collector can list what a bounded one holds, and only whole."""
    *_, contents.most_items, count = found.read_slowly(cls.built_in(base, "cache_info"))
    contents.kind, contents.items, contents.is_whole = "cache", count, True
    if not count:
        return
    referents = found.only(cls.built_in(base, "cache_info")).then(gc.get_referents)
    if contents.most_items is None:
        types = [each[1] for each in referents.survey()]
        entries = referents.then(getitem, [each is dict for each in types].index(True))
        contents.bytes += entries.read(dict.__sizeof__)
        _add_entries(contents, entries, count)
    elif count <= _MOST_REFERENTS:
        stride = round((referents.read(len) - 1 - _CACHE_FIELDS) / count)
        for start in (2, 1):  # results, then keys
            column = referents.then(getitem, slice(start, -_CACHE_FIELDS, stride))
            add_spread(contents, column, getitem, count)
    else:
        contents.has_hidden_bytes = True


def read_simple_queue(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> None:
    """An executor keeps its waiting work in one."""
    count = found.read(cls.built_in(base, "qsize"))
    contents.kind, contents.items, contents.is_whole = "queue", count, True
    referents = found.only(cls.built_in(base, "qsize")).then(gc.get_referents)
    if sys.version_info < (3, 13):  # a list, which begins with the places of those taken
        items = referents.then(getitem, 0).then(list.__reversed__).first(min(count, SAMPLE))
        _add_listed(contents, items, max(1, count / SAMPLE))
    elif count <= _MOST_REFERENTS:
        add_spread(contents, referents, getitem, count)
    else:
        contents.has_hidden_bytes = True


def add_spread(
    contents: "Contents", found: "Lookup", get: "Callable[[Any, int], Any]", count: int
) -> None:
    """Items from all over a sequence, at uneven steps, so that no pattern biases the sample."""
    if count <= SAMPLE:
        indices = list(range(count))
    else:
        stride = (count - 1) / SAMPLE
        indices = [int((n + n * _GOLDEN_RATIO % 1) * stride) for n in range(SAMPLE)]
        indices = sorted(set(indices))
    for index, sighting in zip(indices, found.pick(get, indices).survey(), strict=False):
        contents.parts.append(Part(ITEM, found.then(get, index), sighting, count / len(indices)))


def _measure(base: str, found: "Lookup", cls: "Class", contents: "Contents") -> int:
    count: int = found.read(cls.built_in(base, "__len__"))
    if base == "builtins.tuple":
        contents.bytes += 8 * count
    else:
        contents.bytes += found.read(cls.built_in(base, "__sizeof__")) - cls.bytes
    contents.kind, contents.items = "container", count
    return count


def _add_entries(contents: "Contents", found: "Lookup", count: int) -> None:
    for view in (found.then(dict.values), found.then(dict.keys)):
        _add_ends(contents, count, view, view.then(reversed))


def _add_ends(contents: "Contents", count: int, forwards: "Lookup", backwards: "Lookup") -> None:
    """To reach the middle, we would have to touch each item on the way."""
    if count <= 2 * SAMPLE:
        _add_listed(contents, forwards.first(count), 1)
    else:
        _add_listed(contents, forwards.first(SAMPLE // 2), count / SAMPLE)
        _add_listed(contents, backwards.first(SAMPLE // 2, _NEWEST), count / SAMPLE)


def _add_listed(contents: "Contents", items: "Lookup", weight: float) -> None:
    for index, sighting in enumerate(items.survey()):
        contents.parts.append(Part(ITEM, items.then(getitem, index), sighting, weight))
