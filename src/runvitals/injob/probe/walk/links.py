"""Sizes a linked list or a tree, which cannot be sampled, from one of its nodes.

Each instance of a class refers to it, so the class's count of references tells how many there are.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from runvitals.injob.probe.walk.holders import Holders, Node
    from runvitals.injob.probe.walk.readers import Reader

_MANY_INSTANCES = 256  # fewer are followed one by one


class Links:
    def __init__(self, holders: "Holders") -> None:
        self._holders = holders
        self._counted: set[Reader] = set()

    def admit(self, node: "Node") -> bool:
        """Whether to read it. The third instance of a class on one path then stands for all."""
        cls = node.reader.cls
        if not cls.is_users or "torch.nn.modules.module.Module" in cls.bases:
            return True
        if node.reader in self._counted:
            return False
        if not (alike := _alike_above(node)):
            return True
        head = alike[-1]
        if head.weight > 1:  # in a sample, a neighbour with other references may be counted twice
            return node.part.sighting[3] == 1
        count = sys.getrefcount(cls.type)
        if len(alike) < 2 or count < _MANY_INSTANCES or head.is_inside or not head.contents:
            return True
        self._counted.add(node.reader)
        head.contents.kind, head.contents.items = "container", count
        head.contents.item_type = cls.name
        node.holder = self._holders.begin(head, head.contents)
        node.holder.flags.add("is_rough")
        node.weight, node.is_inside = count, True
        return True


def _alike_above(node: "Node") -> "list[Node]":
    alike, above = [], node.parent
    while above:
        if above.reader is node.reader:
            alike.append(above)
        above = above.parent
    return alike
