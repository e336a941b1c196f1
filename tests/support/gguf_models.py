"""GGUF models that llama.cpp can run. Their weights are a hole in the file, so any size is free."""

import math
import os
from types import SimpleNamespace

import gguf
import numpy

SIZES = {"layers": 6, "width": 256, "inner": 768, "heads": 4, "kv_heads": 2, "head": 64}
SIZES |= {"words": 2000, "experts": 8, "used": 2, "window": 512}


def write_model(architecture, path="m.gguf", tied=False, **sizes):
    m = SimpleNamespace(**SIZES | sizes)
    settings, layer = ARCHITECTURES[architecture](m)
    tensors = {"token_embd": (m.words, m.width), "output_norm": (m.width,)}
    tensors |= {} if tied else {"output": (m.words, m.width)}
    if architecture == "lfm2":
        tensors["token_embd_norm"] = tensors.pop("output_norm")
    if architecture == "gemma4":
        tensors["per_layer_token_embd"] = (m.words, 32 * m.layers)
        tensors["per_layer_model_proj"] = (32 * m.layers, m.width)
        tensors |= {"per_layer_proj_norm": (32,), "rope_freqs": (m.head,)}
    for n in range(m.layers):
        tensors |= {f"blk.{n}.{k}": v for k, v in ({"attn_norm": (m.width,)} | layer(n)).items()}
    usual = {"block_count": m.layers, "embedding_length": m.width, "context_length": 131072}
    usual |= {"feed_forward_length": m.inner, "attention.layer_norm_rms_epsilon": 1e-5}
    usual |= {"attention.head_count": m.heads, "attention.head_count_kv": m.kv_heads}
    usual |= {"attention.key_length": m.head, "attention.value_length": m.head}
    return write_header(path, architecture, usual | settings, tensors, m.words)


def write_header(path, architecture, settings, tensors, words=259):
    writer = gguf.GGUFWriter(path, architecture)
    adders = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
    for name, value in settings.items():
        adders[type(value)](f"{architecture}.{name}", value)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"w{n}" for n in range(words - 259)])
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (words - 259))
    total = 0
    for name, shape in tensors.items():
        is_small = len(shape) == 1 or any(w in name for w in ("conv.", "conv1d", "bias", "ssm_n"))
        kind = numpy.dtype("f4" if is_small or shape[-1] == 1 or "_inp" in name else "f2")
        name += "" if name.endswith((".bias", "ssm_a", "ssm_d", ".weight")) else ".weight"
        writer.add_tensor_info(name, shape, kind, held := math.prod(shape) * kind.itemsize)
        total += held + 32
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, os.path.getsize(path) + total + 32)
    return path


def _attention(m, head=None, queries=1):
    head = head or m.head
    tensors = dict.fromkeys(["attn_k", "attn_v"], (m.kv_heads * head, m.width))
    tensors["attn_q"] = (queries * m.heads * head, m.width)
    return tensors | {"attn_output": (m.width, m.heads * head)}


def _norms(width, names):
    return {f"{name}_norm": (width,) for name in names.split()}


def _dense(m, suffix="", *experts):
    up, down = (*experts, m.inner, m.width), (*experts, m.width, m.inner)
    return {f"ffn_gate{suffix}": up, f"ffn_up{suffix}": up, f"ffn_down{suffix}": down}


def _sparse(m):
    return _dense(m, "_exps", m.experts) | {"ffn_gate_inp": (m.experts, m.width)}


def _experts(m):
    sizes = {"expert_count": m.experts, "expert_used_count": m.used}
    return sizes | {"expert_feed_forward_length": m.inner}


def _ssm(inner, state, groups, heads):
    sizes = {"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": state}
    return sizes | {"ssm.group_count": groups, "ssm.time_step_rank": heads}


def _llama(m):
    layer = _attention(m) | _dense(m) | _norms(m.width, "ffn")
    return {"attention.sliding_window": m.window}, lambda n: layer


def _gemma3(m, head=None):
    norms = _norms(m.width, "ffn post_attention post_ffw") | _norms(head or m.head, "attn_q attn_k")
    layer = _attention(m, head) | _dense(m) | norms
    return {"attention.sliding_window": m.window}, lambda n: layer


def _gemma4(m):
    slides = [n % 3 < 2 for n in range(m.layers)]
    settings = {"attention.sliding_window": m.window, "attention.sliding_window_pattern": slides}
    settings |= {"attention.shared_kv_layers": 3, "embedding_length_per_layer_input": 32}
    for part in ("key", "value"):
        settings |= {f"attention.{part}_length": 2 * m.head, f"attention.{part}_length_swa": m.head}
    settings |= {"rope.dimension_count": 2 * m.head, "rope.dimension_count_swa": m.head}
    own = {"inp_gate": (32, m.width), "proj": (m.width, 32), "post_norm": (m.width,)}
    return settings, lambda n: _gemma3(m, m.head if slides[n] else 2 * m.head)[1](n) | own


