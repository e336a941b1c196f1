"""Sizes from safetensors and GGUF headers."""

import json
import os
import struct
from pathlib import Path

import gguf
import numpy
import pytest

from runvitals.core.errors import InputError
from runvitals.placement.model_files import read_model

from support import assert_one_clear_line, cli
from support.clusters import plan, write_checkpoint, write_safetensors

EMBEDDING, LAYER, NORM = 1000 * 64 * 2, 64 * 64 * 2, 64 * 2
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "num_hidden_layers": 4,
    "hidden_size": 64,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "torch_dtype": "bfloat16",
}
WEIGHTS = [EMBEDDING + LAYER, LAYER, 3 * LAYER, LAYER + NORM]


def llama(has_head=False, parts=1, more=(), **config):
    shapes = {"model.embed_tokens.weight": [1000, 64], "model.norm.weight": [64], **dict(more)}
    shapes |= {
        f"model.layers.{n}.mlp.experts.0.weight": [64, 192 if n == 2 else 64] for n in range(4)
    }
    shapes |= {"lm_head.weight": [1000, 64]} if has_head else {}
    write_checkpoint(shapes, CONFIG | config, parts)
    return "m"


@pytest.mark.parametrize(
    "path",
    [
        "m",
        "m/",
        "m/config.json",
        "m/model.safetensors.index.json",
        "m/model-00002-of-00003.safetensors",
    ],
)
def test_any_part_of_a_sharded_model_stands_for_it_all(path):
    llama(parts=3)
    write_safetensors("m/consolidated.safetensors", {"layers.0.weight": [1]})
    assert read_model(path).weights == WEIGHTS


@pytest.mark.parametrize(
    ("options", "head", "tied"),
    [
        ({"has_head": True}, EMBEDDING, 0),
        ({}, 0, EMBEDDING),
        ({"has_head": True, "tie_word_embeddings": True}, 0, EMBEDDING),
        ({"architectures": ["LlamaModel"]}, 0, 0),
    ],
    ids=["its own", "tied", "tied and stored", "none"],
)
def test_the_head(options, head, tied):
    shape = read_model(llama(**options))
    assert (shape.weights, shape.tied_bytes) == ([*WEIGHTS[:3], WEIGHTS[3] + head], tied)


def test_a_tied_head_needs_a_copy_only_on_another_node():
    whole = sum(WEIGHTS)
    for free, total in [(whole, whole), (whole - 1, whole + EMBEDDING)]:
        found = plan("--model", llama(), "--node", f"a={free}B", f"b={free}B")
        assert sum(shard["bytes"] for shard in found["shards"]) == total


def test_masks_and_draft_layers_are_not_loaded_and_a_vision_tower_goes_first():
    more = {"model.layers.1.attn.bias": [1, 1, 99, 99], "model.layers.4.weight": [64]}
    more |= {"vision_tower.layers.0.norm.weight": [64], "vision_tower.norm.weight": [64]}
    assert read_model(llama(more=more)).weights == [WEIGHTS[0] + 2 * NORM, *WEIGHTS[1:]]


def test_a_vision_tower_that_is_larger_than_the_text_stack_counts_whole():
    more = {f"vision_tower.layers.{n}.weight": [1000, 64] for n in range(8)}
    more["model.embed_positions.weight"] = [2000, 64]
    shape = read_model(llama(more=more))
    assert (shape.weights, shape.tied_bytes) == (
        [WEIGHTS[0] + 10 * EMBEDDING, *WEIGHTS[1:]],
        EMBEDDING,
    )


def test_the_cache_follows_each_layers_own_projections():
    widths = {1: 16, 3: 256}
    more = {
        f"model.layers.{n}.self_attn.{part}_proj.weight": [width, 64]
        for n, width in widths.items()
        for part in "kv"
    }
    assert [each.token_bytes for each in read_model(llama(more=more)).cache] == [64, 64, 64, 1024]


@pytest.mark.parametrize(
    ("config", "values"),
    [
        ({}, 2 * 2 * 8),
        ({"num_key_value_heads": None}, 2 * 8 * 8),
        ({"head_dim": 32}, 2 * 2 * 32),
        ({"multi_query": True}, 2 * 1 * 8),
        ({"torch_dtype": "float32"}, 2 * 2 * 8 * 2),
        ({"kv_lora_rank": 512, "qk_rope_head_dim": 64}, 576),
        ({"text_config": {"num_key_value_heads": 4}}, 2 * 4 * 8),
    ],
)
def test_the_kv_cache(config, values):
    found = plan("--model", llama(**config), "--node", "a=1GB", "--context", 100, "--batch", 3)
    assert (found["weights_bytes"], found["cache_bytes"]) == (sum(WEIGHTS), 4 * values * 2 * 300)
    assert found["shards"][0]["bytes"] == sum(WEIGHTS) + 4 * values * 600 + found["working_bytes"]


def working_bytes(*wish):
    return plan("--model", llama(), "--node", "a=1GB", *wish)["working_bytes"]


def test_a_refusal_gives_the_context_that_fits():
    room = f"a={sum(WEIGHTS) + 4 * 64 * 1000 + working_bytes('--context', 1000)}B"
    assert (
        plan("--model", llama(), "--node", room, "--context", 4096)["would_fit"][0]
        == "a context of 1000"
    )


