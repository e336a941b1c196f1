"""How a source says that it has no answer."""


class Unavailable(Exception):
    """The source gave no usable answer. The message is the reason."""


class Absent(Unavailable):
    """This machine simply lacks the thing, which is no fault."""
