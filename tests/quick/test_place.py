"""`runvitals place`: capacities, refusals and the forms of a plan."""

import bisect
import itertools
import json

import pytest

from runvitals.core.errors import InputError
from runvitals.core.sizes import parse_size

from support import GIB, assert_one_clear_line, cli
from support.clusters import gpu, layout, node, plan, saved

GB = 10**9


def model(size, layers, *more):
    return "--size", size, "--layers", layers, *more


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (
            ["40GiB", "40G", "40Gi", "40 g", " 40\u00a0gib ", "40 gibibytes", "'40G'", "+40.G"],
            40 * GIB,
        ),
        (
            ["40GB", "40 gb", "40Gb", "40 gigabytes", "40000MB", "4e10B", ".04TB", "40_000_000kB"],
            40 * GB,
        ),
        (["7.9Gi"], int(7.9 * GIB)),
        (["0", "0B", "0.0 GB"], 0),
        (["512 bytes", "0.5k"], 512),
    ],
)
def test_sizes_as_people_type_them(texts, expected):
    assert [parse_size(text) for text in texts] == [expected] * len(texts)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("40", "no unit"),
        ("7B", "parameters"),
        ("1,500GB", "ambiguous"),
        ("7,9Gi", "ambiguous"),
        ("1.000.000kB", "ambiguous"),
        ("4 0GB", "ambiguous"),
        ("-4GB", "negative"),
        ("40gigs", "unknown unit"),
        ("1e30GB", "limit"),
        *((text, "not a size") for text in ("", "GB", "nanGB", "10%", "9" * 5000 + "GB")),
    ],
)
def test_a_size_that_is_unclear_says_why(text, words):
    with pytest.raises(InputError, match=words):
        parse_size(text)


def test_typed_sizes_have_no_reserve_and_the_table_has_a_bar_for_each():
    arguments = "--node", "a=40GiB,b=7.9Gi", "--node", "[bold]c\x1b = 7.9 G", *model("52GiB", 52)
    assert [count for _, _, count in layout(plan(*arguments))] == [38, 7, 7]
    lines = cli("place", *arguments).stdout.splitlines()
    assert lines[3].split()[:3] == ["a", "cpu", "0-37"]
    assert lines[3].endswith("[###################.]  95%")
    assert lines[5].startswith("[bold]c\\x1b ")


def test_measured_memory_has_a_default_reserve():
    state = saved(node("a", 100 * GIB, [gpu(4 * GIB), gpu(80 * GIB, 1)]))
    offered = [plan(*state, *model("1TB", 9, "--on", on))["offered"] for on in ("cpu", "gpu")]
    assert [[each["capacity_bytes"] / GIB for each in places] for places in offered] == [
        [90],
        [3, 72],
    ]
    assert plan(*state, *model("100GiB", 9, "--on", "cpu", "--reserve", "0"))["fits"]


def test_an_even_split_tops_out_and_a_pipeline_is_offered():
    found = plan("--node", "a=100GB", "b=75GB", *model("160GB", 80, "--parallel", "tensor"))
    assert (found["fits"], found["short_bytes"], found["shards"]) == (False, 10 * GB, [])
    assert found["would_fit"] == ["a pipeline (--parallel pipeline)", "a model of up to 140 GiB"]
    found = plan(
        "--node", "a=100GB", "b=75GB", "c=1GB", *model("150GB", 80, "--parallel", "tensor")
    )
    assert [(s["node"], s["end_layer"], s["bytes"]) for s in found["shards"]] == [
        ("a", 80, 75 * GB),
        ("b", 80, 75 * GB),
    ]


def test_a_gpus_shard_is_never_planned_against_ram():
    found = plan(*saved(node("a", 32 * GB, [gpu(11.5 * GB)])), *model("20GB", 20, "--reserve", "0"))
    assert (found["short_bytes"], found["would_fit"][0]) == (8.5 * GB, "CPU memory (--on cpu)")
    unread = gpu(None, missing={"memory.free_bytes": "NVML: GPU is lost"})
    broken = {"devices": "nvml: Driver/library version mismatch"}
    for entry, reason in [
        (node("a", devices=[unread]), "lost"),
        (node("a", missing=broken), "mismatch"),
    ]:
        found = plan(*saved(entry), *model("20GB", 20))
        [excluded] = found["excluded"]
        assert (found["fits"], "unknown" in excluded["reason"]) == (False, True)
        assert reason in excluded["reason"]


@pytest.mark.parametrize(("size", "fits"), [("19GiB", False), ("17GiB", True)])
def test_unified_memory_counts_once_and_up_to_metals_limit(size, fits):
    metal = gpu(20 * GIB, kind="mps", unified=True, limit=int(17.76 * GIB))
    state = saved(node("mac", 20 * GIB, [metal, gpu(20 * GIB, 1, unified=True)]))
    found = plan(*state, *model(size, 10, "--reserve", "0"))
    assert layout(found) == [("mac", "mps", 10)] * fits


