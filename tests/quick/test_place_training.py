"""`place --train`, on made-up steps: which ways fit, what would, and what is refused."""

import sys
import types
from pathlib import Path

import pytest

from runvitals.core.errors import CannotDo
from runvitals.placement.training.ways import Moment, Trace, Unit

from support import GIB, assert_one_clear_line, cli
from support.clusters import gpu, layout, node, plan, saved, write_safetensors
from support.gguf_models import write_model

STEP = "runvitals.placement.training.step"
FULL = "--model", "m", "--train", "full", "--context", 1024


def made_up_trace(recipe, checkpointing):
    """40 layers, of 1 GiB in float32. 1,024 tokens keep 20 GiB, or 2 GiB with checkpointing."""
    weights = GIB // 2 if recipe.precision == "bf16" else GIB
    layer = Unit(weights, GIB // 128 if recipe.lora_rank else weights)
    kept = recipe.batch * recipe.context * (2 if checkpointing else 20) * GIB // 1024
    moments = [Moment(kept, 0), Moment(0, 40 * layer.trained)]
    return Trace(Unit(40 * layer.weights, 40 * layer.trained), [layer] * 40, moments, "sdpa")


@pytest.fixture(autouse=True)
def step(monkeypatch):
    write_safetensors("m/model.safetensors", {f"layers.{n}.weight": [2, 2] for n in range(40)})
    module = types.SimpleNamespace(tracer=lambda settings, device: made_up_trace)
    monkeypatch.setitem(sys.modules, STEP, module)
    return module


def cards(*gibibytes, **more):
    devices = [gpu(each * GIB, index, **more) for index, each in enumerate(gibibytes)]
    return *saved(node("a", devices=devices)), "--reserve", 0


def ways(found):
    return [(w["places"], w["checkpointing"], w["fits"]) for w in found["training"]["ways"]]


def test_the_peak_is_less_than_the_sum_since_activations_make_way_for_gradients():
    found = plan(*FULL, *cards(160))
    assert (found["parallel"], layout(found)) == ("whole", [("a", "cuda:0", 40)])
    sizes = [found[f"{part}_bytes"] / GIB for part in ("needed", "weights", "cache", "working")]
    assert sizes == [160, 40, 0, 120]
    way = found["training"]["ways"][0]
    parts = "weights", "gradients", "optimizer", "activations", "gathered", "peak"
    assert [way[f"{part}_bytes"] / GIB for part in parts] == [40, 40, 80, 20, 0, 160]
    assert not plan(*FULL, *cards(159))["fits"]


def test_it_is_sharded_over_the_fewest_and_never_over_a_card_that_is_too_small():
    found = plan(*FULL, *cards(4, 48, 48, 48, 48, 48, 48))
    assert ways(found) == [(1, False, False), (1, True, False), (5, False, True), (4, True, True)]
    assert [device for _, device, _ in layout(found)] == ["cuda:1", "cuda:2", "cuda:3", "cuda:4"]
    assert {shard["bytes"] for shard in found["shards"]} == {42.5 * GIB}
    assert found["weights_bytes"] + found["working_bytes"] == found["needed_bytes"] == 170 * GIB


def test_the_text_shows_each_way_and_what_was_assumed():
    shown = cli("place", *FULL, "--train", "lora", "--lora-rank", 8, *cards(24, 24)).stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert lines[0].endswith("fits whole on one GPU, with checkpointing")
    assert {"on each GPU whole whole over 2 over 2", "too big fits too big fits"} <= set(lines)
    for assumed in ("--precision bf16", "AdamW", "rank 8", "sdpa", "a batch of 1"):
        assert assumed in shown


@pytest.mark.parametrize(
    ("flags", "room", "advice"),
    [
        (["--batch", 64], [170], ["a batch of 25", "LoRA", "sharding over 4 GPUs"]),
        (
            ["--context", 2**17, "--batch", 2],
            [170],
            ["a context of 16384 and a batch of 1", "632 GiB on one GPU"],
        ),
        ([], [48, 48], ["bfloat16", "LoRA", "sharding over 4 GPUs of 48.0 GiB"]),
    ],
)
def test_a_refusal_says_what_would_fit(flags, room, advice):
    found = plan(*FULL, *flags, *cards(*room))
    assert found["short_bytes"] > 0
    assert len(found["would_fit"]) == len(advice)
    assert all(map(str.startswith, found["would_fit"], advice))


def test_a_model_that_lora_cannot_adapt_still_gets_an_answer(step):
    def trace(recipe, checkpointing):
        if recipe.lora_rank:
            raise CannotDo("its training step fails")
        return made_up_trace(recipe, checkpointing)

    step.tracer = lambda settings, device: trace
    [advice] = plan(*FULL, *cards(48))["would_fit"]
    assert advice.startswith("sharding")


def test_nothing_is_sharded_over_mig_slices():
    found = plan(*FULL, *cards(100, 100, id="MIG-1"))
    assert not found["fits"]
    assert "MIG" in found["excluded"][0]["reason"]


@pytest.mark.parametrize(("room", "is_tight"), [(239, True), (240, False)])
def test_a_fit_on_a_cpu_that_malloc_could_undo_says_so_in_its_verdict(room, is_tight):
    wish = *FULL, "--node", f"a={room}GiB"
    verdict = " ".join(cli("place", *wish).stdout.partition("\n\n")[0].split())
    assert verdict.endswith("if it runs with MALLOC_MMAP_THRESHOLD_=65536") == is_tight
    [note] = plan(*wish)["notes"]
    assert note.startswith("set MALLOC_MMAP_THRESHOLD_=65536") and ("killed" in note) == is_tight
    assert "MALLOC" not in cli("place", *FULL, *cards(room)).stdout


def test_a_cluster_with_nothing_to_offer():
    result = cli("place", *FULL, *saved(node("a", status="stale")))
    assert result.returncode == 1
    assert "no node has memory to offer" in result.stdout


@pytest.mark.parametrize("form", ["%s", '{"text_config": %s}'])
def test_what_the_config_says_against_the_request_is_noted(form):
    config = '{"n_positions": 512, "quantization_config": {"bits": 4}}'
    Path("m/config.json").write_text(form % config)
    quantised, short = plan(*FULL, *cards(200))["notes"]
    assert "quantised" in quantised
    assert "512 positions" in short


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--size", "1GB", "--layers", 2, "--train", "full"], "needs --model"),
        (FULL[:4], "needs --context"),
        ([*FULL, "--emit", "accelerate"], "--emit is for inference"),
        ([*FULL, "--engine", "vllm"], "--engine vllm is for inference"),
        ([*FULL, "--parallel", "tensor"], "--parallel tensor"),
        ([*FULL, "--cache-type", "q4"], "--cache-type"),
        ([*FULL, "--lora-rank", 4], "needs --train lora"),
        ([*FULL[:2], "--precision", "bf16"], "needs --train"),
    ],
)
def test_flags_that_do_not_go_together(flags, words):
    assert_one_clear_line(cli("place", "--node", "a=1GB", *flags), words)


def test_gguf_is_not_trained():
    write_model("llama")
    assert_one_clear_line(cli("place", *FULL, "--model", "m.gguf", *cards(1)), "GGUF")


def test_without_torch_the_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, STEP)
    monkeypatch.setitem(sys.modules, "torch", None)
    result = cli("place", *FULL, *cards(1))
    assert result.returncode
    assert "torch; install runvitals[train]" in result.stderr
