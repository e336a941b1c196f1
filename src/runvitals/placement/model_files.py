"""Finds a model's files, on disk or on the Hub, and tells which kind they are."""

import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple, Protocol, TypeVar

from runvitals.core.documents import parse_json
from runvitals.core.errors import InputError, missing_extra, reason_for
from runvitals.core.units import size
from runvitals.placement import safetensors
from runvitals.placement.checkpoint import checkpoint_shape
from runvitals.placement.config import CONFIG_BYTES
from runvitals.placement.config_alone import shape_from_config
from runvitals.placement.hub_names import HubName, parse_hub_name
from runvitals.placement.shape import HEADER_BYTES, Shape

_PART = re.compile(r"^(.*-)([0-9]{5})-of-([0-9]{5,6})(\.\w+)")
_CONFIG, _INDEX = "config.json", ".safetensors.index.json"
_NO_MODEL = re.compile(r"(^|/)\.|mmproj|adapter_model\.")
_LFS_POINTER = b"version https://git-lfs"
_FILES_AT_ONCE, _MOST_FILES = 8, 10_000
_MOST_LISTED = 40

_Header = TypeVar("_Header")


class _Files(Protocol):
    def names(self, folder: str, /) -> list[str]: ...
    def exists(self, path: str, /) -> bool: ...
    def is_folder(self, path: str, /) -> bool: ...
    def open(self, path: str, /) -> IO[bytes]: ...


class _Disk:
    names = staticmethod(os.listdir)
    exists = staticmethod(os.path.lexists)
    is_folder = staticmethod(os.path.isdir)

    def open(self, path: str) -> IO[bytes]:
        if os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{path} is not a file")
        return open(path, "rb")


class _Location(NamedTuple):
    files: _Files
    path: str
    tag: str | None = None  # chooses among GGUF files
    hub: HubName | None = None


def read_model(name: str, seconds: float | None = None) -> Shape:
    """`name` is a model's folder, any of its files, or its name on the Hub, which gets `seconds`
    for each answer. Only headers are read."""
    try:
        files, path, tag, hub = _locate(os.path.expanduser(name), seconds)
        if os.path.basename(path) == _CONFIG:
            path = os.path.dirname(path) or "."
        if not files.exists(path):
            raise InputError(f"{path!r} is no file or folder")
        path = _choose(files, path, tag) if files.is_folder(path) else path
        parts = _listed_in(files, path) if path.endswith(_INDEX) else _all_parts(files, path)
        if len(parts) > _MOST_FILES:
            raise InputError(f"{path} names {len(parts)} files, and the limit is {_MOST_FILES}")
        return _read(files, parts)._replace(file=parts[0], hub=hub)
    except ImportError as error:
        raise missing_extra(error, "gguf") from None
    except OSError as error:
        raise InputError(f"cannot read {reason_for(error)}") from None


def _locate(name: str, seconds: float | None) -> _Location:
    if os.path.lexists(name):
        return _Location(_Disk(), name)
    folder, _, tag = name.rpartition(":")
    if os.path.isdir(folder):
        return _Location(_Disk(), folder, tag)
    if (on_hub := parse_hub_name(name)) is None:
        name = re.sub("://[^/]*@", "://", name)  # a URL for `git clone` may hold a token
        hint = "a model on the Hub is ORG/NAME, or hf://ORG/NAME if ORG is also a folder here"
        raise InputError(f"{name!r} is no file or folder" + f"; {hint}" * name[:1].isalnum())
    try:
        from runvitals.placement.hub import Repository
    except ImportError:
        advice = "for a model on the Hub, install runvitals[hub]"
        raise InputError(f"{name!r} is no file or folder; {advice}") from None
    return _Location(Repository(on_hub, seconds), on_hub.path, on_hub.tag, on_hub)


def _choose(files: _Files, folder: str, tag: str | None) -> str:
    names = sorted(name for name in files.names(folder) if not _NO_MODEL.search(name))
    own = [name for name in names if "/" not in name]
    ggufs = [name for name in names if name.endswith(".gguf")]
    if tag:
        kinds = [[name for name in ggufs if _has_tag(name, tag)]]
    else:
        usual = [name for name in (f"model{_INDEX}", "model.safetensors") if name in own]
        others = ([name for name in own if name.endswith(end)] for end in (_INDEX, ".safetensors"))
        kinds = [usual[:1], *others, ggufs, [_CONFIG] * (_CONFIG in own)]
    if models := _first_parts(next(filter(None, kinds), [])):
        if len(models) > 1:
            raise InputError(f"{folder} holds several models; {_choices(folder, models)}")
        return os.path.join(folder, models[0])
    if tag:
        choices = f"; {_choices(folder, _first_parts(ggufs))}" if ggufs else ""
        raise InputError(f"{folder} holds no GGUF file for {tag}{choices}")
    if files.exists(adapter := os.path.join(folder, "adapter_model.safetensors")):
        advice = f"name the model that it adapts, or {adapter} to place the adapter alone"
        raise InputError(f"{folder} holds only an adapter; {advice}")
    pickled = any(name.endswith((".bin", ".pt", ".pth")) for name in own)
    advice = "; convert its PyTorch files, or give --size and --layers" * pickled
    raise InputError(f"{folder} holds no safetensors, GGUF or config.json{advice}")


