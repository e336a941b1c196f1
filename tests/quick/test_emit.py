"""Settings that reproduce a plan."""

import json
import shlex

import pytest

from support import GIB, MIB, assert_one_clear_line, cli
from support.clusters import node, plan, saved, write_safetensors
from support.gguf_models import write_model

SIZE = "--size=40GiB", "--layers=40", "--reserve=0"


def card(uuid, index, free, total=80 * GIB, kind="cuda"):
    metrics = {"memory.free_bytes": free, "memory.total_bytes": total}
    device = {"id": uuid, "kind": kind, "index": index, "name": "A GPU", "unified": False}
    return device | {"metrics": metrics, "missing": {}}


def cluster(**nodes):
    """Each node has GPUs with so many GiB free, named GPU-a0, GPU-a1 and so on."""
    cards = {
        name: [card(f"GPU-{name}{n}", n, int(free * GIB)) for n, free in enumerate(own)]
        for name, own in nodes.items()
    }
    return saved(*(node(name, devices=own) for name, own in cards.items()))


def emitted(form, *arguments):
    """The line, and the commands for each node."""
    result = cli("place", *arguments, "--emit", form)
    assert result.returncode == 0, result.stderr
    lines = (line.partition("runvitals: on ")[2] for line in result.stderr.splitlines())
    return result.stdout.strip(), list(filter(None, lines))


def checkpoint():
    """Of 40 layers, each of 1 GiB."""
    shapes = {f"model.layers.{n}.mlp.weight": [2**14, 2**15] for n in range(40)}
    write_safetensors("m/model.safetensors", shapes)
    config = {"model_type": "llama", "hidden_size": 64, "num_attention_heads": 8}
    with open("m/config.json", "w") as file:
        json.dump(config, file)
    return "--model", "m"


@pytest.mark.parametrize(
    ("form", "nodes", "parallel", "line"),
    [
        ("vllm", {"a": [30, 30]}, "pipeline", "VLLM_PP_LAYER_PARTITION=20,20"),
        ("vllm", {"a": [1, 50]}, "pipeline", "CUDA_VISIBLE_DEVICES=1 VLLM_PP_LAYER_PARTITION=40"),
        ("vllm", {"a": [30, 30]}, "tensor", "vllm serve --tensor-parallel-size 2"),
        (
            "vllm",
            {"a": [1, 50]},
            "tensor",
            "CUDA_VISIBLE_DEVICES=1 vllm serve --tensor-parallel-size 1",
        ),
        ("llama.cpp", {"a": [1, 50]}, "pipeline", "--device CUDA1 --tensor-split 41"),
        ("llama.cpp", {"a": [20], "b": [0, 20]}, "pipeline", "--tensor-split 20,21"),
    ],
)
def test_the_line_for_a_size_is_the_released_one_and_the_commands_have_uuids(
    form, nodes, parallel, line
):
    found, commands = emitted(form, *cluster(**nodes), *SIZE, "--parallel", parallel)
    assert found == line
    assert "CUDA_VISIBLE_DEVICES=GPU-a" in commands[0]


def test_vllm_gets_uuids_for_a_model_or_unlike_cards_even_if_they_are_the_first():
    visible = "CUDA_VISIBLE_DEVICES=GPU-a0,GPU-a1"
    assert emitted("vllm", *cluster(a=[30, 30]), *checkpoint())[0].startswith(visible)
    cards = [card("GPU-a0", 0, 30 * GIB, 40 * GIB), card("GPU-a1", 1, 30 * GIB)]
    state = saved(node("a", devices=cards))
    assert emitted("vllm", *state, *SIZE)[0] == f"{visible} VLLM_PP_LAYER_PARTITION=20,20"
    line, _ = emitted("vllm", *state, *SIZE, "--parallel=tensor")
    assert line == f"env {visible} vllm serve --tensor-parallel-size 2"


def test_rocm_gets_numbers_since_vllm_takes_nothing_else():
    cards = [card(f"GPU-{n}", n, free * GIB, kind="rocm") for n, free in enumerate([1, 50])]
    line, _ = emitted("vllm", *saved(node("a", devices=cards)), *SIZE)
    assert line == "HIP_VISIBLE_DEVICES=1 VLLM_PP_LAYER_PARTITION=40"


def test_the_whole_command_for_vllm():
    wish = "--context=4096", "--batch=8", "--cache-type=fp8"
    assert emitted("vllm", *cluster(a=[1, 60]), *checkpoint(), *wish)[1] == [
        "a: CUDA_VISIBLE_DEVICES=GPU-a1 VLLM_PP_LAYER_PARTITION=40 vllm serve m "
        "--pipeline-parallel-size 1 --max-model-len 4096 --max-num-seqs 8 --kv-cache-dtype fp8 "
        "--gpu-memory-utilization 0.675"
    ]


