"""States from files: our own, and exo's."""

import json
import math
import os
import time
from pathlib import Path

import pytest

from support import GIB, assert_one_clear_line, cli
from support.clusters import gpu, layout, node, nodes, plan, saved, statuses


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_saved_state_loads_as_it_was_saved(encoding):
    stale = node("é", status="stale", devices=[gpu(GIB)]) | {"age_seconds": 40, "reason": "silent"}
    text = cli("cluster", *saved(node("a", time=0), stale), "--node", "t=1GiB", "--json").stdout
    Path("again.json").write_text(text, encoding, newline="\r\n")
    assert cli("cluster", "--state", "again.json", "--json").stdout == text
    assert statuses("--state", "again.json") == {"t": "ok", "a": "ok", "é": "stale"}
    assert plan("--state", "again.json", "--size=1TB", "--layers=1", "--on=cpu")["offered"][0] == {
        "node": "t",
        "device": "cpu",
        "capacity_bytes": GIB,
    }


def test_a_snapshot_on_standard_input_is_a_cluster_of_one():
    assert list(statuses("--state", "-", input=cli("snapshot", "--json").stdout).values()) == ["ok"]


def test_nodes_and_gpus_count_once_and_a_silent_node_is_stale():
    cards = [gpu(80 * GIB, n) for n in range(4)]
    ranks = [
        node(name, devices=cards, status="stale" if name == "c" else "ok") for name in "abc" * 4
    ]
    result = cli("cluster", *saved(*ranks))
    assert result.stdout.splitlines()[-2:] == [
        "3 nodes and 12 GPUs: 2 ok, 1 stale",
        "Free on those that are ok: 64.0 GiB of RAM and 640 GiB of GPU memory",
    ]
    assert len(result.stderr.splitlines()) == 3


def test_an_old_file_is_said_to_be_old():
    state = saved(node("a"))
    assert "was saved" not in cli("cluster", *state).stdout
    os.utime("state.json", (time.time() - 3 * 86400,) * 2)
    place, note = ("place", *state, "--size=1GB", "--layers=1"), "state.json was saved 3 d 0 h ago"
    assert note in cli(*place).stdout
    assert note in cli(*place, "--json").stderr
    assert note in cli(*place, "--emit=vllm").stderr


@pytest.mark.parametrize(
    "entry",
    [
        node("a", free=999 * GIB),
        node("a", metrics={}),
        node("a", status="\ud800"),
        node("a") | {"age_seconds": math.nan},
    ],
)
def test_an_impossible_entry_is_unknown(entry):
    assert (
        "2 nodes: 1 ok, 1 unknown" in cli("cluster", *saved(entry, node("b", status=" OK"))).stdout
    )


@pytest.mark.parametrize(
    "words",
    [
        ["a=1GiB b=2GiB"],
        ["a=1", "GiB", "b = 2 GiB;"],
        ["a=1 G, b=2G", "a=9G"],
        ["a=1GiBytes,b=2Gi"],
    ],
)
def test_nodes_as_people_type_them(words):
    found = {name: each["snapshot"]["metrics"] for name, each in nodes("--node", *words).items()}
    assert found == {name: {"job.memory.headroom_bytes": n * GIB} for n, name in enumerate("ab", 1)}


def test_a_typed_gpu_counts_once():
    [found] = nodes("--node", "a/cuda:0=1GB", "a/CUDA:0=1GB", "a/cuda:00=1GB").values()
    assert len(found["snapshot"]["devices"]) == 1


def test_a_bad_entry_is_named_and_the_rest_count():
    bad = [5, {"node": "b", "status": "fine"}, {"node": "c", "status": "ok"}, node("d", metrics=[])]
    state = saved(*bad, node("e", free=-1), node("a"))
    assert list(statuses(*state).values())[:4] == ["unknown"] * 4
    found = plan(*state, "--size=1GB", "--layers=1")
    assert layout(found) == [("a", "cpu", 1)]
    assert [each["node"] for each in found["excluded"]] == ["entry 1", "b", "c", "d", "e"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "it is empty"),
        ('{"nodes": [', "line 1"),
        ("[]", "lists no nodes"),
        ('{"format": 2}', "upgrade"),
    ],
)
def test_a_file_that_is_no_state(content, words):
    Path("state.json").write_text(content)
    assert_one_clear_line(cli("cluster", "--state", "state.json"), "state.json", words)


@pytest.mark.parametrize(
    ("path", "words"), [("/dev/zero", "limit of 64.0 MiB"), ("none", "No such"), (".", "directory")]
)
def test_a_path_that_is_no_state(path, words):
    assert_one_clear_line(cli("cluster", "--state", path), words)


def memory(total, available):
    return {"ramTotal": {"inBytes": total * GIB}, "ramAvailable": {"inBytes": available * GIB}}


def test_exos_state():
    names = {"A": "Studio", "B": "Mini", "C": "Mini", "D": "Unknown"}
    seen = {"A": "00.365318", "B": "00", "C": "20.1", "D": "21"}
    state = {
        "lastSeen": {key: f"2026-08-10T09:30:{at}Z" for key, at in (seen | {"A": "20.5"}).items()},
        "nodeMemory": {"A": memory(24, 8), "B": memory(16, 9), "C": memory(0, 0)},
        "nodeIdentities": {key: {"friendlyName": name} for key, name in names.items()},
        "topology": {"nodes": list(names), "connections": {}},
    }
    Path("exo.json").write_text(json.dumps(state))
    found = nodes("--state", "exo.json")
    assert {name: (each["status"], each["age_seconds"]) for name, each in found.items()} == {
        "Studio": ("ok", 0.5),
        "Mini (B)": ("stale", 21),
        "Mini (C)": ("unknown", 0.9),
        "D": ("unknown", 0),
    }
    assert found["Studio"]["snapshot"]["metrics"]["job.memory.headroom_bytes"] == 8 * GIB


def test_exos_older_state():
    profiles = {"A": {"memory": memory(24, 8), "friendlyName": "Studio"}}
    state = {"nodeProfiles": profiles, "topology": {"nodes": [{"nodeId": "A"}, {"nodeId": "B"}]}}
    Path("exo.json").write_text(json.dumps(state))
    assert statuses("--state", "exo.json") == {"Studio": "ok", "B": "unknown"}


def test_a_failed_driver_that_is_given_only_by_its_code():
    state = saved(node("a", missing_codes={"devices": "failed"}))
    [excluded] = plan(*state, "--size=1GB", "--layers=1")["excluded"]
    assert excluded["reason"] == "its GPUs are unknown: their driver fails"


def test_a_faulty_card_without_an_index_is_named_by_its_id():
    lost = gpu(GIB, id="GPU-5e1c", metrics={"health.lost": 1}) | {"index": None}
    assert "a: GPU-5e1c is lost" in cli("cluster", *saved(node("a", devices=[lost]))).stdout
