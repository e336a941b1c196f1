"""A real model on the Hub, and models built from their config by the real Transformers."""

import json
from pathlib import Path

import pytest

from runvitals.core.errors import InputError
from runvitals.placement.model_files import read_model

from support import cli_process
from support.clusters import plan

pytestmark = pytest.mark.usefixtures("frameworks")

TINY = {"vocab_size": 128, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}


def test_a_device_map_for_a_real_model_that_is_not_downloaded(monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_HUB_CACHE", str(Path("cache").absolute()))
    wish = "place", "--model", "distilbert/distilgpt2", "--timeout", 100, "--node", "a/cuda:0=1GB"
    found = json.loads(cli_process(*wish, "--json").stdout)
    assert found["weights_bytes"] == 4 * 81_912_576
    result = cli_process(*wish, "--emit", "accelerate", timeout=600)
    assert "checkpoint's names" not in result.stderr
    assert {"transformer.wte", "transformer.h.5", "lm_head"} <= json.loads(result.stdout).keys()
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    ("family", "more"),
    [
        ("llama", {"num_key_value_heads": 2, "intermediate_size": 96}),
        ("gpt2", {}),
        ("mixtral", {"num_key_value_heads": 2, "intermediate_size": 32}),
    ],
)
def test_a_config_alone_gives_what_the_saved_weights_do(family, more):
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(family, **TINY, **more)
    AutoModelForCausalLM.from_config(config, dtype="bfloat16").save_pretrained("m")
    saved = read_model("m")
    Path("m/model.safetensors").rename("m/pytorch_model.bin")
    Path("other.json").write_text(Path("m/config.json").read_text())
    for built in map(read_model, ["m", "m/config.json", "other.json"]):
        for part in ("weights", "cache", "tied_bytes"):
            assert getattr(built, part) == getattr(saved, part)
        assert built.notes[-1] == "only the config was read, so weights count as bfloat16"


def test_a_head_that_the_config_unties_counts_though_its_class_ties_it():
    sizes = []
    for is_tied in (True, False):
        config = {"model_type": "t5", "architectures": ["T5ForConditionalGeneration"], **TINY}
        Path("config.json").write_text(json.dumps(config | {"tie_word_embeddings": is_tied}))
        sizes.append(sum(read_model(".").weights))
    assert sizes[1] - sizes[0] == 128 * 64 * 4


def test_a_quantised_config_with_a_kernel_counts_unquantised_and_says_so():
    more = {"quantization_config": {"quant_method": "awq"}, "attn_implementation": "org/kernel"}
    Path("config.json").write_text(json.dumps({"model_type": "llama", **TINY, **more}))
    assert "too much for this quantised model" in read_model(".").notes[-1]
    wish = "--model", ".", "--train", "lora", "--context", 8, "--node", "a/cuda:0=1GB"
    assert "counted unpacked" in plan(*wish)["notes"][0]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "own code is never run"),
        ({"model_type": "llama", "architectures": ["AutoConfig"]}, "does not have the model"),
        ({"model_type": "llama", "hidden_act": "none such", **TINY}, "none such"),
        ({"model_type": "llama", "num_hidden_layers": 10**8}, "the limit is 10000"),
        ({}, "no model_type"),
    ],
)
def test_a_config_that_cannot_be_built(config, words):
    Path("config.json").write_text(json.dumps(config))
    Path("own.py").write_text("open('ran', 'w')")
    with pytest.raises(InputError, match=words):
        read_model("config.json")
    assert not Path("ran").exists()
