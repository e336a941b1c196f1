"""Models on the Hub, through its real client and a server of our own."""

import json
import os
import shutil
import sys
import threading
from pathlib import Path

import gguf
import numpy
import pytest
from huggingface_hub import constants, file_download

from runvitals.placement import model_files
from runvitals.placement.hub_names import parse_hub_name

from support import PATIENCE_SECONDS, assert_one_clear_line, cli, cli_process
from support.clusters import free_port, plan, write_checkpoint, write_safetensors
from support.hub import COMMIT, Hub

CONFIG = {"num_hidden_layers": 4, "hidden_size": 64, "num_attention_heads": 8}
NODE = "--node", "a=100GB"


@pytest.fixture
def hub(monkeypatch, caplog):
    """The client reads its variables once, on import, so this process also needs them patched."""
    server, home = Hub(), Path("home").absolute()
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("DO_NOT_TRACK")
    for name, value in {"HF_ENDPOINT": server.url, "HF_HOME": home, "no_proxy": "*"}.items():
        monkeypatch.setenv(name, str(value))
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_DEBUG": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
        "HF_HUB_OFFLINE": False,
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_DOWNLOAD_TIMEOUT": PATIENCE_SECONDS,
    }.items():
        monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(file_download, name, value, raising=False)  # older clients copy them
    caplog.set_level("WARNING", "huggingface_hub")
    yield server
    server.close()


