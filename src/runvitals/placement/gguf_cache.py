"""What each layer of a GGUF model keeps for a sequence, as llama.cpp reads its settings."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from runvitals.core.errors import InputError
from runvitals.placement.shape import FLOAT32, LayerCache, Shape

VALUE_BYTES = 2  # of a cached key or value, by default


class _Family(NamedTuple):
    """What llama.cpp has built in for an architecture, and its files need not say."""

    period: int | None = None  # one layer in so many is full; None if it ignores any window
    full_first: bool = False  # else the last of each period is the full one
    window: int = 0  # unless the file gives one
    fixed_window: int = 0  # whatever the file gives, except 0
    cached_layers: int | None = None  # the rest share their caches
    attention_interval: int = 0  # one layer in so many attends, and the rest are recurrent
    always_recurrent: bool = False  # even in a layer that attends
    has_a_cache: bool = True


_NOTHING_BUILT_IN = """
    apertus arcee arctic arwkv7 baichuan bailingmoe bailingmoe2 bitnet bloom chameleon chatglm
    codeshell command-r dbrx deci deepseek deepseek2 deepseek32 dots1 ernie4_5 ernie4_5-moe exaone
    falcon gemma glm-dsa glm4 glm4moe gpt2 gptneox granite granitehybrid granitemoe grok
    hunyuan-dense hunyuan-moe internlm2 jais jamba kimi-linear lfm2 lfm2moe llama mamba mamba2
    minicpm minicpm3 minimax-m2 mistral3 mistral4 mpt nemotron nemotron_h nemotron_h_moe olmo olmoe
    openelm orion phi2 phi3 phimoe plamo plamo2 qwen qwen2 qwen2moe qwen2vl qwen3 qwen3moe qwen3vl
    qwen3vlmoe refact rwkv6 rwkv6qwen2 rwkv7 seed_oss smollm3 stablelm starcoder starcoder2 xverse
"""
_ENCODERS = """
    bert eurobert gemma-embedding jina-bert-v2 jina-bert-v3 modern-bert neo-bert nomic-bert
    nomic-bert-moe
