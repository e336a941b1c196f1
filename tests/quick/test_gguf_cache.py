"""What GGUF's settings say of each layer's cache, and where llama.cpp puts the weights."""

import io
from pathlib import Path

import pytest

from runvitals.core.errors import InputError
from runvitals.placement.gguf import read_header
from runvitals.placement.model_files import read_model

from support import cli
from support.clusters import plan
from support.gguf_models import write_header, write_model

TOKEN = 2 * 2 * 64 * 2  # two heads of keys and of values
USUAL = {"block_count": 6, "embedding_length": 256}
USUAL |= {"attention.head_count": 4, "attention.head_count_kv": 2}
SSM = {"ssm.conv_kernel": 4, "ssm.inner_size": 512, "ssm.state_size": 16}
STATE = (3 * 512 + 512 * 16) * 4
WINDOW, PATTERN = "attention.sliding_window", "attention.sliding_window_pattern"


def shape(architecture, settings):
    tensors = {f"blk.{n}.attn_norm": (256,) for n in range(6)}
    return read_model(write_header("m.gguf", architecture, USUAL | settings, tensors))


@pytest.mark.parametrize(
    ("architecture", "settings", "windows"),
    [
        ("gemma2", {}, [4096, None] * 3),
        ("gemma3", {WINDOW: 9}, [9] * 5 + [None]),
        ("gemma3", {}, [None] * 6),
        ("gemma3", {WINDOW: 9, PATTERN: 3}, [9, 9, None] * 2),
        ("mimo2", {WINDOW: 9, PATTERN: [0, 1, 1, 1, 0, 1]}, [None, 9, 9, 9, None, 9]),
        ("smallthinker", {WINDOW: 9}, [None, 4096, 4096, 4096, None, 4096]),
        ("llama4", {}, [8192, 8192, 8192, None, 8192, 8192]),
        ("llama4", {WINDOW: 0}, [None] * 6),
        ("phi3", {WINDOW: 9}, [None] * 6),
    ],
)
def test_windows(architecture, settings, windows):
    assert [each.window for each in shape(architecture, settings).cache] == windows


@pytest.mark.parametrize(
    ("architecture", "settings", "layers"),
    [
        ("jamba", SSM | {"attention.head_count_kv": [0, 2] * 3}, [(0, STATE), (TOKEN, 0)] * 3),
        ("falcon-h1", SSM, [(TOKEN, STATE)] * 6),
        ("qwen35", SSM | {"full_attention_interval": 2}, [(0, STATE), (TOKEN, 0)] * 3),
        (
            "nemotron_h",
            SSM | {"attention.head_count_kv": [0, 0, 2] * 2, "feed_forward_length": [0, 9, 0] * 2},
            [(0, STATE), (0, 0), (TOKEN, 0)] * 2,
        ),
        ("gemma4", {"attention.shared_kv_layers": 2}, [(TOKEN, 0)] * 4 + [(0, 0)] * 2),
        ("glm4moe", {"nextn_predict_layers": 1}, [(TOKEN, 0)] * 5),
        ("deepseek2", {"attention.key_length_mla": 8}, [(TOKEN // 2, 0)] * 6),
        ("glm-dsa", {"attention.indexer.key_length": 128}, [(TOKEN + 256, 0)] * 6),
        ("bert", {}, [(0, 0)] * 6),
    ],
)
def test_tokens_and_state(architecture, settings, layers):
    cache = shape(architecture, settings).cache
    assert [(each.token_bytes, each.state_bytes) for each in cache] == layers


def test_an_unknown_architecture_errs_high_and_says_so():
    assert not shape("gemma3", {}).notes
    cache = shape("novel", SSM | {WINDOW: 9, PATTERN: 2}).cache
    assert {each[:3] for each in cache} == {(TOKEN, None, STATE)}
    result = cli("place", "--node=a=1GB", "--model=m.gguf", "--context=99")
    assert "'novel' is unknown" in result.stdout


def test_a_setting_that_is_no_count():
    with pytest.raises(InputError, match=r"1\.5 for gemma3\.attention\.sliding_window, which"):
        shape("gemma3", {WINDOW: 1.5})


def test_a_header_needs_none_of_the_weights():
    whole = Path(write_model("llama")).read_bytes()
    header = read_header(io.BytesIO(whole[:60_000]), len(whole), "m")
    assert header.tensors["token_embd.weight"] == ("F16", (2000, 256), 2000 * 256 * 2)


@pytest.mark.parametrize("tied", [False, True])
def test_embeddings_stay_on_the_host_and_a_gpu_holds_a_head_of_its_own(tied):
    wish = "--model", write_model("llama", tied=tied), "--node"
    on_gpu, on_cpu = (plan(*wish, node)["weights_bytes"] for node in ("a/cuda:0=1GB", "a=1GB"))
    assert on_cpu - on_gpu == (0 if tied else 2000 * 256 * 2)


def test_the_host_of_a_gpu_also_holds_the_inputs_and_the_mask():
    wish = "--model", write_model("llama", width=4096, words=1024), "--context=8192"
    # The embeddings take 8 MiB, and the buffer 24.
    assert "and 32.0 MiB in the host's RAM" in cli("place", *wish, "--node=a/cuda:0=1GB").stdout
    assert "host's RAM" not in cli("place", *wish, "--node=a=1GB").stdout


def test_only_the_last_gpu_needs_room_for_logits():
    wish = "--model", write_model("llama", words=20_000, width=1024), "--context=512", "--node"
    alone = plan(*wish, "a/cuda:0=1GB")
    split = plan(*wish, *(f"a/cuda:{n}={alone['needed_bytes'] - 1}B" for n in range(2)))
    logits = 512 * 20_000 * 4
    assert logits < alone["working_bytes"] < split["working_bytes"] < 2 * logits
