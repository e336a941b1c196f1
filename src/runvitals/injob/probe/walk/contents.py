"""What one object holds: its own bytes, and the ways to the objects that it refers to."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from runvitals.injob.probe.walk.lookup import Lookup, Sighting

HOST = "cpu"
ITEM = "[...]"  # the label of any item, since a key or an index is the job's data


class Part:
    """An object that another refers to."""

    __slots__ = ("bound", "kind", "label", "lookup", "sighting", "weight")

    def __init__(self, label: str, lookup: "Lookup", sighting: "Sighting", weight: float = 1):
        self.label = label  # what it adds to a path: `.name`, `[...]` or nothing
        self.lookup = lookup
        self.sighting = sighting
        self.weight = weight  # how many it stands for, as one of a sample
        self.kind: str | None = None  # this and `bound` come from a wrapper, such as a queue
        self.bound: int | None = None


class Scope:
    """A function or a module, whose variables begin paths."""

    def __init__(self, name: str, file: str | None, line: int | None = None) -> None:
        self.name, self.file, self.line = name, file, line


class Contents:
    device = HOST
    data_bytes = 0  # of an array's or a tensor's buffer, on that device
    data_identity: int | None = None  # if others may share that buffer
    data_users = 1
    kind: str | None = None  # as in `core.holders.Holder`; None if it only refers to others
    items: int | None = None
    item_type: str | None = None
    most_items: int | None = None
    scope: Scope | None = None  # if its parts are variables
    is_record = False  # a dict or a tuple, whose few items may be unlike each other
    is_whole = False  # nothing in it is a holder by itself
    keeps_graphs = False
    keeps_views = False
    has_hidden_bytes = False
    is_rough = False

    def __init__(self, own_bytes: int) -> None:
        self.bytes = own_bytes
        self.parts: list[Part] = []

    def add(self, label: str, lookup: "Lookup") -> None:
        """Add a part, unless that slot or variable is empty."""
        try:
            self.parts.append(Part(label, lookup, lookup.sight()))
        except Exception:
            return
