"""The short names and the colours of nodes and ranks, which are the same in every chart."""

import re
from collections import Counter
from collections.abc import Iterable

Owner = str | int  # a node's name, or a rank

COLOURS = 12  # in the scripts' palette
_MOST_STANDING_OUT = 8
_SHORT_NAME = 16


def in_natural_order(names: Iterable[str]) -> list[str]:
    """With node-9 before node-10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def short_names(names: list[str]) -> dict[str, str]:
    """Long names lose the words that all end with and, if need be, those that all begin with."""
    if len(names) < 2 or max(map(len, names)) <= _SHORT_NAME:
        return {name: name for name in names}
    words = [re.findall(r"[\W_]*[^\W_]+|[\W_]+", name) for name in names]  # with what leads them
    ending = _shared([each[::-1] for each in words])
    words = [each[: len(each) - ending] for each in words]
    start = _shared(words) if max(len("".join(each)) for each in words) > _SHORT_NAME else 0
    if start and any(each[start].lstrip("-_.").isdigit() for each in words):
        start -= 1  # "worker-7" says more than "7"
    short = ["".join(each[start:]).lstrip("-_.") for each in words]
    are_distinct = len(set(filter(None, short))) == len(names)
    return dict(zip(names, short if are_distinct else names, strict=True))


def _shared(names: list[list[str]]) -> int:
    """How many words all begin with. Each keeps at least one."""
    columns = list(zip(*names, strict=False))[:-1]
    return next((n for n, words in enumerate(columns) if len(set(words)) > 1), len(columns))


class Colours:
    """Where nodes or ranks outnumber the colours, only those that stand out keep theirs when all
    are compared. The rest are a grey crowd."""

    def __init__(self, ranks_of: dict[str, list[int]], notable: list[Owner]) -> None:
        """`notable` has the most notable first."""
        ranks = sorted({rank for each in ranks_of.values() for rank in each})
        self._colours: dict[Owner, int] = {}
        self._crowd: set[Owner] = set()
        self._assign([*ranks_of], [[*ranks_of]], notable)
        self._assign([*ranks], [[*each] for each in ranks_of.values()], notable)
        if sorted(ranks_of.values()) == [[rank] for rank in ranks]:  # a rank is then its node
            for node, [rank] in ranks_of.items():
                self._colours[rank] = self._colours[node]

    def of(self, owner: Owner) -> int:
        return self._colours.get(owner, 0)

    def is_in_crowd(self, owner: Owner) -> bool:
        return owner in self._crowd

    def _assign(self, owners: list[Owner], groups: list[list[Owner]], notable: list[Owner]) -> None:
        """The members of a group share a chart, so their colours differ while there are enough."""
        apart = owners
        if len(owners) > COLOURS:
            apart = [each for each in dict.fromkeys(notable) if each in owners][:_MOST_STANDING_OUT]
            self._crowd |= set(owners) - set(apart)
        self._colours |= {owner: colour for colour, owner in enumerate(apart)}
        for group in groups:
            taken = [self._colours[owner] for owner in group if owner in self._colours]
            rest = [owner for owner in group if owner not in self._colours]
            self._colours |= zip(rest, spare_colours(taken, len(rest)), strict=True)


def spare_colours(taken: list[int], count: int) -> list[int]:
    """The least used, so that none repeats before all have been given out."""
    uses, spare = Counter(taken), []
    for _ in range(count):
        spare.append(colour := min(range(COLOURS), key=uses.__getitem__))
        uses[colour] += 1
    return spare
