"""Files and replies that users hand us, of bounded size and however an editor saved them."""

import json
import os
from typing import Any

from runvitals.model.errors import InputError, reason_for
from runvitals.model.units import size


def read_bounded(path: str, limit: int) -> bytes:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            is_too_large = os.fstat(file.fileno()).st_size > limit
            content = b"" if is_too_large else file.read(limit + 1)  # a pipe has no size
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {reason_for(error)}") from None
    if is_too_large or len(content) > limit:
        raise InputError(f"{path} is over the limit of {size(limit)}")
    return content


def as_text(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")


def parse_json(content: bytes, what: str) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        where = f"{error.msg} at line {error.lineno}" if content.strip() else "it is empty"
        raise InputError(f"{what} is not JSON ({where})") from None
    except (ValueError, RecursionError):
        raise InputError(f"{what} is not JSON") from None
