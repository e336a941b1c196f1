"""The ways in which people name a model on the Hugging Face Hub."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

_ID = r"(?P<repository>\w[\w.-]{0,95}/\w[\w.-]{0,95})"
_REVISION = r"(?P<revision>refs/(?:pr|convert)/[^/:@]+|[^/:@]+)"
_PATH, _TAG = r"(?P<path>/[^:@]*)?", r"(?::(?P<tag>[\w.-]+))?"
_PAGE = f"{_ID}/(?:blob|resolve|tree|raw)/{_REVISION}{_PATH}"
_FORMS = (f"{_ID}(?:@{_REVISION})?{_PATH}{_TAG}", f"{_ID}{_PATH}{_TAG}@{_REVISION}")
_SITE = r"hf://(?:models/)?|(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/"


class HubName(NamedTuple):
    repository: str  # ORG/NAME
    revision: str
    path: str  # of a file or folder, starting with the repository
    tag: str | None  # a quantisation, which chooses among GGUF files


def parse_hub_name(text: str) -> HubName | None:
    """None if it is no such name, or starts with a local folder and so is a mistyped path."""
    endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/")
    site = re.match(_SITE + f"|{re.escape(endpoint)}/" * bool(endpoint), text)
    if site:
        text = re.split("[?#]", text[site.end() :])[0]
    elif os.path.isdir(text.partition("/")[0]):
        return None
    for form in (_PAGE, *_FORMS) if site else _FORMS:
        if found := re.fullmatch(form, text, re.ASCII):
            repository, revision = found["repository"], unquote(found["revision"] or "main")
            path = repository + unquote(found["path"] or "").rstrip("/")
            if (name := f"{path}/{revision}").isprintable() and not re.search(r"\.\.|//", name):
                return HubName(repository, revision, path, found.groupdict().get("tag"))
    return None