def _gpt_oss(m):
    layer = _attention(m) | _sparse(m)
    layer |= {f"{name}.bias": shape[:-1] for name, shape in layer.items()}
    layer |= _norms(m.width, "post_attention") | {"attn_sinks": (m.heads,)}
    return _experts(m) | {"attention.sliding_window": m.window}, lambda n: layer


def _deepseek2(m):
    settings = _experts(m) | {"expert_shared_count": 1, "leading_dense_block_count": 1}
    lengths = {"key_length": 576, "value_length": 512, "key_length_mla": 192}
    lengths |= {"value_length_mla": 128, "q_lora_rank": 384, "kv_lora_rank": 512}
    settings |= {f"attention.{name}": value for name, value in lengths.items()}
    settings |= {"attention.head_count_kv": 1, "rope.dimension_count": 64}
    layer = {"attn_q_a": (384, m.width), "attn_q_b": (m.heads * 192, 384)}
    layer |= {"attn_kv_a_mqa": (576, m.width), "attn_output": (m.width, m.heads * 128)}
    layer |= {"attn_k_b": (m.heads, 512, 128), "attn_v_b": (m.heads, 128, 512)}
    layer |= _norms(384, "attn_q_a") | _norms(512, "attn_kv_a") | _norms(m.width, "ffn")
    return settings, lambda n: layer | (_sparse(m) | _dense(m, "_shexp") if n else _dense(m))


def _glm4moe(m):
    settings = _experts(m) | {"expert_shared_count": 1, "nextn_predict_layers": 1}
    layer = _attention(m) | _sparse(m) | _dense(m, "_shexp") | _norms(m.width, "post_attention")
    layer["exp_probs_b.bias"] = (m.experts,)
    draft = {"nextn.eh_proj": (m.width, 2 * m.width), "nextn.enorm": (m.width,)}
    draft["nextn.hnorm"] = (m.width,)
    return settings, lambda n: layer | draft if n == m.layers - 1 else layer


def _qwen3next(m):
    groups, heads = m.heads, 2 * m.heads
    inner, channels = heads * 128, (heads + 2 * groups) * 128
    settings = _experts(m) | _ssm(inner, 128, groups, heads)
    settings["expert_shared_feed_forward_length"] = m.inner
    both = _sparse(m) | _dense(m, "_shexp") | _norms(m.width, "post_attention")
    both["ffn_gate_inp_shexp"] = (m.width,)
    full = _attention(m, queries=2) | _norms(m.head, "attn_q attn_k")
    linear = {"attn_qkv": (channels, m.width), "attn_gate": (inner, m.width), "ssm_norm": (128,)}
    linear |= {"ssm_conv1d": (channels, 4), "ssm_dt.bias": (heads,), "ssm_a": (heads,)}
    linear |= {"ssm_ba": (2 * heads, m.width), "ssm_out": (m.width, inner)}
    return settings, lambda n: both | (full if n % 4 == 3 else linear)


def _mamba2(m):
    inner, heads, channels = 2 * m.width, m.width // 32, 2 * m.width + 256
    layer = {"ssm_in": (inner + channels + heads, m.width), "ssm_out": (m.width, inner)}
    layer |= {"ssm_conv1d": (channels, 4), "ssm_conv1d.bias": (channels,), "ssm_norm": (1, inner)}
    layer |= {"ssm_dt.bias": (heads,), "ssm_a": (heads, 1), "ssm_d": (heads, 1)}
    none = ["attention.head_count_kv", "feed_forward_length"]
    settings = _ssm(inner, 128, 1, heads) | {"attention.head_count": heads}
    return settings | dict.fromkeys(none, 0), lambda n: layer


def _lfm2(m):
    kv_heads = [m.kv_heads * (n % 3 == 2) for n in range(m.layers)]
    both, full = _dense(m) | _norms(m.width, "ffn"), _attention(m) | _norms(m.head, "attn_q attn_k")
    short = {"shortconv.conv.weight": (m.width, 3), "shortconv.in_proj": (3 * m.width, m.width)}
    short["shortconv.out_proj"] = (m.width, m.width)
    settings = {"attention.head_count_kv": kv_heads, "shortconv.l_cache": 3}
    return settings, lambda n: both | (full if kv_heads[n] else short)


ARCHITECTURES = {"llama": _llama, "gemma3": _gemma3, "gemma4": _gemma4, "gpt-oss": _gpt_oss}
ARCHITECTURES |= {"deepseek2": _deepseek2, "glm4moe": _glm4moe, "qwen3next": _qwen3next}
ARCHITECTURES |= {"mamba2": _mamba2, "lfm2": _lfm2}
