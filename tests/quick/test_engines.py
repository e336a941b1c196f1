"""What Transformers and vLLM are taken to hold, for made-up checkpoints."""

import json
from pathlib import Path

import pytest

from runvitals.placement.checkpoint import checkpoint_shape
from runvitals.placement.engine import Workload
from runvitals.placement.engines import ENGINES
from runvitals.placement.shape import Tensor

from support import GIB, assert_one_clear_line, cli
from support.clusters import gpu, node, plan, saved, write_safetensors

LAYERS, TOKEN = 12, 2 * 2 * 16 * 2  # a token's keys and values in one layer
LAYER, EMBEDDING = 64 * 64 * 2, 1000 * 64 * 2
CONFIG = {"num_hidden_layers": LAYERS, "hidden_size": 64, "vocab_size": 1000, "head_dim": 16}
CONFIG |= {"num_attention_heads": 4, "num_key_value_heads": 2, "dtype": "bfloat16"}
SHAPES = {f"model.layers.{n}.mlp.weight": [64, 64] for n in range(LAYERS)}
SHAPES["model.embed_tokens.weight"] = [1000, 64]


def model(family="llama", **config):
    write_safetensors("m/model.safetensors", SHAPES)
    Path("m/config.json").write_text(json.dumps(CONFIG | {"model_type": family} | config))
    return "--model", "m"


def shape(settings, more=()):
    tensors = {name: Tensor("BF16", each, 2 * each[0] * each[1]) for name, each in SHAPES.items()}
    return checkpoint_shape(tensors | dict(more), settings, "m")


def cache(engine, context, batch=1, **config):
    footprint = ENGINES[engine].footprint(shape(CONFIG | config), Workload(context, batch))
    return sum(footprint.parts[1].layers)


@pytest.mark.parametrize(
    ("config", "windows"),
    [
        ({"model_type": "mistral"}, [4096] * 12),
        ({"model_type": "mistral", "sliding_window": None}, [None] * 12),
        ({"model_type": "qwen2", "sliding_window": 99}, [None] * 12),
        ({"model_type": "gpt_oss"}, [128, None] * 6),
        ({"model_type": "gemma3_text", "sliding_window_pattern": 3}, [4096, 4096, None] * 4),
        ({"model_type": "exaone4", "sliding_window_pattern": "LLLG"}, [4096, 4096, 4096, None] * 3),
        ({"model_type": "llama4_text", "no_rope_layers": [1, 0] * 6}, [8192, None] * 6),
        ({"model_type": "new", "sliding_window": 99}, [None] * 12),
    ],
)
@pytest.mark.parametrize("nests", [(), ("llm_config",), ("text_config", "thinker_config")])
def test_which_layers_have_a_window(config, windows, nests):
    settings = CONFIG | config
    for name in nests:
        settings = {"model_type": "outer", name: settings}
    assert [each[:2] for each in shape(settings).cache] == [(TOKEN, each) for each in windows]


def test_the_defaults_of_a_config_class_fill_in_what_is_not_written():
    published = {"model_type": "gemma3", "text_config": {"model_type": "gemma3_text"}}
    assert shape(published).cache[0].token_bytes == 2 * 4 * 256 * 2


def test_a_window_saves_memory_in_vllm_and_not_after_a_whole_prompt_in_transformers():
    wish = {"model_type": "gpt_oss", "context": 100_000, "batch": 4}
    assert cache("transformers", **wish) == 12 * TOKEN * 400_000
    assert cache("vllm", **wish) == 6 * TOKEN * (400_000 + 4 * (128 + 16) + 16384)


def test_vllm_pads_to_blocks_and_to_groups_of_layers():
    assert cache("vllm", 17, model_type="llama") == 12 * TOKEN * 32
    kinds = ["sliding_attention"] * 7 + ["full_attention"] * 5
    assert cache("vllm", 16, model_type="gemma2", layer_types=kinds) // TOKEN == (7 + 7) * 16


def test_recurrent_state_does_not_grow_and_vllm_keeps_two():
    state = 12 * (128 * 4 * 2 + 128 * 16 * 4)
    assert [cache("transformers", n, model_type="mamba") for n in (1, 10**6)] == [state] * 2
    assert cache("vllm", 10**6, model_type="mamba") == 2 * state


