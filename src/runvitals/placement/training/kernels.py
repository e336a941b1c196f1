"""Where a fake step on the CPU would differ from a real one."""

from contextlib import nullcontext
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


def kernels_of(device: str) -> Any:
    """`device` is a kind, such as `cuda`. Apple's GPU errs high, by keeping every score."""
    if device == "mps":
        return sdpa_kernel(SDPBackend.MATH)
    return nullcontext() if device == "cpu" else _AsOnGpu()


class WithoutValues(TorchDispatchMode):  # type: ignore[misc]
    """Carries out the operations that fake tensors refuse."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is aten._local_scalar_dense.default:  # such as whether to drop a layer
            return False if args[0].dtype == torch.bool else 0
        if func is aten._grouped_mm.default:  # the experts' product, faked only for bfloat16
            left, right, *rest = args
            return func(left.bfloat16(), right.bfloat16(), *rest, **kwargs or {}).to(left.dtype)
        return func(*args, **kwargs or {})


class _AsOnGpu(TorchFunctionMode):  # type: ignore[misc]
    """With dropout, a learnt bias or narrower values, the CPU keeps every score of attention.

    A GPU keeps none of them, and its dropout keeps a mask of bytes.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kernels: dict[Any, Any] = {
            functional.scaled_dot_product_attention: _attention,
            functional.dropout: _dropout,
        }
        return kernels.get(func, func)(*args, **kwargs or {})


def _attention(
    query: Any, key: Any, value: Any, attn_mask: Any = None, *_: Any, **options: Any
) -> Any:
    dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else query.dtype
    inputs = [each.to(dtype) for each in (query, key, value)]
    if options.get("enable_gqa"):
        # Of the fused kernels only FlashAttention shares heads, and it takes no float32.
        if dtype == torch.float32:
            return aten._scaled_dot_product_attention_math(*inputs, enable_gqa=True)[0]
        return functional.scaled_dot_product_attention(*inputs, enable_gqa=True)
    if attn_mask is not None:
        attn_mask = attn_mask.to(dtype).expand(*query.shape[:-1], key.shape[-2])
    return aten._scaled_dot_product_efficient_attention(*inputs, attn_mask, True)[0]


def _dropout(values: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    return torch.native_dropout(values, p, True)[0] if p and training else values
