"""`place --train` against the peak of real steps."""

import json
from pathlib import Path

import pytest

from runvitals.core.errors import CannotDo, InputError
from runvitals.placement.training.ways import Recipe, way_of

from support import GIB, cli_process

SMALL = {"vocab_size": 1000, "hidden_size": 64, "num_hidden_layers": 6, "num_attention_heads": 4}
GROUPED = SMALL | {"num_key_value_heads": 2, "intermediate_size": 192}
FAMILIES = {
    "llama": GROUPED,
    "gpt2": SMALL,
    "mixtral": GROUPED | {"num_local_experts": 4},
}


@pytest.fixture(autouse=True)
def one_thread(frameworks):
    """On a busy machine torch's threads spend minutes waiting for each other."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def config_of(family, **more):
    from transformers import AutoConfig

    return AutoConfig.for_model(family, **FAMILIES.get(family, {}) | more)


def counting(config, device):
    from runvitals.placement.training.step import tracer

    return tracer(json.loads(config.to_json_string()), device)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize(
    ("family", "precision", "lora_rank"),
    [
        *((family, "fp32", rank) for family in FAMILIES for rank in (0, 8)),
        ("llama", "mixed", 0),
        ("llama", "bf16", 8),
    ],
)
def test_the_peak_is_that_of_real_steps(family, precision, lora_rank, checkpointing):
    import torch
    from transformers import AutoModelForCausalLM

    from support.training_steps import measured_peak, prepared

    recipe = Recipe(2, 128, precision, lora_rank)
    counted = way_of(counting(config_of(family), "cpu"), recipe, checkpointing, 1)
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    model = AutoModelForCausalLM.from_config(config_of(family), dtype=dtype)
    model = prepared(model, lora_rank, checkpointing)
    assert counted.weights_bytes == sum(each.nbytes for each in model.parameters())
    real = measured_peak(model, 2, 128, precision == "mixed")
    assert counted.peak_bytes == pytest.approx(real, rel=0.15)


def test_a_gpu_keeps_no_scores_where_the_cpu_does():
    def growth(device):
        trace = counting(config_of("gpt2", n_positions=4096), device)
        short, long = (way_of(trace, Recipe(1, n, "bf16", 0), False, 1) for n in (2048, 4096))
        return long.activations_bytes / short.activations_bytes

    assert growth("cuda") == pytest.approx(2, rel=0.02)
    assert min(growth("cpu"), growth("mps")) > 3.5


@pytest.mark.parametrize("checkpointing", [False, True])
def test_one_layer_of_each_kind_stands_for_the_rest(monkeypatch, checkpointing):
    """Two dense layers come before those with experts, and autocast keeps a copy of each."""
    more = {"mlp_only_layers": [0, 1], "num_experts": 8, "num_experts_per_tok": 2}
    config = config_of("qwen3_moe", **GROUPED | more | {"num_hidden_layers": 9})
    recipe = Recipe(4, 2048, "mixed", 0)
    folded = way_of(counting(config, "cuda"), recipe, checkpointing, 1)
    monkeypatch.setattr("runvitals.placement.training.step._kind", id)
    every = way_of(counting(config, "cuda"), recipe, checkpointing, 1)
    assert folded.peak_bytes == pytest.approx(every.peak_bytes, rel=0.001)


def test_lora_leaves_out_a_router_that_peft_cannot_adapt():
    more = {"intermediate_size_mlp": 192, "head_dim": 16, "num_local_experts": 4}
    trace = counting(config_of("llama4_text", **GROUPED | more), "cuda")
    whole = trace(Recipe(1, 8, "bf16", 8), False).whole
    attention, shared_expert = 2 * (64 + 64) + 2 * (64 + 32), 3 * (64 + 192)
    assert whole.trained == 6 * (attention + shared_expert) * 8 * 4


def test_a_model_of_images_is_refused():
    with pytest.raises(InputError, match="models of text, and this one takes pixel_values"):
        counting(config_of("vit"), "cpu")(Recipe(1, 8, "fp32", 0), False)


def test_a_step_that_cannot_run_is_one_error(caplog):
    config = config_of("distilbert", architectures=["DistilBertForMaskedLM"])
    with pytest.raises(CannotDo, match=r"step with a context of 1024 .* only 512 positions"):
        counting(config, "cpu")(Recipe(1, 1024, "fp32", 0), False)
    assert not caplog.records


def test_a_head_that_only_the_config_unties_is_counted():
    from runvitals.placement.training.step import tracer

    def weights(tied):
        settings = {"model_type": "t5", "architectures": ["T5ForConditionalGeneration"]}
        settings |= {"decoder_start_token_id": 0, "num_layers": 1, "tie_word_embeddings": tied}
        return tracer(settings, "cuda")(Recipe(1, 8, "fp32", 0), False).whole.weights

    assert weights(False) - weights(True) == 32128 * 512 * 4


def test_a_recurrent_model_whose_config_has_an_infinity():
    config = config_of("mamba2", num_hidden_layers=1)
    assert "__float__" in config.to_json_string()
    assert way_of(counting(config, "cuda"), Recipe(1, 8, "bf16", 0), False, 1).activations_bytes


def test_a_large_model_from_its_config_alone():
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_key_value_heads": 8}
    Path("config.json").write_text(
        json.dumps({"model_type": "llama", "vocab_size": 128256} | sizes)
    )
    cards = "--node", "a/cuda:0=80GiB", "--node", "a/cuda:1=80GiB"
    wish = "--model", "config.json", "--train", "full", "--context", 2048, "--json"
    result = cli_process("place", *cards, *wish, timeout=600)
    assert (result.returncode, result.stderr) == (0, "")
    found = json.loads(result.stdout)
    assert (found["parallel"], found["weights_bytes"]) == ("sharded", 4 * 8_030_261_248)
    assert 4 * found["weights_bytes"] < found["needed_bytes"] <= 160 * GIB
