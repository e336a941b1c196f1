"""Regular expressions that are compiled at their first use, since many a job never needs them."""

import re
from typing import AnyStr, cast

_declared: list["_Pattern"] = []


class _Pattern:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        value = vars(self)[name] = getattr(re.compile(self._source, self._flags), name)
        return value


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Call its own methods: the functions of `re` do not take it."""
    _declared.append(pattern := _Pattern(source, flags))
    return cast("re.Pattern[AnyStr]", pattern)


def compile_patterns() -> None:
    """Compiles them all now, for a caller that will have no time later."""
    for pattern in _declared:
        _ = pattern.search
