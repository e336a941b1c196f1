"""Input that is within its limit in bytes, but would take far more memory or time to decode."""

import json
import struct
from pathlib import Path
from unittest import mock

import msgspec
import pytest

import runvitals
from runvitals.core.documents import parse_json
from runvitals.core.errors import InputError
from runvitals.placement.model_files import read_model
from runvitals.recording.reader import parse_line

from support import GIB, assert_one_clear_line, cli
from support.clusters import gpu, node, nodes, saved, write_safetensors
from support.parsers import answering, prometheus_reply
from support.streams import MadeUp

EMPTY_OBJECTS = b'{"nodes":[' + b"{}," * 1_000_000 + b"{}]}"
NUMBERS = b'{"nodes":[' + b"0," * 4_000_000 + b"0]}"
REFUSAL = "has over 4 million values, or a million objects and lists"


@pytest.mark.parametrize(
    "content",
    [EMPTY_OBJECTS, NUMBERS, EMPTY_OBJECTS.decode().encode("utf-16")],
    ids=["objects", "numbers", "utf-16"],
)
def test_a_state_of_too_many_values(content):
    Path("state.json").write_bytes(content)
    assert_one_clear_line(cli("cluster", "--state", "state.json"), "state.json", REFUSAL)


def test_too_many_values_on_standard_input():
    assert_one_clear_line(cli("cluster", "--state", "-", input=EMPTY_OBJECTS.decode()), REFUSAL)


def test_too_many_values_from_prometheus():
    with answering(EMPTY_OBJECTS):
        assert_one_clear_line(cli("cluster", "--prometheus=127.0.0.1:9"), REFUSAL, exit_code=1)


@pytest.mark.parametrize(
    "state",
    [
        {"nodes": [{}] * 100_001},
        {"nodeMemory": {}, "topology": {"nodes": [*map(str, range(100_001))]}},
    ],
    ids=["saved", "exo"],
)
def test_a_state_of_too_many_nodes(state):
    Path("state.json").write_text(json.dumps(state))
    assert_one_clear_line(cli("cluster", "--state", "state.json"), "lists 100001 nodes")


def test_a_node_of_too_many_devices_costs_only_itself():
    found = nodes(*saved(node("a", devices=[{}] * 1001), node("b")))
    assert ("over 1000 devices" in found["a"]["reason"], found["b"]["status"]) == (True, "ok")

    reply = json.loads(prometheus_reply({"a": GIB, "b": GIB}))
    series = reply["data"]["result"]
    card = next(each for each in series if "kind" in each["metric"])
    series += [card | {"metric": card["metric"] | {"device": str(n)}} for n in range(1000)]
    with answering(json.dumps(reply).encode()):
        found = nodes("--prometheus=127.0.0.1:9")
    assert ("over 1000 devices" in found["a"]["reason"], found["b"]["status"]) == (True, "ok")


def test_a_state_of_thousands_of_nodes_opens():
    cards = [gpu(GIB, index) for index in range(8)]
    assert len(nodes(*saved(*(node(f"n{n}", devices=cards) for n in range(2000))))) == 2000


def test_running_out_of_memory_is_one_line():
    with mock.patch("runvitals.cli.cluster.read_cluster", side_effect=MemoryError):
        assert_one_clear_line(cli("cluster", "--state=a"), "not enough memory", exit_code=1)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (r"\ud83d\ude00", "\U0001f600"),
        (r"\uD83D\ud83d\uDE00\ude00", "\ufffd\U0001f600\ufffd"),
        (r"\\ud83d\ude00", "\\ud83d\ufffd"),
        (r"\\\ud83d\\ude00\\", "\\\ufffd\\ude00\\"),
    ],
)
def test_only_half_a_character_is_replaced(written, read):
    assert parse_json(f'"{written}"'.encode(), "") == read


@pytest.mark.parametrize("name", ["config.json", "a.safetensors.index.json", "a.safetensors"])
def test_a_models_file_of_too_many_values(name):
    length = struct.pack("<Q", len(EMPTY_OBJECTS)) * name.endswith(".safetensors")
    Path(name).write_bytes(length + EMPTY_OBJECTS)
    with pytest.raises(InputError, match=REFUSAL):
        read_model(name)


def test_a_model_of_too_many_files():
    write_safetensors(path := "m/model-00001-of-020000.safetensors", {"h.0.w": [8]})
    with pytest.raises(InputError, match="names 20000 files"):
        read_model(path)


def test_a_tensor_of_too_long_a_name():
    write_safetensors("m/model.safetensors", {"h.0.w": [8], "a.0." * 251: [8]})
    with pytest.raises(InputError, match="name is over 1000 characters"):
        read_model("m")


def test_a_gguf_of_too_many_values():
    """Its one setting is an array of 51 arrays, each of 10,000 bytes."""
    header = b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"a", 9, 9, 51)
    Path("m.gguf").write_bytes(header + (struct.pack("<IQ", 0, 10_000) + bytes(10_000)) * 51)
    with pytest.raises(InputError, match="over 500000 values"):
        read_model("m.gguf")


@pytest.mark.parametrize("joined", [1, 100])
def test_a_recordings_line_of_too_many_values_is_skipped_as_damaged(joined):
    MadeUp().samples(GIB, GIB).end()
    [file] = Path("out").iterdir()
    words = {"kind": "last_words", "t": 1, "lines": [""] * (4_000_000 // joined)}
    file.write_bytes(file.read_bytes() + msgspec.json.encode(words) * joined + b"\n")
    [[stream]] = runvitals.load("out").attempts
    assert (stream.rollup.samples, stream.rollup.history.last_words) == (2, None)
    assert "1 damaged line" in cli("report", "out").stdout


@pytest.mark.parametrize(("columns", "is_read"), [(2, True), (2001, False)])
def test_a_block_whose_lone_values_stand_for_too_many(columns, is_read):
    table = {"of": "sample", "t": 1, "figures": {"time": 1, "values": [0] * columns}}
    block = {"kind": "block", "order": [1] * 2000, "others": [], "tables": [table]}
    assert len(parse_line(msgspec.json.encode(block)) or []) == 2000 * is_read
