"""The texts with which frameworks say that a GPU is out of memory, and the figures in them."""

import math
import re
from typing import NamedTuple

import msgspec

from runvitals.core.patterns import lazy_pattern

_SIZE = r"\d{1,20}(?:\.\d{1,6})? ?(?:bytes|[KMGTPE]i?B|B)\b"
_NUMBER = r"\d{1,9}(?:\.\d{1,20})?"
_POWERS = "BKMGTPE"  # torch has written GB for GiB
_UNKNOWN_BYTES = 2**63  # torch gives 2^64 for a limit that is not set
_LISTED = lazy_pattern(rf"Process (\d{{1,9}}) has ({_SIZE}) memory in use")
_VARIABLE = lazy_pattern(r"\bPYTORCH_(?:CUDA_|HIP_)?ALLOC_CONF\b")
_TENSOR = lazy_pattern(r"shape ?\[([\d,]{1,200})\] and type (\w{1,20})")
_ELEMENT_BYTES = {"bool": 1, "half": 2, "float": 4, "double": 8}
_MOST_CHARACTERS = 16_000


class Form(NamedTuple):
    """One framework's way of wording the error."""

    name: str
    framework: str | None  # None if any may raise it
    mark: str  # the pattern by which it is recognised
    # Patterns, in which `{field}` stands for a size and `<field>` for a number.
    figures: tuple[str, ...] = ()
    kind: str | None = None  # of the device, if only one kind gives it
    is_doubtful: bool = False  # other faults give it too


class Refusal(msgspec.Struct, kw_only=True):
    """What an error says. Sizes are in bytes, and None if it does not give them."""

    form: Form
    ordinal: int | None = None  # as the process that raised it counts
    requested: int | None = None
    total: int | None = None
    free: int | None = None
    allocated: int | None = None  # in tensors
    unused: int | None = None  # reserved by the allocator, but in no tensor
    own: int | None = None  # all that the process holds
    limit: int | None = None
    listed: dict[int, int] = {}  # by PID as the driver has it, which may be of another namespace
    variable: str | None = None  # that configures the allocator, by the name that it gives
    has_expandable_segments: bool = False  # this version can have them
    longest_sequence: int | None = None


_ASKED = "Tried to allocate {requested}"
_TORCH = (
    _ASKED,
    r"GPU <ordinal>\b",
    "total capaci?ty of {total}",
    "of which {free} is free",
    "this process has {own}",
    "{limit} allowed",
    "{allocated} is allocated by PyTorch",
    "{unused} is reserved by PyTorch but unallocated",
    # Up to torch 2.0.
    "{total} total capacity",
    "{allocated} already allocated",
    "; {free} free",
    "{reserved} reserved in total",
    "{unused} cached",
)
# The first that matches stands.
FORMS = (
    Form("cuda", "torch", "CUDA out of memory", _TORCH),
    Form("rocm", "torch", "HIP out of memory", _TORCH, "rocm"),
    Form("xpu", "torch", "XPU out of memory", _TORCH, "xpu"),
    Form(
        "mps",
        "torch",
        "MPS backend out of memory",
        (_ASKED, "MPS allocated: {allocated}", "allocations: {outside}", "max allowed: {limit}"),
        "mps",
    ),
    Form(
        "cuda_async",
        "torch",
        r"Allocation on device \d{1,9} would exceed allowed|OutOfMemoryError: Allocation on device",
        (
            "on device <ordinal>",
            "Currently allocated +: {allocated}",
            "Requested +: {requested}",
            "Device limit +: {total}",
            r"Free \(according to \w+\): {free}",
            r"memory fraction\)\s+: {limit}",
        ),
    ),
    Form(
        "vllm_start",
        "vllm",
        "Free memory on device.{1,60} on startup is less than",
        (
            "device cuda:<ordinal>",
            r"\(<free_gib>/<total_gib> GiB\) on startup",
            r"utilization \([\d.]+, {requested}\)",
        ),
    ),
    Form("vllm_no_cache", "vllm", "No available memory for the cache blocks"),
    Form(
        "vllm_long_request",
        "vllm",
        "KV cache is needed, which is larger|tokens that can be stored in KV cache",
        (
            "{requested} KV cache is needed",
            "maximum model length is <longest_sequence>",
            r"stored in KV cache \(<longest_sequence>\)",
        ),
    ),
    Form(
        "tensorflow",
        "tensorflow",
        "OOM when allocating tensor.{1,400}? by allocator (?:GPU_|gpu_async)",
        ("device:GPU:<ordinal>",),
    ),
    Form(
        "tensorflow_xla",
        "tensorflow",
        "ResourceExhaustedError.*Out of memory while trying to allocate",
        ("trying to allocate {requested}",),
    ),
    Form(
        "jax",
        "jax",
        "(?:RESOURCE_EXHAUSTED|Resource exhausted): .{0,200}?"
        "(?:Out of memory while trying to allocate|Failed to allocate request for)",
        ("(?:to allocate|request for) {requested}", "device ordinal <ordinal>"),
    ),
    Form(
        "driver",
        None,
        "(?:CUDA|HIP)(?: driver)? error: out of memory|CUDA_ERROR_OUT_OF_MEMORY|hipErrorOutOfMemory"
        r"|cudaErrorMemoryAllocation|Cuda failure (?:2 )?'out of memory'|\[CUDA\]: out of memory",
    ),
    Form(
        "library",
        None,
        "(?:CU|HIP)(?:BLAS|DNN|SOLVER)_STATUS_(?:ALLOC_FAILED|NOT_INITIALIZED)"
        "|CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        is_doubtful=True,
    ),
)
CERTAIN_MARKS = "|".join(form.mark for form in FORMS if not form.is_doubtful)