@pytest.mark.parametrize(
    ("method", "dtype", "growth"), [("fp8", "F8_E4M3", 2), ("mxfp4", "U8", 4), ("awq", "I32", 1)]
)
def test_weights_that_transformers_unpacks(method, dtype, growth):
    packed = {"model.layers.3.experts": Tensor(dtype, [1000], 1000)}
    packed["mtp.fc.weight"] = Tensor("BF16", [9999], 19998)
    found = shape(CONFIG | {"quantization_config": {"quant_method": method}}, packed)
    for engine, device, expected in [
        ("transformers", "cpu", 1000 * growth),
        ("transformers", "cuda", 1000),
        ("vllm", "cuda", 1000),
    ]:
        footprint = ENGINES[engine].footprint(found, Workload(device=device))
        assert sum(footprint.sizes) == 12 * LAYER + EMBEDDING + expected
        assert bool(footprint.notes) == (engine == "transformers" and growth > 1)


@pytest.mark.parametrize(("engine", "copies"), [("transformers", 1), ("vllm", 2)])
def test_a_tied_head_on_two_gpus_of_one_host(engine, copies):
    found = plan(*model(), "--engine", engine, "--node", "a/cuda:0=200kB", "a/cuda:1=200kB")
    assert found["weights_bytes"] == 12 * LAYER + copies * EMBEDDING


@pytest.mark.parametrize("parallel", ["pipeline", "tensor"])
@pytest.mark.parametrize("each", ["1kB", "5.5MB", "7MB", "1GB"])
def test_the_parts_add_up(parallel, each):
    wish = "--context", 2048, "--parallel", parallel, "--node", f"a={each}", f"b={each}"
    found = plan(*model(), *wish)
    parts = [found[f"{part}_bytes"] for part in ("weights", "cache", "working")]
    assert (sum(parts), parts[1]) == (found["needed_bytes"], 12 * TOKEN * 2048)
    assert min(parts) > 0
    assert sum(shard["bytes"] for shard in found["shards"]) == sum(parts) * found["fits"]
    assert all(shard["bytes"] <= shard["capacity_bytes"] for shard in found["shards"])


def test_the_text_shows_the_parts_and_the_engine():
    state = saved(node("a", devices=[gpu(20 * GIB)]))
    text = cli("place", *model("new"), *state, "--context", 1024, "--batch", 2).stdout
    for words in ("weights 221 KiB, cache 3.0 MiB, working memory ", "reserve 2.0 GiB"):
        assert words in text
    assert "Transformers, 2 sequences of 1024 tokens" in text
    assert "the family 'new' is not known" in text


def test_each_piece_of_advice_fits_and_no_more_would():
    def tried(*more):
        return plan(*model(), "--node", "a=110MB", "--context", 4096, "--batch", 8, *more)

    context, batch, cache_type, chunk, *_ = tried()["would_fit"]
    for flag, advice in [("--context", context), ("--batch", batch)]:
        most = int(advice.split()[-1])
        assert [tried(flag, count)["fits"] for count in (most, most + 1)] == [True, False]
    for advice in (cache_type, chunk):
        assert tried(*advice.partition("(")[2].rstrip(")").split())["fits"]


def test_no_quantised_cache_is_advised_where_the_engine_has_none():
    wish = *model("mistral"), "--context", 2048
    found = plan(*wish, "--node", f"a={plan(*wish, '--node', 'a=1GB')['needed_bytes'] - 1}B")
    assert not any("--cache-type" in advice for advice in found["would_fit"])


def test_a_cache_beyond_any_machine():
    wish = "--context", 10**9, "--batch", 10**6, "--engine", "vllm", "--node", "a=1PB"
    assert_one_clear_line(cli("place", *model(head_dim=128), *wish), "check --context and --batch")


def test_a_typed_size_has_no_parts():
    assert "weights_bytes" not in plan("--node", "a=2GB", "--size", "1GB", "--layers", 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--cache-type fp8", "needs --context"),
        ("--context 8 --cache-type fp8", "only if all layers have plain attention"),
        ("--context 8 --cache-type q4 --engine vllm", "vLLM has no q4 cache; it has fp8"),
        ("--context 8 --prefill-chunk 4 --emit vllm", "for Transformers, not vLLM"),
        ("--engine vllm --emit accelerate", "not for --engine vllm"),
    ],
)
def test_bad_arguments(arguments, words):
    result = cli("place", *model("mistral"), "--node", "a=1GB", *arguments.split())
    assert_one_clear_line(result, words)


@pytest.mark.parametrize("engine", ENGINES)
def test_notes_name_an_unknown_family_and_a_context_beyond_the_models_own(engine):
    wish = "--node=a=1GB", *model("new", max_position_embeddings=512), "--engine", engine
    within, beyond = (" ".join(plan(*wish, "--context", n)["notes"]) for n in ("512", "513"))
    assert "'new' is not known" in within and "made for" not in within
    assert "made for 512 tokens" in beyond
