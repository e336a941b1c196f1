"""Sizes, models and clusters are read as they were written."""

import json
from fractions import Fraction
from pathlib import Path

import gguf
from hypothesis import given
from hypothesis import strategies as st

from runvitals.cluster.state import HEADROOM
from runvitals.core.documents import parse_json
from runvitals.core.sizes import parse_size
from runvitals.core.units import size
from runvitals.placement.model_files import read_model

from support import GIB, clusters
from support.damage import run
from support.parsers import answering, exo_state, prometheus_reply, write_gguf
from support.properties import examples, fresh_folder

UNITS = {"kB": 10**3, "MB": 10**6, "gigabytes": 10**9, "TB": 10**12}
UNITS |= {"K": 2**10, "Mi": 2**20, "GiB": 2**30, "tebibyte": 2**40}

layers = st.lists(st.integers(1, 500), min_size=1, max_size=12)
free_bytes = st.dictionaries(
    st.text("abé.-0", min_size=1, max_size=6), st.integers(0, 512 * GIB), min_size=1, max_size=4
)


@examples(150)
@given(
    st.from_regex(r"[0-9]{1,6}(\.[0-9]{0,6})?", fullmatch=True),
    st.sampled_from(["", " ", "\u00a0"]),
    st.sampled_from(list(UNITS)),
    st.sampled_from([str, str.upper, str.lower, " '{}' ".format]),
)
def test_a_size_is_exact_however_it_is_spelled(digits, gap, unit, spell):
    assert parse_size(spell(digits + gap + unit)) == int(Fraction(digits) * UNITS[unit])


@examples(100)
@given(st.integers(1024, 2**61))
def test_a_size_that_we_print_can_be_typed_back(count):
    assert abs(parse_size(size(count)) - count) <= 0.05 * count


@examples(60)
@given(
    st.lists(st.text() | st.sampled_from(["\\ud800", "\U0001f600"]) | st.floats(-1e300, 1e300)),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32-be"]),
    st.booleans(),
)
def test_json_however_it_was_saved(document, encoding, in_ascii):
    assert parse_json(json.dumps(document, ensure_ascii=in_ascii).encode(encoding), "") == document


@examples(40)
@given(layers, st.integers(1, 8), st.integers(1, 64), st.integers(1, 3), st.booleans())
def test_safetensors_in_any_number_of_files(layers, kv_heads, head_width, files, is_tied):
    tensors = [(f"model.layers.{n}.mlp.weight", [values]) for n, values in enumerate(layers)]
    tensors += [("model.embed_tokens.weight", [70, 10]), ("lm_head.weight", [70, 10])]
    config = {"num_hidden_layers": len(layers), "tie_word_embeddings": is_tied}
    config |= {"n_head": 8, "num_key_value_heads": kv_heads, "hidden_size": 8 * head_width}
    with fresh_folder():
        for n in range(files):
            name = f"m/model-{n + 1:05d}-of-{files:05d}.safetensors"
            clusters.write_safetensors(name, dict(tensors[n::files]))
        Path("m/config.json").write_text(json.dumps(config))
        shape = read_model("m")
    weights = [2 * values for values in layers]
    weights[0] += 1400
    weights[-1] += 0 if is_tied else 1400
    assert (shape.weights, shape.tied_bytes) == (weights, 1400 * is_tied)
    assert [each.token_bytes for each in shape.cache] == [2 * kv_heads * head_width * 2] * len(
        layers
    )


@examples(20)
@given(layers, st.integers(1, 64), st.sampled_from(gguf.GGUFEndian))
def test_gguf_in_either_byte_order(layers, head_width, order):
    kv_heads = [values % 4 + 1 for values in layers]
    write_gguf("m.gguf", layers, 4, kv_heads, 4 * head_width, endianess=order)
    shape = read_model("m.gguf")
    assert shape.weights == [2 * values for values in layers]
    assert [each.token_bytes for each in shape.cache] == [
        2 * heads * head_width * 2 for heads in kv_heads
    ]


@examples(20)
@given(free_bytes)
def test_every_source_of_a_cluster_gives_the_same_nodes_and_they_can_be_saved(truth):
    Path("exo.json").write_text(json.dumps(exo_state(truth)))
    typed = ", ".join(f"{name}={free}bytes" for name, free in truth.items())
    saved = clusters.saved(*(clusters.node(name, free) for name, free in truth.items()))
    for source in (saved, ["--state=exo.json"], [f"--node={typed}"], ["--prometheus=127.0.0.1:9"]):
        with answering(prometheus_reply(truth)):
            text = run("cluster", *source, "--json")
        nodes = [node for node in json.loads(text)["nodes"] if node["status"] == "ok"]
        assert {node["node"]: node["snapshot"]["metrics"][HEADROOM] for node in nodes} == truth
        Path("again.json").write_text(text)
        assert json.loads(run("cluster", "--state=again.json", "--json")) == json.loads(text)