def _has_tag(name: str, tag: str) -> bool:
    """Q4_K is not Q4_K_M, and F16 is not BF16."""
    return bool(re.search(rf"(^|[-._/]){re.escape(tag)}($|[-./])", name, re.IGNORECASE))


def _first_parts(names: list[str]) -> list[str]:
    return sorted({_PART.sub(r"\1\3", name): name for name in reversed(names)}.values())


def _choices(folder: str, models: list[str]) -> str:
    """By their tags if those tell them apart, since whole names are long."""
    tags = [re.split(r"[-./]", re.sub(r"(-\d{5}-of-\d+)?\.gguf$", "", each))[-1] for each in models]
    are_tags = all(sum(_has_tag(each, tag) for each in models) == 1 for tag in tags)
    mark, names = (":", tags) if are_tags and models[0].endswith(".gguf") else ("/", models)
    listed = ", ".join(names[:_MOST_LISTED]) + " and more" * (len(names) > _MOST_LISTED)
    return f"name one, as in {folder.rstrip('/')}{mark}{names[0]}, of {listed}"


def _read(files: _Files, parts: list[str]) -> Shape:
    if parts[0].endswith(".json"):
        return shape_from_config(_document(files, parts[0], CONFIG_BYTES), parts[0])
    with files.open(parts[0]) as first:  # alone, so that a refusal costs one request
        if first.read(4) == b"GGUF" or parts[0].endswith(".gguf"):
            from runvitals.placement import gguf

            return gguf.gguf_shape(_headers(files, parts, first, gguf.read_header), parts[0])
        headers = _headers(files, parts, first, safetensors.read_header)
    tensors = {name: tensor for header in headers for name, tensor in header.items()}
    config = os.path.join(os.path.dirname(parts[0]), _CONFIG)
    settings = _document(files, config, CONFIG_BYTES) if files.exists(config) else {}
    return checkpoint_shape(tensors, settings, parts[0])


def _listed_in(files: _Files, index: str) -> list[str]:
    content = _document(files, index, HEADER_BYTES)
    names = content.get("weight_map") if isinstance(content, dict) else None
    parts = list(names.values()) if isinstance(names, dict) else []
    if not parts or not all(isinstance(part, str) and "\0" not in part for part in parts):
        raise InputError(f"{index} has no weight_map of file names")
    return [os.path.join(os.path.dirname(index), part) for part in sorted(set(parts))]


def _all_parts(files: _Files, path: str) -> list[str]:
    if not (found := _PART.fullmatch(path)):
        return [path]
    stem, _, count, ending = found.groups()
    first = 0 if files.exists(f"{stem}00000-of-{count}{ending}") else 1
    return [f"{stem}{n:05d}-of-{count}{ending}" for n in range(first, int(count) + 1)] or [path]


def _headers(
    files: _Files,
    parts: list[str],
    first: IO[bytes],
    read: Callable[[IO[bytes], int, str], _Header],
) -> list[_Header]:
    def header(path: str) -> _Header:
        with first if path == parts[0] else files.open(path) as file:
            return read(file, _checked_size(file, path), path)

    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        return list(pool.map(header, parts))


def _document(files: _Files, path: str, limit: int) -> Any:
    with files.open(path) as file:
        if _checked_size(file, path) > limit:
            raise InputError(f"{path} is over the limit of {size(limit)}")
        return parse_json(file.read(limit), path)


def _checked_size(file: IO[bytes], path: str) -> int:
    file.seek(0)
    if not (start := file.read(64)):
        raise InputError(f"{path} is truncated: it is empty")
    if _LFS_POINTER in start:
        raise InputError(f"{path} is a Git LFS pointer, not the weights; run `git lfs pull`")
    file_bytes = file.seek(0, os.SEEK_END)
    file.seek(0)
    return file_bytes
