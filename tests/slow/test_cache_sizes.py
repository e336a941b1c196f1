"""`place` against what Transformers really holds, for models that are built tiny and saved."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from runvitals.placement.families import FAMILIES as KNOWN

from support.damage import run
from support.families import FAMILIES, STRANGERS

TOKENS, BATCH = 128, 2
# Published configs often lack these, and their classes fill them in.
DERIVED = ("layer_types", "no_rope_layers", "per_layer_config", "compress_rates")


@pytest.fixture
def real(frameworks):
    return import_module("support.tiny_models")


def planned(*wish, tokens=TOKENS):
    sizing = f"--context={tokens}", f"--batch={BATCH}"
    return json.loads(run("place", "--model=m", "--node=a=8GiB", *sizing, *wish, "--json"))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cache_is_what_transformers_allocates(real, family):
    model = real.saved(family, FAMILIES[family])
    truth = real.allocated(real.cache_after(model, TOKENS, BATCH))
    found = planned()
    assert found["cache_bytes"] == pytest.approx(truth, rel=0.02)
    assert not any("not known" in note for note in found.get("notes", []))

    config = json.loads(Path("m/config.json").read_text())
    for each in (config, config.get("text_config", {})):
        for name in set(DERIVED) - set(FAMILIES[family]):
            each.pop(name, None)
    Path("m/config.json").write_text(json.dumps(config))
    if family != "deepseek_v4":  # whose published config has `compress_ratios` instead
        assert planned()["cache_bytes"] == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize("family", ["mistral", "gemma3_text", "gpt_oss", "llama4_text"])
def test_a_prompt_in_chunks_leaves_a_window_and_a_chunk(real, family):
    model = real.saved(family, FAMILIES[family])
    cache = real.transformers.DynamicCache(config=model.config)
    for _ in range(4):
        real.cache_after(model, TOKENS // 4, BATCH, cache=cache)
    found = planned(f"--prefill-chunk={TOKENS // 4}")
    assert found["cache_bytes"] == pytest.approx(real.allocated(cache), rel=0.02)


def test_a_cache_in_fp8(real):
    model = real.saved("llama", FAMILIES["llama"])
    cache = real.cache_after(
        model, TOKENS, BATCH, cache=real.transformers.QuantizedCache("fp8", model.config)
    )
    assert planned("--cache-type=fp8")["cache_bytes"] == pytest.approx(
        real.allocated(cache), rel=0.02
    )


@pytest.mark.parametrize("family", STRANGERS)
def test_an_unknown_family_errs_high_and_says_so(real, family):
    assert family not in KNOWN
    model = real.saved(family, STRANGERS[family])
    for tokens in (16, TOKENS):
        found = planned(tokens=tokens)
        assert found["cache_bytes"] >= 0.999 * real.allocated(
            real.cache_after(model, tokens, BATCH)
        )
        assert f"the family '{family}' is not known" in found["notes"][0]


@pytest.mark.parametrize(
    "family", ["llama", "mixtral", "gemma2", "gemma3_text", "deepseek_v3", "mamba2", "qwen3_next"]
)
def test_cache_and_working_memory_cover_the_peak_of_generating(real, family):
    peak = real.peak_of_generating(real.saved(family, FAMILIES[family]), 256, BATCH)
    found = planned(tokens=256)
    assert 0.9 <= (found["cache_bytes"] + found["working_bytes"]) / peak <= 1.6
