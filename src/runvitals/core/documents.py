"""Reads the files and replies that users give us: of bounded size, in any Unicode encoding."""

import json
import math
import os
import re
from typing import Any

from runvitals.core.errors import InputError, reason_for
from runvitals.core.json_limits import TOO_MANY_VALUES, has_too_many_values
from runvitals.core.units import size

_LONE_SURROGATE = re.compile(
    r"\\ud(?:[89ab][0-9a-f]{2}(?!\\ud[c-f])|(?<!\\ud[89ab]..\\ud)[c-f][0-9a-f]{2})", re.IGNORECASE
)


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


def parse_json(content: bytes, what: str) -> Any:
    """`json` accepts values that cannot be written out again. So NaN and infinities are kept
    as strings, and a lone surrogate becomes U+FFFD."""
    if has_too_many_values(content):
        raise InputError(f"{what} {TOO_MANY_VALUES}")
    try:
        text = content.decode(json.detect_encoding(content))
        text = text.replace(r"\\", r"\u005c")  # so that each backslash left begins an escape
        text = _LONE_SURROGATE.sub(r"\\ufffd", text)
        return json.loads(text, parse_float=_finite, parse_constant=_finite)
    except json.JSONDecodeError as error:
        where = f"{error.msg} at line {error.lineno}" if content.strip() else "it is empty"
        raise InputError(f"{what} is not JSON ({where})") from None
    except (ValueError, RecursionError):
        raise InputError(f"{what} is not JSON") from None


def _finite(word: str) -> float | str:
    return number if math.isfinite(number := float(word)) else word
