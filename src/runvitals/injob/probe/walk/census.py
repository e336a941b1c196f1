"""The walk: breadth first from each group of roots, within a budget.

The budget counts objects and not time, so that two walks of one heap see the same things.
"""

from _collections import deque  # type: ignore[import-not-found]

from runvitals.injob.probe.walk.classes import Module, is_users_class
from runvitals.injob.probe.walk.contents import ITEM
from runvitals.injob.probe.walk.heap import read_heap
from runvitals.injob.probe.walk.holders import Holders, Node
from runvitals.injob.probe.walk.links import Links
from runvitals.injob.probe.walk.lookup import identity, is_plain
from runvitals.injob.probe.walk.readers import Reader
from runvitals.injob.probe.walk.roots import Roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

    from runvitals.injob.probe.walk.contents import Part, Scope
    from runvitals.injob.probe.walk.roots import Root

# How many objects to read on named paths. As many again may be read in samples.
_USERS_BUDGET, _LIBRARY_BUDGET = 6000, 1000
_GROUP_SHARE = 0.5  # of what is left of it, so that a huge group leaves some for the next
_DEEPEST = 24
_ALLOWANCE, _LEAST_ALLOWANCE = 64, 0.02  # branches to follow below one container
_LEAVES = 8  # of one type, that are read in any container
_SHORT_TEXT = 1024  # such a string is no holder
_MANY_REFERENCES = 8


def take_census(main_thread: int) -> "Generator[None, None, dict[str, object]]":
    """With the fields of `core.holders.Census`. It yields wherever the walk may rest."""
    roots = Roots()
    yield from roots.find(main_thread)
    walk = _Walk(roots.identities)
    is_complete = yield from walk.through(roots.users, _USERS_BUDGET)
    yield from walk.through(roots.registries, _LIBRARY_BUDGET, has_classes=True)
    # A job that is installed, or a spawned worker, has little but these.
    spare = _USERS_BUDGET // 2 - walk.objects_read
    yield from walk.through(roots.libraries, max(_LIBRARY_BUDGET, spare))
    holders = walk.holders.describe()
    heap = yield from read_heap()
    return {
        "holders": holders,
        "heap": heap,
        "is_complete": is_complete and roots.is_complete,
    }


class _Walk:
    def __init__(self, seen: set[int]) -> None:
        self.holders = Holders()
        self.objects_read = 0
        self._seen = seen
        self._readers: dict[int, Reader] = {}
        self._links = Links(self.holders)

    def through(
        self, groups: "list[list[Root]]", budget: int, has_classes: bool = False
    ) -> "Generator[None, None, bool]":
        """Whether the budget reached the end of each named path.

        Samples come last. Their items may refer to what has a name of its own, such as the model.
        """
        end = self.objects_read + budget
        put_off: list[Node] = []
        sampled: deque[Node] = deque()
        for group in groups:
            named: deque[Node] = deque()
            for root in group:
                parts = root.read().parts
                parts = parts if has_classes else _without_library_classes(parts)
                named.extend(self._reach(None, root.scope, parts))
                yield
            yield from self._drain(named, sampled, (end - self.objects_read) * _GROUP_SHARE)
            put_off += named
        named = deque(sorted(put_off, key=lambda node: node.depth))
        yield from self._drain(named, sampled, end - self.objects_read)
        yield from self._drain(sampled, sampled, budget)
        for node in named + sampled:
            if node.holder:
                node.holder.flags.add("has_hidden_bytes")
        return not named

    def _drain(
        self, queue: "deque[Node]", sampled: "deque[Node]", budget: float
    ) -> "Iterator[None]":
        end = self.objects_read + budget
        while queue and self.objects_read < end:
            self.objects_read += 1
            for child in self._visit(queue.popleft()):
                (sampled if child.is_inside else queue).append(child)
            yield

    def _visit(self, node: Node) -> list[Node]:
        node.contents = contents = node.reader.read(node.part.lookup)
        parts, contents.parts = _without_library_classes(contents.parts), []
        items = [each for each in parts if each.label == ITEM]
        if not node.is_inside:
            contents.item_type = self._commonest_type(items)
        self.holders.count(node, contents)
        if not node.parent or (not node.is_inside and contents.items is None):
            node.allowance = _ALLOWANCE
        if len(thinned := self._thin(items, node.allowance)) < len(items):
            parts, node.is_inside = thinned + [each for each in parts if each.label != ITEM], True
        scope = contents.scope if contents.scope and not node.holder else node.scope
        children = self._reach(node, scope, parts)
        branches = sum(not each.reader.is_leaf for each in children)
        for child in children:
            child.allowance = node.allowance / max(1, branches)
        if node.depth < _DEEPEST and node.allowance >= _LEAST_ALLOWANCE:
            return children
        if branches and node.holder:
            node.holder.flags.add("has_hidden_bytes")
        return [each for each in children if each.reader.is_leaf]

    def _reach(self, parent: Node | None, scope: "Scope", parts: "list[Part]") -> list[Node]:
        """Those of the parts that are new, and need reading."""
        nodes = []
        for part in parts:
            key, of, length, references = part.sighting
            if key in self._seen or issubclass(of, Module):
                continue
            reader = self._reader(of)
            shortest = _SHORT_TEXT if reader.is_leaf else 1
            is_small = reader.is_opaque or (is_plain(of) and length < shortest)
            if is_small and not (parent and parent.is_inside):
                continue
            self._seen.add(key)
            node = Node(part, reader, parent, scope)
            # In a sample, what several items share must not be counted for each of them.
            is_nested = parent is not None and parent.weight > 1
            if references > _MANY_REFERENCES or (reader.is_leaf and is_nested):
                node.weight = max(1, node.weight / max(1, references))
            if is_small:
                self.holders.count_small(node, reader.cls.bytes + length)
            elif self._links.admit(node):
                nodes.append(node)
        return nodes

    def _thin(self, items: "list[Part]", allowance: float) -> "list[Part]":
        """Fewer of each type, each of which stands for more."""
        if len(items) <= allowance:
            return items
        by_type: dict[Reader, list[Part]] = {}
        for item in items:
            by_type.setdefault(self._reader(item.sighting[1]), []).append(item)
        thinned = []
        for reader, alike in by_type.items():
            if reader.is_leaf:
                count = min(len(alike), max(int(allowance), _LEAVES))
            else:  # too many to follow: take so few that each can be followed far
                count = len(alike) if len(alike) <= allowance else max(1, int(allowance / 4))
            for index in range(count):
                item = alike[index * len(alike) // count]
                item.weight *= len(alike) / count
                thinned.append(item)
        return thinned

    def _commonest_type(self, items: "list[Part]") -> str | None:
        names = [self._reader(each.sighting[1]).cls.name for each in items]
        return max(dict.fromkeys(names), key=names.count, default=None)

    def _reader(self, of: type) -> Reader:
        if not (reader := self._readers.get(identity(of))):
            reader = self._readers[identity(of)] = Reader(of)
        return reader


def _without_library_classes(parts: "list[Part]") -> "list[Part]":
    return [p for p in parts if not issubclass(p.sighting[1], type) or is_users_class(p.lookup)]
