"""How a source says that it has no answer."""

from runvitals.core.codes import Reason

IN_A_COPY = "a copy of a machine does not show it", Reason.IN_A_COPY


class Unavailable(Exception):
    """The source gave no usable answer. The message is the reason in words."""

    code = Reason.FAILED

    def __init__(self, message: str, code: Reason | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class Absent(Unavailable):
    """This machine simply lacks the thing, which is no fault."""

    code = Reason.MISSING