def test_every_shard_fits_in_the_one_share_that_vllm_takes():
    wish = *checkpoint(), "--engine=vllm", "--reserve=0"
    state = cluster(a=[35, 21])
    assert [shard["bytes"] for shard in plan(*state, *wish)["shards"]] == [20 * GIB] * 2
    assert emitted("vllm", *state, *wish)[1][0].endswith("--gpu-memory-utilization 0.262")
    refusal = plan(*cluster(a=[35, 10]), *wish)
    assert (refusal["fits"], refusal["short_bytes"] // GIB) == (False, 5)
    assert "the same share" in refusal["excluded"][0]["reason"]


def test_vllm_is_not_advised_to_free_one_gpu_while_another_holds_the_share_down():
    wish = *checkpoint(), "--engine=vllm", "--reserve=0", "--on=gpu"
    assert not plan(*cluster(a=[22, 19]), *wish)["fits"]
    assert "would_fit" not in plan(*cluster(a=[19, 19]), *wish)


def test_vllm_takes_a_share_that_fits_even_if_another_offers_more():
    wish = *checkpoint(), "--engine=vllm", "--reserve=0", "--parallel=tensor"
    cards = [card("GPU-0", 0, 25 * GIB, 25 * GIB), card("GPU-1", 1, 25 * GIB, 25 * GIB)]
    cards += [card("GPU-2", 2, 39 * GIB)]
    found = plan(*saved(node("a", devices=cards)), *wish)
    assert [shard["device"] for shard in found["shards"]] == ["cuda:0", "cuda:1"]


def test_vllm_is_launched_once_for_each_gpu_if_the_nodes_have_unequal_numbers():
    _, lines = emitted("vllm", *cluster(a=[16, 16], b=[16]), *SIZE)
    for rank, (uuid, line) in enumerate(zip(["a0", "a1", "b0"], lines, strict=True)):
        assert line.startswith(f"{uuid[0]}: CUDA_VISIBLE_DEVICES=GPU-{uuid} VLLM_PP_")
        joining = f"--nnodes 3 --node-rank {rank} --master-addr a" + " --headless" * bool(rank)
        assert line.endswith(f"--pipeline-parallel-size 3 {joining}")


def test_llama_cpp_has_flags_to_substitute_and_a_command_with_uuids():
    model = write_model("glm4moe", "my model's.gguf")
    wish = "--model", model, "--context=1000", "--batch=3", "--cache-type=q8"
    line, [command] = emitted("llama.cpp", *cluster(a=[0.5, 8]), *wish)
    flags = "--tensor-split 7 -ngl all -c 3072 -np 3 -ctk q8_0 -ctv q8_0"
    assert line == f"--device CUDA1 {flags}"
    start = ["a:", "CUDA_VISIBLE_DEVICES=GPU-a1", "llama-server", "-m", model]
    assert shlex.split(command) == start + flags.split()


def test_llama_cpp_leaves_a_cache_that_it_cannot_quantise():
    wish = "--node=a=1GB", "--model", write_model("llama", head=80), "--context=256"
    line, _ = emitted("llama.cpp", *wish, "--cache-type=q8")
    assert line == "--tensor-split 7 -ngl 0 --device none -c 256 -np 1"
    assert plan(*wish, "--cache-type=q8")["cache_bytes"] == plan(*wish)["cache_bytes"]


def test_llama_cpp_runs_on_the_last_node_since_remote_gpus_come_first():
    state = cluster(a=[10, 10], b=[0, 20])
    result = cli("place", *state, *checkpoint(), "--reserve=0", "--emit=llama.cpp")
    line = "--rpc a:50052 --device RPC0,RPC1,CUDA1 --tensor-split 10,10,21 -ngl all\n"
    assert result.stdout == line
    assert "RPC is insecure" in result.stderr
    assert emitted("llama.cpp", *state, *SIZE)[1] == [
        "a: CUDA_VISIBLE_DEVICES=GPU-a0,GPU-a1 ggml-rpc-server --host 0.0.0.0 --port 50052",
        "b: CUDA_VISIBLE_DEVICES=GPU-b1 llama-server -m MODEL --rpc a:50052 "
        "--tensor-split 10,10,21",
    ]


def test_each_cpu_of_a_split_has_a_server_and_names_stay_text():
    _, commands = emitted("llama.cpp", "--node", "a=30GiB", "$(b)=10GiB", *SIZE)
    assert commands == [
        "a: ggml-rpc-server --host 127.0.0.1 --port 50052 --device CPU",
        "'$(b)': ggml-rpc-server --host 0.0.0.0 --port 50052 --device CPU",
        "a: llama-server -m MODEL --rpc '127.0.0.1:50052,$(b):50052' --tensor-split 30,11",
    ]


def test_a_device_map_comes_with_the_variable_that_makes_its_numbers_true():
    line, commands = emitted("accelerate", *cluster(a=[0, 60, 0]), *checkpoint())
    assert json.loads(line)["model.layers.0"] == 1
    assert commands == ["a: export CUDA_VISIBLE_DEVICES=GPU-a0,GPU-a1"]


def slices(*sizes):
    cards = [card(f"MIG-{n}", n, size * GIB, size * GIB + MIB) for n, size in enumerate(sizes)]
    return saved(node("a", devices=cards))


@pytest.mark.parametrize("form", ["accelerate", "vllm", "llama.cpp"])
def test_one_mig_slice_is_device_0_and_several_are_refused(form):
    line, [command] = emitted(form, *slices(5, 60), *checkpoint())
    assert "CUDA_VISIBLE_DEVICES=MIG-1" in command.split()
    assert "CUDA1" not in line and '": 1' not in line
    result = cli("place", *slices(30, 30), *checkpoint(), "--emit", form)
    assert (result.returncode, result.stdout) == (1, "")
    assert "a cuda:0 is a MIG slice" in result.stderr


def test_vllm_cannot_join_slices_on_several_nodes():
    state = saved(*(node(name, devices=[card(f"MIG-{name}", 0, 30 * GIB)]) for name in "ab"))
    assert_one_clear_line(cli("place", *state, *SIZE, "--emit=vllm"), "NCCL", exit_code=1)
    assert emitted("llama.cpp", *state, *SIZE)[1][0].startswith("a: CUDA_VISIBLE_DEVICES=MIG-a ")