def read_refusal(text: str) -> Refusal | None:
    """`text` is "type: message"."""
    text = text[:_MOST_CHARACTERS]
    if (form := next((each for each in FORMS if re.search(each.mark, text, re.S)), None)) is None:
        return None
    figures: dict[str, int] = {}
    for pattern in form.figures:
        if found := re.search(_expanded(pattern), text):
            figures = dict(_figure(*each) for each in found.groupdict().items()) | figures
    figures = {name: value for name, value in figures.items() if value < _UNKNOWN_BYTES}
    reserved, outside = figures.pop("reserved", None), figures.pop("outside", None)
    refusal = msgspec.structs.replace(Refusal(form=form), **figures)
    if refusal.allocated is not None and reserved is not None:
        refusal.unused = max(0, reserved - refusal.allocated)
    elif refusal.allocated is not None and outside is not None:
        refusal.own, refusal.unused = refusal.allocated + outside, 0
    if form.name == "tensorflow":
        refusal.requested = _tensor_bytes(text)
    listed = {int(pid): _bytes(size) for pid, size in _LISTED.findall(text)}
    refusal.listed = {pid: size for pid, size in listed.items() if size < _UNKNOWN_BYTES}
    refusal.total = refusal.total or None
    refusal.variable = found[0] if (found := _VARIABLE.search(text)) else None
    refusal.has_expandable_segments = "total capacity;" not in text
    return refusal


def _expanded(pattern: str) -> str:
    pattern = re.sub(r"<(\w+)>", lambda name: f"(?P<{name[1]}>{_NUMBER})", pattern)
    return re.sub(r"\{([a-z]+)\}", lambda name: rf"(?<![\d.])(?P<{name[1]}>{_SIZE})", pattern)


def _figure(name: str, text: str) -> tuple[str, int]:
    if name.endswith("_gib"):
        return name.removesuffix("_gib"), _bytes(f"{text} GiB")
    return name, int(float(text)) if text[-1].isdigit() else _bytes(text)


def _bytes(size: str) -> int:
    number = size.rstrip(f" {_POWERS}bytesi")
    return int(float(number) * 1024 ** _POWERS.index(size[len(number) :].strip()[0].upper()))


def _tensor_bytes(text: str) -> int | None:
    if not (found := _TENSOR.search(text)):
        return None
    bits = re.search(r"\d{1,3}", found[2])
    element = _ELEMENT_BYTES.get(found[2], int(bits[0]) // 8 if bits else 0)
    size = element * math.prod(int(each) for each in found[1].split(",") if each)
    return size if 0 < size < _UNKNOWN_BYTES else None
