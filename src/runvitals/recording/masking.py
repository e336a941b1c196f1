"""Makes the text from inside a job fit to keep: without secrets, valid Unicode, and bounded."""

import functools
from typing import Any, TypeVar

import msgspec

from runvitals.recording.diagnostics import RECORDS
from runvitals.recording.events import Error
from runvitals.recording.format import Record
from runvitals.recording.secrets import masked_text

_Value = TypeVar("_Value")
# These fields hold names from source code, so no secrets. They are most of the text.
_NAMES_OF_CODE = ("file", "function", "type", "scope", "item_type", "owner")
_CHARACTERS = 16_000
_masked_text = functools.lru_cache(maxsize=64)(masked_text)  # ranks and retries repeat themselves


def masked_record(record: Record) -> Record:
    return masked_copy(record) if isinstance(record, (Error, *RECORDS)) else record


def masked_copy(value: _Value) -> _Value:
    """Of text, or of any struct or list that holds some, such as `ProcessStacks`."""
    copy: _Value = _copy(value, is_code=False)
    return copy


def _copy(value: Any, *, is_code: bool) -> Any:
    if isinstance(value, str):
        text = value[:_CHARACTERS].encode(errors="backslashreplace").decode()
        return text if is_code else _masked_text(text)
    if isinstance(value, list | tuple):
        return type(value)(_copy(each, is_code=is_code) for each in value)
    if isinstance(value, dict):
        return {_copy(k, is_code=True): _copy(v, is_code=is_code) for k, v in value.items()}
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value).items()
        return type(value)(**{k: _copy(v, is_code=k in _NAMES_OF_CODE) for k, v in fields})
    return value