def write_model(parts=1, experts=1):
    """Of 4 GiB."""
    each = [2**29 // experts]
    shapes = {f"model.layers.{n}.experts.{e}.w": each for n in range(4) for e in range(experts)}
    return write_checkpoint(shapes, CONFIG, parts)


def write_gguf(name, values, words=2, **options):
    Path("m", name).parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(Path("m", name), "llama", **options)
    writer.add_block_count(3), writer.add_token_list([f"{n:040}" for n in range(words)])
    for n in range(3):
        writer.add_tensor(f"blk.{n}.attn_q.weight", numpy.zeros(values, "f2"))
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()


def fill_cache():
    folder = Path("home/hub/models--org--name")
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text(COMMIT)
    shutil.copytree("m", folder / "snapshots" / COMMIT, copy_function=os.link)


def read_model(name):
    """Whatever is the same on disk and on the Hub."""
    return model_files.read_model(name)._replace(file=None, hub=None)


def refusal(name, *flags):
    return cli("place", *NODE, "--model", name, *flags)


@pytest.mark.parametrize(("parts", "experts"), [(1, 1), (4, 1), (1, 3700)])
def test_only_headers_are_fetched_and_they_say_what_the_files_do(hub, parts, experts):
    files = write_model(parts, experts)
    assert read_model("org/name") == read_model("m")
    for name in files:
        with open(f"m/{name}", "rb") as file:
            header = int.from_bytes(file.read(8), "little")
        assert header < hub.sent[name] < min(header + 200_000, 2_000_000)


def test_shards_are_fetched_at_once(hub):
    together = threading.Barrier(3, timeout=PATIENCE_SECONDS)
    later = [f"/store/{name}" for name in write_model(parts=4)[1:]]
    hub.before = lambda path: together.wait() * 0 if path in later else None
    assert sum(read_model("org/name").weights) == 2**32


def test_the_command_heeds_the_clients_variables_and_sends_no_telemetry(hub, monkeypatch):
    write_model()
    hub.token = "hf_secret"
    monkeypatch.setenv("HF_TOKEN", hub.token)
    result = cli_process("place", *NODE, "--model", "org/name@v1", "--timeout", PATIENCE_SECONDS)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("org/name (4 layers")
    assert [path for path, _ in hub.requests] == [
        "/api/models/org/name/revision/v1",
        f"/org/name/resolve/{COMMIT}/model.safetensors",
        "/store/model.safetensors",
        f"/org/name/resolve/{COMMIT}/config.json",
        "/store/config.json",
    ]
    for path, headers in hub.requests:
        assert ("Authorization" in headers) != path.startswith("/store/")
        assert not any(word in headers["User-Agent"] for word in ("torch", "agent"))


@pytest.mark.parametrize(
    ("text", "revision", "path", "tag"),
    [
        ("o/n", "main", "", None),
        ("o/n/", "main", "", None),
        ("o/n:Q4_K_M", "main", "", "Q4_K_M"),
        ("hf.co/o/n:Q4_K_M", "main", "", "Q4_K_M"),
        ("o/n@v1.0:Q8_0", "v1.0", "", "Q8_0"),
        ("o/n:Q8_0@v1", "v1", "", "Q8_0"),
        ("o/n@refs/pr/7", "refs/pr/7", "", None),
        ("o/n/sub/f.gguf@v1", "v1", "/sub/f.gguf", None),
        ("hf://o/n@refs/pr/7/f.gguf", "refs/pr/7", "/f.gguf", None),
        ("https://huggingface.co/o/n?library=transformers", "main", "", None),
        ("https://huggingface.co/o/n/tree/refs%2Fpr%2F7", "refs/pr/7", "", None),
        ("https://huggingface.co/o/n/resolve/v1/a%20b.gguf?download=true", "v1", "/a b.gguf", None),
    ],
)
def test_names(text, revision, path, tag):
    assert parse_hub_name(text) == ("o/n", revision, f"o/n{path}", tag)


@pytest.mark.parametrize(
    "text",
    ["gpt2", "./org/name", "/org/name", "~/org/name", "m/typo", "org/name@..", "http://x/org/name"],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, text):
    write_model()
    assert_one_clear_line(refusal(text), "is no file or folder")
    assert not hub.requests


def test_a_local_path_wins_unless_the_hub_is_named(hub):
    write_model()
    write_safetensors("org/x", {})
    write_safetensors("org/name/model.safetensors", {"layers.0.w": [1]})
    assert (read_model("org/name").weights, hub.requests) == ([2], [])
    assert len(read_model("hf://org/name").weights) == 4
    assert len(read_model(f"{hub.url}/org/name/blob/main/config.json").weights) == 4


@pytest.mark.parametrize("root", ["org/name", "m"])
def test_a_gguf_file_is_chosen_by_its_tag_or_name(hub, root):
    for values, tag in enumerate(["Q4_K", "Q4_K_M", "F16", "BF16"], 1):
        write_gguf(f"m-{tag}.gguf", 16 * values)
    write_gguf("mmproj-m-F16.gguf", 160)
    for values, choice in enumerate([":Q4_K", ":q4_k_m", ":F16", "/m-BF16.gguf"], 1):
        assert read_model(root + choice).weights == [32 * values] * 3
    choices = f"{root}:BF16, of BF16, F16, Q4_K, Q4_K_M"
    assert_one_clear_line(refusal(root), "several models", choices)
    assert_one_clear_line(refusal(f"{root}:Q9"), "no GGUF file for Q9", choices)


def test_the_commands_to_paste_name_the_model_as_their_engines_do(hub):
    wish = "place", "--node", "a/cuda:0=100GB", "--model"
    write_gguf("Q8_0/m-Q8_0.gguf", 16, split_max_tensors=2)
    result = cli(*wish, "hf.co/org/name:Q8_0", "--emit", "llama.cpp")
    assert "--hf-repo org/name --hf-file Q8_0/m-Q8_0-00001-of-00002.gguf " in result.stderr
    write_model(parts=2)
    result = cli(*wish, "hf://org/name@v1", "--emit", "vllm")
    assert "vllm serve org/name --revision v1 " in result.stderr
    assert json.loads(cli(*wish, "org/name", "--emit", "accelerate").stdout)["model.layers.3"] == 0


def test_a_split_gguf_in_a_subfolder_with_a_long_vocabulary(hub):
    write_gguf("Q8_0/m-Q8_0.gguf", 2**21, words=15_000, split_max_tensors=1)
    write_gguf("m-Q2_K.gguf", 16)
    assert read_model("org/name:Q8_0").weights == [2**22] * 3
    first, *others = (count for _, count in sorted(hub.sent.items()))
    assert 720_000 < first < 2 * 720_000 and others == [2**17] * 2
    assert read_model("org/name/Q8_0") == read_model("m/Q8_0")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("org/nome", "is no file or folder, and the Hub has no such model"),
        ("org/name@v2", "no such branch, tag or commit"),
        ("org/name/other.gguf", "'org/name/other.gguf' is no file or folder"),
        ("org/name", "it is gated; ask for access on its page, and set HF_TOKEN"),
    ],
)
def test_a_missing_or_gated_model(hub, name, words):
    write_model(parts=4)
    hub.token = "hf_secret"
    assert_one_clear_line(refusal(name), words)
    assert len(hub.requests) <= 2 and not hub.sent