def test_tensor_plans_divide_the_heads_and_copy_a_kv_head_that_is_shared():
    weights, cache, working = sum(WEIGHTS), 4 * 64 * 1000, working_bytes("--context", 1000)
    nodes = [f"{name}={weights // 3 + cache // 2 + working + 1}B" for name in "abcd"]
    wish = "--model", llama(), "--parallel", "tensor", "--context", 1000, "--node"
    assert "8 heads cannot be split 3 ways" in plan(*wish, *nodes[:3])["reason"]
    found = plan(*wish, *nodes)
    assert [shard["bytes"] for shard in found["shards"]] == [
        weights // 4 + cache // 2 + working
    ] * 4
    assert (found["cache_bytes"], found["working_bytes"]) == (2 * cache, 4 * working)


def test_a_device_map_for_accelerate_on_one_host():
    wish = "place", "--model", llama(has_head=True), "--emit", "accelerate", "--node"
    assert json.loads(cli(*wish, "a/cuda:0=150kB", "a/cuda:1=170kB").stdout) == {
        "model.embed_tokens": 0,
        **{f"model.layers.{n}": n // 2 for n in range(4)},
        "model.norm": 1,
        "lm_head": 1,
    }
    assert_one_clear_line(cli(*wish, "a=150kB", "b=170kB"), "one host", exit_code=1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_that_windows_saved(encoding):
    expected = read_model(llama())
    Path("m/config.json").write_text(json.dumps(CONFIG, indent=2), encoding, newline="\r\n")
    assert read_model("m") == expected


def write_gguf(**options):
    writer = gguf.GGUFWriter(Path("m.gguf"), "llama", **options)
    writer.add_block_count(3), writer.add_embedding_length(64), writer.add_head_count(8)
    writer.add_head_count_kv([2, 2, 4]), writer.add_token_list([str(n) for n in range(12000)])
    writer.add_token_scores([0.5] * 12000)
    writer.add_tensor("token_embd.weight", numpy.zeros((1000, 64), "f2"))
    for n in range(3):
        blocks = gguf.quantize(numpy.zeros((64, 64), "f4"), kind := gguf.GGMLQuantizationType.Q8_0)
        writer.add_tensor(f"blk.{n}.attn_q.weight", blocks, raw_dtype=kind)
    writer.add_tensor("output_norm.weight", numpy.zeros(64, "f4"))
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    return "m.gguf"


@pytest.mark.parametrize("options", [{}, {"split_max_tensors": 2}], ids=["one file", "split"])
def test_gguf(options):
    write_gguf(**options)
    shape, layer = read_model("."), 64 * 64 * 34 // 32
    assert (shape.weights, shape.tied_bytes) == ([EMBEDDING + layer, layer, layer + 256], EMBEDDING)
    assert [each.token_bytes for each in shape.cache] == [heads * 2 * 8 * 2 for heads in (2, 2, 4)]


@pytest.mark.parametrize("kind", ["safetensors", "gguf"])
def test_a_file_cut_anywhere_is_said_to_be_truncated(kind):
    path = write_gguf() if kind == "gguf" else f"{llama()}/model.safetensors"
    whole = os.path.getsize(path)
    for length in [whole - 1, *range(whole - 99, 400, -4999), *range(400, -1, -7), 0]:
        os.truncate(path, length)
        with pytest.raises(InputError, match=f"{path} is truncated"):
            read_model(path)


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 352824413\n"
GGUF = b"GGUF" + struct.pack("<I", 3)
HUGE_ARRAY = GGUF + struct.pack("<QQQ1sIIQ", 0, 1, 1, b"k", 9, 0, 2**60)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model-00002-of-00002.safetensors", LFS, "Git LFS pointer"),
        ("model-00002-of-00002.safetensors", None, "00002.safetensors: No such file"),
        (
            "model-00001-of-00002.safetensors",
            b"<!DOCTYPE html><html>",
            "neither safetensors nor GGUF",
        ),
        ("model-00001-of-00002.safetensors", struct.pack("<Q", 2**40) + b"{}", "limit is 100 MB"),
        ("model-00001-of-00002.safetensors", struct.pack("<Q", 7) + b'{"a":1}', "damaged header"),
        ("model-00001-of-00002.safetensors", GGUF + struct.pack("<QQ", 2**60, 0), "over 100000"),
        ("model-00001-of-00002.safetensors", HUGE_ARRAY, "limit of 100 MB"),
        ("model.safetensors.index.json", b"[]", "no weight_map"),
        ("config.json", b"{", "not JSON"),
        ("config.json", b'{"num_hidden_layers": 9}', "no weights for layer 4 of 9"),
        ("config.json", b'{"hidden_size": "wide"}', "hidden_size"),
    ],
)
def test_a_bad_file_is_named_in_one_line(name, content, words):
    path = Path(llama(parts=2), name)
    path.unlink() if content is None else path.write_bytes(content)
    assert_one_clear_line(cli("place", "--node", "a=1GB", "--model", "m"), words)


def test_a_gguf_with_a_damaged_setting_beside_its_projector():
    path = Path(write_gguf())
    path.write_bytes(path.read_bytes().replace(b"llama", b"ll\xffma", 1))
    Path("mmproj-m.gguf").touch()
    with pytest.raises(InputError, match=r"damaged general\.architecture"):
        read_model(".")


def test_a_folder_with_no_model_or_with_several():
    Path("pytorch_model.bin").touch()
    with pytest.raises(InputError, match="convert its PyTorch files"):
        read_model(".")
    Path("q4.gguf").touch(), Path("q8.gguf").touch()
    with pytest.raises(InputError, match="several models"):
        read_model(".")
