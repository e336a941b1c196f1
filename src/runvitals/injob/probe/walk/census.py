"""The walk: breadth first from each group of roots, within a budget.

The budget counts objects and not time, so that two walks of one heap see the same things.
"""

import sys
from _collections import deque  # type: ignore[import-not-found]

from runvitals.injob.probe.walk.classes import Module, is_users_class
from runvitals.injob.probe.walk.contents import ITEM
from runvitals.injob.probe.walk.heap import read_heap
from runvitals.injob.probe.walk.holders import Holders, Node
from runvitals.injob.probe.walk.lookup import identity
from runvitals.injob.probe.walk.readers import Reader
from runvitals.injob.probe.walk.roots import Roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

    from runvitals.injob.probe.walk.contents import Part, Scope
    from runvitals.injob.probe.walk.roots import Root

# Objects to read: from each of the user's groups of roots, from all of those, from what they put
# off, from libraries' frames, and from registries.
_GROUP_BUDGET, _USERS_BUDGET, _REST_BUDGET, _LIBRARY_BUDGET = 4000, 7000, 2000, 1000
_DEEPEST = 24
_ALLOWANCE, _LEAST_ALLOWANCE = 256, 0.2  # branches to follow below one container
_LEAVES = 8  # of one type, that are read in any container
_SHORT_TEXT = 1024  # such a string is no holder
_MANY_REFERENCES = 8
_MANY_INSTANCES = 256
_TEXTS = {identity(str), identity(bytes)}
_CONTAINERS = {"list", "tuple", "dict", "set", "frozenset", "deque", "OrderedDict"}


def take_census(main_thread: int) -> "Generator[None, None, dict[str, object]]":
    """With the fields of `core.holders.Census`. It yields wherever the walk may rest."""
    roots = Roots()
    yield from roots.find(main_thread)
    walk = _Walk(roots.identities)
    yield from walk.through(roots.users, _USERS_BUDGET)
    yield from walk.resume(_REST_BUDGET)
    is_complete = roots.is_complete and not walk.put_off
    yield from walk.through(roots.registries, _LIBRARY_BUDGET, has_classes=True)
    yield from walk.through(roots.libraries, _LIBRARY_BUDGET)
    holders = walk.describe()
    yield
    return {"holders": holders, "heap": read_heap(), "is_complete": is_complete}


class _Walk:
    def __init__(self, seen: set[int]) -> None:
        self.put_off: deque[Node] = deque()
        self._seen = seen
        self._readers: dict[int, Reader] = {}
        self._holders = Holders()
        self._linked: set[Reader] = set()
        self._budget = 0

    def through(
        self, groups: "list[list[Root]]", budget: int, has_classes: bool = False
    ) -> "Iterator[None]":
        """A group that is too large leaves some of the budget for the next."""
        for group in groups:
            queue: deque[Node] = deque()
            for root in group:
                for part in root.read().parts:
                    if has_classes or not self._is_librarys_class(part):
                        queue.extend(self._reach(None, root.scope, [part]))
                yield
            self._budget = share = min(budget, _GROUP_BUDGET)
            yield from self._drain(queue)
            budget -= share - self._budget
            self.put_off.extend(queue)

    def resume(self, budget: int) -> "Iterator[None]":
        self._budget = budget
        self.put_off = deque(sorted(self.put_off, key=lambda node: node.depth))
        yield from self._drain(self.put_off)

    def describe(self) -> list[dict[str, object]]:
        for node in self.put_off:
            if node.holder:
                node.holder.flags.add("has_hidden_bytes")
        return self._holders.describe()

    def _drain(self, queue: "deque[Node]") -> "Iterator[None]":
        while queue and self._budget > 0:
            node = queue.popleft()
            self._budget -= 1
            queue.extend(self._visit(node))
            yield

    def _visit(self, node: Node) -> list[Node]:
        node.contents = contents = node.reader.read(node.part.lookup)
        parts, contents.parts = contents.parts, []
        parts = [each for each in parts if not self._is_librarys_class(each)]
        items = [each for each in parts if each.label == ITEM]
        contents.item_type = self._commonest_type(items)
        self._holders.count(node, contents)
        if not node.is_inside and contents.items is None:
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
        """Those of the parts that are new, and may matter."""
        nodes = []
        for part in parts:
            key, of, length, references = part.sighting
            reader = self._reader(of)
            is_empty = not length and reader.cls.name in _CONTAINERS and not reader.cls.is_users
            is_small = (
                is_empty or reader.is_opaque or (identity(of) in _TEXTS and length < _SHORT_TEXT)
            )
            is_counted = parent is not None and parent.is_inside
            if key in self._seen or (is_small and not is_counted) or issubclass(of, Module):
                continue
            self._seen.add(key)
            is_variable = parent is None or scope is not parent.scope
            path = parent.path + part.label if parent and not is_variable else part.label[1:]
            node = Node(part, reader, parent, scope, path)
            node.allowance = _ALLOWANCE
            # In a sample, what many items share must not be counted for each of them.
            if references > _MANY_REFERENCES or (reader.is_leaf and part.label != ITEM):
                node.weight = max(1, node.weight / max(1, references))
            if is_small:
                self._holders.count_small(node, reader.cls.bytes + length)
            elif self._follows_links(node):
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
            count = min(len(alike), max(int(allowance), _LEAVES if reader.is_leaf else 1))
            for index in range(count):
                item = alike[index * len(alike) // count]
                item.weight *= len(alike) / count
                thinned.append(item)
        return thinned

    def _follows_links(self, node: Node) -> bool:
        """A linked list or a tree cannot be sampled, so one of its nodes stands for all.

        Each instance of a class refers to it, so the class's references tell how many there are.
        """
        cls = node.reader.cls
        if node.reader in self._linked:
            return False
        if not cls.is_users or node.weight > 1 or "torch.nn.modules.module.Module" in cls.bases:
            return True
        alike, above = [], node.parent
        while above:
            alike += [above] if above.reader is node.reader else []
            above = above.parent
        if len(alike) < 2 or (count := sys.getrefcount(cls.type)) < _MANY_INSTANCES:
            return True
        head = alike[-1]
        if head.is_inside or not head.contents:
            return True
        self._linked.add(node.reader)
        head.contents.kind, head.contents.items = "container", count
        head.contents.item_type = cls.name
        node.holder = self._holders.begin(head, head.contents)
        node.holder.flags.add("is_rough")
        node.weight, node.is_inside = count, True
        return True

    def _is_librarys_class(self, part: "Part") -> bool:
        return issubclass(part.sighting[1], type) and not is_users_class(part.lookup)

    def _commonest_type(self, items: "list[Part]") -> str | None:
        names = [self._reader(each.sighting[1]).cls.name for each in items]
        return max(dict.fromkeys(names), key=names.count, default=None)

    def _reader(self, of: type) -> Reader:
        if not (reader := self._readers.get(identity(of))):
            reader = self._readers[identity(of)] = Reader(of)
        return reader