@pytest.mark.parametrize("stage", ["/api/", "/store/"])
def test_a_server_that_does_not_answer(hub, stage):
    write_model()
    hub.before = lambda path: hub.closing.wait() * 503 if path.startswith(stage) else None
    assert_one_clear_line(refusal("org/name", "--timeout", 0.2), "did not answer within 0.2 s")


@pytest.mark.parametrize("status", [429, 503])
def test_a_server_that_refuses_is_asked_once(hub, status):
    hub.before = lambda path: status
    assert_one_clear_line(refusal("org/name"), f"{hub.url} answered {status}")
    assert len(hub.requests) == 1


def test_a_server_that_ignores_ranges_is_not_left_to_send_the_weights(hub):
    write_model(parts=4)
    hub.heeds_ranges = False
    assert_one_clear_line(refusal("org/name"), "00001-of-00004.safetensors", "ignores ranges")
    hub.close()
    assert hub.sent.total() < 2**26  # what the sockets' buffers take, of a GiB


@pytest.mark.parametrize("length", [0, 20, 2**20])
def test_a_truncated_file(hub, length):
    os.truncate(f"m/{write_model()[0]}", length)
    assert_one_clear_line(refusal("org/name"), "org/name/model.safetensors is truncated")


def test_offline_the_cache_answers(hub, monkeypatch):
    write_model(parts=2)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_one_clear_line(refusal("org/name"), "local cache", "HF_HUB_OFFLINE")
    fill_cache()
    assert read_model("org/name") == read_model(f"org/name@{COMMIT}") == read_model("m")
    assert_one_clear_line(refusal("org/name@v1"), "local cache")
    assert not hub.requests


def test_the_cache_stands_in_for_a_hub_that_cannot_be_reached(hub, monkeypatch, caplog):
    write_model()
    monkeypatch.setattr(constants, "ENDPOINT", f"http://me:secret@127.0.0.1:{free_port()}")
    result = refusal("org/name")
    assert_one_clear_line(result, "cannot be asked")
    fill_cache()
    assert read_model("org/name") == read_model("m")
    assert "local cache's copy" in caplog.text and "secret" not in caplog.text + result.stderr


def test_a_token_that_cannot_be_sent_is_not_shown(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_sec\x0bret")
    result = refusal("org/name")
    assert_one_clear_line(result, "the token")
    assert "hf_sec" not in result.stderr


def test_a_token_in_a_url_is_neither_shown_nor_sent(hub):
    result = refusal(f"{hub.url}/org/name".replace("//", "//me:hf_secret@"))
    assert_one_clear_line(result, f"'{hub.url}/org/name' is no file or folder", "ORG/NAME")
    assert "hf_secret" not in result.stderr and not hub.requests


def test_without_the_client(monkeypatch):
    monkeypatch.delitem(sys.modules, "runvitals.placement.hub", raising=False)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert_one_clear_line(refusal("org/name"), "no file or folder", "install runvitals[hub]")


def test_pickles_are_never_fetched_and_their_config_needs_transformers(hub, monkeypatch):
    Path("m").mkdir()
    Path("m/config.json").write_text(json.dumps(CONFIG | {"model_type": "llama"}))
    Path("m/pytorch_model.bin").write_bytes(b"weights")
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert_one_clear_line(refusal("org/name"), "transformers is not installed", "[train]", "--size")
    assert list(hub.sent) == ["config.json"]


def test_an_adapter_is_not_taken_for_the_model():
    write_safetensors("m/adapter_model.safetensors", {"layers.0.lora_A.weight": [8]})
    assert_one_clear_line(refusal("m"), "only an adapter", "m/adapter_model.safetensors")
    assert read_model("m/adapter_model.safetensors").weights == [16]


def test_without_a_cluster_a_model_is_planned_for_this_machine(monkeypatch):
    write_safetensors("m/model.safetensors", {"layers.0.w": [1]})
    monkeypatch.setenv("RUNVITALS_NODE", "here")
    [shard] = plan("--model", "m", "--on", "cpu", "--reserve", 0)["shards"]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert shard["node"] == "here" and 0 < shard["capacity_bytes"] < memory
