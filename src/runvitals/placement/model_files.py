"""Finds a model's files, and tells which kind they are."""

import os
import re

from runvitals.core.documents import parse_json, read_bounded
from runvitals.core.errors import InputError, missing_extra, reason_for
from runvitals.placement.safetensors import read_safetensors
from runvitals.placement.shape import HEADER_BYTES, Shape

_PART = re.compile(r"(.*-)([0-9]{5})-of-([0-9]{5,6})(\.\w+)")
_INDEX = ".safetensors.index.json"
_ENDINGS = (_INDEX, ".safetensors", ".gguf")
_LFS_POINTER = b"version https://git-lfs"


def read_model(path: str) -> Shape:
    """`path` is a model's folder, or any of its files. Only headers are read."""
    path = os.path.expanduser(path)
    try:
        chosen = _choose(path) if os.path.isdir(path) else path
        if os.path.basename(chosen) == "config.json":
            chosen = _choose(os.path.dirname(chosen) or ".")
        if not os.path.lexists(chosen):
            raise InputError(f"{path!r} is no file or folder; a model on a hub must be downloaded")
        files = _listed_in(chosen) if chosen.endswith(_INDEX) else _all_parts(chosen)
        starts = list(map(_first_bytes, files))
        if starts[0].startswith(b"GGUF") or files[0].endswith(".gguf"):
            from runvitals.placement.gguf import read_gguf

            return read_gguf(files)
        return read_safetensors(files)
    except ImportError as error:
        raise missing_extra(error, "gguf") from None
    except OSError as error:
        raise InputError(f"cannot read {reason_for(error)}") from None


def _choose(folder: str) -> str:
    names = sorted(name for name in os.listdir(folder) if not name.startswith((".", "mmproj")))
    usual = [name for name in (f"model{_INDEX}", "model.safetensors") if name in names]
    for candidates in (usual[:1], *([n for n in names if n.endswith(end)] for end in _ENDINGS)):
        models = {_PART.sub(r"\1\3", name): name for name in reversed(candidates)}
        if len(models) > 1:
            raise InputError(f"{folder} holds several models; name one, such as {candidates[0]}")
        if models:
            return os.path.join(folder, candidates[0])
    pickled = any(name.endswith((".bin", ".pt", ".pth")) for name in names)
    advice = "; convert its PyTorch files, or give --size and --layers" * pickled
    raise InputError(f"{folder} holds no safetensors or GGUF file{advice}")


def _listed_in(index: str) -> list[str]:
    _first_bytes(index)
    content = parse_json(read_bounded(index, HEADER_BYTES), index)
    names = content.get("weight_map") if isinstance(content, dict) else None
    files = list(names.values()) if isinstance(names, dict) else []
    if not files or not all(isinstance(file, str) and "\0" not in file for file in files):
        raise InputError(f"{index} has no weight_map of file names")
    return [os.path.join(os.path.dirname(index), file) for file in sorted(set(files))]


def _all_parts(path: str) -> list[str]:
    if not (found := _PART.fullmatch(path)):
        return [path]
    stem, _, count, ending = found.groups()
    first = 0 if os.path.exists(f"{stem}00000-of-{count}{ending}") else 1
    return [f"{stem}{n:05d}-of-{count}{ending}" for n in range(first, int(count) + 1)] or [path]


def _first_bytes(path: str) -> bytes:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is not a file")
    with open(path, "rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is truncated: it is empty")
    if _LFS_POINTER in start:
        raise InputError(f"{path} is a Git LFS pointer, not the weights; run `git lfs pull`")
    return start