def test_a_refusal_lists_each_node_and_names_the_silent_one():
    silent = {"node": "c", "status": "stale", "reason": "silent for 40 s"}
    arguments = (
        *saved(node("a", 16 * GB), node("b", 12 * GB), silent),
        *model("40GB", 40, "--reserve", "0"),
    )
    found = plan(*arguments)
    assert (found["short_bytes"], [each["node"] for each in found["offered"]]) == (
        12 * GB,
        ["a", "b"],
    )
    assert found["excluded"] == [{"node": "c", "reason": "stale: silent for 40 s"}]
    assert found["would_fit"] == [
        "11.2 GiB more on a",
        "5.6 GiB more in each of 2 places",
        "its first 28 layers, of 40",
    ]
    result = cli("place", *arguments)
    for words in ("11.2 GiB short", "a: 14.9 GiB", "b: 11.2 GiB", "c: stale"):
        assert words in result.stdout


def test_each_gpu_is_a_place_and_auto_never_mixes():
    cards = [gpu(24 * GIB, n) for n in range(4)]
    large = [node(name, devices=[gpu(48 * GIB)]) for name in "bc"]
    state = saved(node("a", devices=cards), *large, node("ram", 400 * GIB))
    found = plan(*state, *model("80GiB", 80, "--reserve", "0"))
    assert layout(found) == [("a", f"cuda:{n}", 20) for n in range(4)]
    assert found["excluded"] == [{"node": "ram", "reason": "it has no GPU"}]
    assert layout(plan(*state, *model("80GiB", 80, "--on", "cpu"))) == [("ram", "cpu", 80)]
    assert len(plan(*state, *model("8GiB", 8, "--max-memory", "2GiB"))["shards"]) == 4


def emitted(form, *sizes, more=()):
    cards = (f"a/cuda:{n}={size}GiB" for n, size in enumerate(sizes))
    result = cli("place", "--node", *cards, *model("52GiB", 52, "--emit", form, *more))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_the_settings_for_vllm_and_llama_cpp():
    assert emitted("vllm", 40, 7.9, 7.9) == "VLLM_PP_LAYER_PARTITION=38,7,7"
    assert emitted("vllm", 1, 30, 30) == "CUDA_VISIBLE_DEVICES=1,2 VLLM_PP_LAYER_PARTITION=26,26"
    assert emitted("vllm", 30, 30, more=["--parallel=tensor"]).endswith("--tensor-parallel-size 2")
    assert emitted("llama.cpp", 1, 30, 30) == "--device CUDA1,CUDA2 --tensor-split 26,27"
    # llama.cpp gives layer n of 52 to the first device whose running share is over n / 53.
    split = [
        *itertools.accumulate(json.loads(f"[{emitted('llama.cpp', 40, 7.9, 7.9).split()[1]}]"))
    ]
    devices = [bisect.bisect([each / split[-1] for each in split], n / 53) for n in range(52)]
    assert list(map(devices.count, range(3))) == [38, 7, 7]


def test_a_setting_for_several_nodes_says_which_gpus_each_uses():
    cards = (f"{name}/cuda:{n}={size}GiB" for name in "ab" for n, size in enumerate([1, 24, 24]))
    result = cli("place", "--node", *cards, *model("80GiB", 40, "--emit", "vllm"))
    assert result.stdout == "VLLM_PP_LAYER_PARTITION=10,10,10,10\n"
    for rank, (name, line) in enumerate(zip("ab", result.stderr.splitlines(), strict=True)):
        assert line.startswith(f"runvitals: on {name}: CUDA_VISIBLE_DEVICES=1,2 ")
        assert f"--node-rank {rank}" in line


def test_a_tensor_plan_takes_the_fewest_nodes():
    sizes = {"a": [40, 40], "b": [41, 41], "c": [42, 42], "d": [43, 1]}
    cards = (f"{name}/cuda:{n}={own[n]}GiB" for name, own in sizes.items() for n in range(2))
    found = plan("--node", *cards, *model("150GiB", 75, "--parallel", "tensor"))
    assert [shard["node"] for shard in found["shards"]] == list("bbcc")


def test_advice_is_rounded_up_and_only_places_that_can_hold_a_layer_count():
    found = plan("--node", "a=10GiB", "b=10GiB", *model("25.04GiB", 1))
    assert (found["would_fit"], found["short_bytes"]) == (["15.1 GiB more on a"], int(15.04 * GIB))


def test_no_setting_is_printed_for_a_refusal():
    result = cli("place", "--node", "a=1GB", *model("2GB", 2, "--emit", "vllm"))
    assert_one_clear_line(result, "does not fit", exit_code=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--size 1GB --layers 1", "name a cluster"),
        ("--node a=1GB --size 1GB", "both --size and --layers"),
        ("--node a=1GB --model m --size 1GB", "either --model"),
        ("--node a=1GB --size 52 --layers 1", "'52' has no unit"),
        ("--node a=40 --size 1GB --layers 1", "node a: '40' has no unit"),
        ("--node 40GB --size 1GB --layers 1", "not NAME=SIZE"),
        ("--node a=1GB --size 1GB --layers 0", "from 1 to 10000"),
        ("--node a=1GB --size 1GB --layers 999999999999", "from 1 to 10000"),
        ("--node a=1GB --size 1GB --layers 1 --context 8", "needs a --model"),
        ("--node a=1GB --size 1GB --layers 1 --batch 8", "needs --context"),
        ("--node a=1GB --size 1GB --layers 1 --emit accelerate", "safetensors --model"),
        ("--node a=1GB --model gpt2", "a model on the Hub is ORG/NAME"),
    ],
)
def test_bad_arguments(arguments, words):
    assert_one_clear_line(cli("place", *arguments.split()), words)