"""
_FAMILIES = {
    **dict.fromkeys(_NOTHING_BUILT_IN.split(), _Family()),
    **dict.fromkeys(_ENCODERS.split(), _Family(has_a_cache=False)),
    **dict.fromkeys(["gemma4", "mimo2", "step35"], _Family(period=1)),  # their files list them
    **dict.fromkeys(["afmoe", "cohere2", "exaone4", "olmo2"], _Family(period=4)),
    **dict.fromkeys(["qwen3next", "qwen35", "qwen35moe"], _Family(attention_interval=4)),
    "exaone-moe": _Family(period=4, window=128),
    "falcon-h1": _Family(always_recurrent=True),
    "gemma2": _Family(period=2, window=4096),
    "gemma3": _Family(period=6),
    "gemma3n": _Family(period=5, cached_layers=20),
    "gpt-oss": _Family(period=2),
    "llama4": _Family(period=4, window=8192, fixed_window=8192),
    "plamo3": _Family(period=8),
    "smallthinker": _Family(period=4, full_first=True, fixed_window=4096),
}


class Settings:
    """A header's counts, by their names after the architecture's."""

    def __init__(self, settings: Mapping[str, Any], file: str) -> None:
        self._settings, self._file = settings, file
        self.counts = functools.cache(self._counts)
        self.architecture = name = settings.get("general.architecture", "")
        if not (isinstance(name, str) and name.isascii() and name.isprintable()):
            raise InputError(f"{file} has a damaged general.architecture")

    @property
    def layers(self) -> int:
        """Blocks that predict further tokens are loaded only for speculative decoding."""
        return max(0, self.most("block_count") - self.most("nextn_predict_layers"))

    def _counts(self, name: str) -> list[int]:
        """One for all layers, one for each, or none."""
        value = self._settings.get(key := f"{self.architecture}.{name}", [])
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(each, int) and each >= 0 for each in values):
            raise InputError(f"{self._file} has {value!r:.40} for {key:.80}, which is no count")
        return values

    def most(self, name: str, default: int = 0) -> int:
        return max(self.counts(name), default=default)

    def of_layer(self, name: str, layer: int, default: int = 0) -> int:
        counts = self.counts(name)
        return counts[layer] if layer < len(counts) else max(counts, default=default)


def with_cache(shape: Shape, settings: Settings) -> Shape:
    notes = []
    if (family := _FAMILIES.get(settings.architecture)) is None:
        family = _Family(always_recurrent=True)
        notes.append(
            f"the architecture {settings.architecture!r:.40} is unknown, so each layer counts with "
            "the whole context and any state that the header describes, which is likely too much"
        )
    count = len(shape.weights)
    cache = [_layer(settings, family, layer, count) for layer in range(count)]
    is_known = any(each.size(1) for each in cache) or not family.has_a_cache
    heads = settings.most("attention.head_count")
    return shape._replace(
        cache=cache if is_known else [],
        heads=heads or None,
        kv_heads=settings.most("attention.head_count_kv", heads) or None,
        notes=(*shape.notes, *notes),
    )


def _layer(settings: Settings, family: _Family, layer: int, count: int) -> LayerCache:
    cached = family.cached_layers or count - settings.most("attention.shared_kv_layers")
    if layer >= cached or not family.has_a_cache:
        return LayerCache()
    heads = settings.of_layer("attention.head_count", layer)
    kv_heads = settings.of_layer("attention.head_count_kv", layer, heads)
    if family.attention_interval:
        interval = settings.most("full_attention_interval") or family.attention_interval
        if settings.of_layer("attention.recurrent_layers", layer, (layer + 1) % interval):
            kv_heads = 0
    is_recurrent = family.always_recurrent or not kv_heads
    if settings.architecture.startswith("nemotron_h"):  # whose feed-forward layers stand alone
        is_recurrent &= not settings.of_layer("feed_forward_length", layer)
    window = _window(settings, family, layer)
    values = kv_heads * _head_values(settings, heads, is_sliding=bool(window))
    values += settings.most("attention.indexer.key_length") if kv_heads else 0
    state = _state_values(settings) if is_recurrent else 0
    return LayerCache(values * VALUE_BYTES, window, state * FLOAT32)


def _window(settings: Settings, family: _Family, layer: int) -> int | None:
    window = settings.most("attention.sliding_window", family.window)
    if family.period is None or not window:
        return None
    pattern = settings.counts("attention.sliding_window_pattern") or [family.period]
    if len(pattern) > 1:
        is_full = layer >= len(pattern) or not pattern[layer]
    else:
        is_full = bool(pattern[0]) and (layer + (not family.full_first)) % pattern[0] == 0
    return None if is_full else family.fixed_window or window


def _head_values(settings: Settings, heads: int, is_sliding: bool) -> int:
    usual = settings.most("embedding_length") // heads if heads else 0
    widths = []
    for part in ("key", "value"):
        width = settings.most(f"attention.{part}_length") or usual
        widths.append(settings.most(f"attention.{part}_length_swa", width) if is_sliding else width)
    # Latent attention takes its values from its keys.
    return widths[0] if settings.most("attention.key_length_mla") else sum(widths)


def _state_values(settings: Settings) -> int:
    """The last inputs of a convolution, and the recurrent state itself."""
    width, kept = settings.most("embedding_length"), max(0, settings.most("ssm.conv_kernel") - 1)
    if head := settings.most("wkv.head_size"):  # RWKV
        return width * (settings.most("token_shift_count", 2) + head)
    if kernel := settings.most("shortconv.l_cache"):  # LFM2
        return width * (kernel - 1)
    if head := settings.most("kda.head_dim"):  # Kimi Linear
        return settings.most("attention.head_count") * head * (3 * (kept or 3) + head)
    inner, state = settings.most("ssm.inner_size"), settings.most("ssm.state_size")
    return kept * (inner + 2 * settings.most("ssm.group_count") * state) + inner * state
