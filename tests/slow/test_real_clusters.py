"""A real Prometheus, a real Ray cluster of local nodes, and real model files."""

import importlib.util
import json
import math
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import psutil
import pytest

from support import EXAMPLES, PROJECT, assert_one_clear_line, cannot_start, cli, wait_for
from support.clusters import free_port, get, layout, nodes, plan, start_agent, statuses
from support.hardware import BIG_BYTES, SMALL_BYTES, Nvml, compile_library, replace
from support.training import train

RULES = PROJECT / "deploy" / "alerts.yaml"


@pytest.fixture
def promtool():
    if not shutil.which("promtool"):
        cannot_start("Prometheus is not installed")

    def call(*arguments, **options):
        result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr

    return call


@pytest.fixture
def with_gpus(tmp_path):
    """An environment in which there are two."""
    compile_library("nvml.c", tmp_path / "lib" / "libnvidia-ml.so.1")
    return os.environ | {
        "NVML_STAND_IN": str(Nvml().folder),
        "LD_LIBRARY_PATH": str(tmp_path / "lib"),
    }


def start_prometheus(start, targets):
    # The interval is also how long a scrape may take.
    job = {"job_name": "nodes", "scrape_interval": "3s", "static_configs": [{"targets": targets}]}
    Path("prometheus.yml").write_text(
        json.dumps({"scrape_configs": [job], "rule_files": [str(RULES)]})
    )
    address = f"127.0.0.1:{free_port()}"
    with open("prometheus.log", "w") as log:
        start(
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
            stderr=log,
        )
    wait_for(lambda: cli("cluster", "--prometheus", address).returncode == 0)
    return address


def test_promtool_accepts_the_metrics_and_the_rules_which_name_real_series(
    start, promtool, with_gpus
):
    url = start_agent(start, "a", "--interval=0.1", env=with_gpus).url
    metrics = wait_for(
        lambda: "health_hardware_xids" in (text := get(f"{url}/metrics")[1]) and text
    )
    promtool("check", "metrics", input=metrics)
    promtool("check", "rules", RULES)
    words = RULES.read_text().replace("(", " ").replace(")", " ").replace("[", " ").split()
    named = {word for word in words if word.startswith("runvitals_")} - {"runvitals_driver_failing"}
    assert len(named) > 8
    assert [name for name in named if f"# TYPE {name} " not in metrics] == []


def test_state_from_prometheus_as_agents_stop_and_recover(start, promtool, with_gpus, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.getcwd())
    agents = [start_agent(start, "a", env=with_gpus), *(start_agent(start, name) for name in "bc")]
    never = f"127.0.0.1:{free_port()}"
    targets = [*(f"127.0.0.1:{agent.port}" for agent in agents), never]
    cluster = "--prometheus", start_prometheus(start, targets)
    healthy = {"a": "ok", "b": "ok", "c": "ok", never: "unreachable"}
    wait_for(lambda: statuses(*cluster) == healthy)

    scraped, asked = nodes(*cluster)["a"], nodes("--agent", agents[0].url)["a"]
    total = scraped["snapshot"]["metrics"]["host.memory.total_bytes"]
    assert (total, scraped["snapshot"]["sources"]["host.memory"]["source"]) == (
        psutil.virtual_memory().total,
        "procfs",
    )
    for ours, theirs in zip(
        scraped["snapshot"]["devices"], asked["snapshot"]["devices"], strict=True
    ):
        assert [ours[key] for key in ("id", "index", "name")] == [
            theirs[key] for key in ("id", "index", "name")
        ]
        assert ours["metrics"]["memory.free_bytes"] == theirs["metrics"]["memory.free_bytes"]
    assert layout(plan(*cluster, "--size=20GB", "--layers=20")) == [("a", "cuda:0", 20)]

    agents[0].kill(), agents[1].send_signal(signal.SIGSTOP)
    wait_for(lambda: statuses(*cluster) == healthy | {"a": "unreachable", "b": "unreachable"})
    assert "4 nodes and 2 GPUs" in cli("cluster", *cluster).stdout
    found = plan(*cluster, "--size=1MB", "--layers=1", "--on=cpu")
    assert (layout(found), {each["node"] for each in found["excluded"]}) == (
        [("c", "cpu", 1)],
        {"a", "b", never},
    )
    start_agent(start, "a", port=agents[0].port), agents[1].send_signal(signal.SIGCONT)
    wait_for(lambda: statuses(*cluster) == healthy)
    assert nodes(*cluster)["a"]["snapshot"]["devices"] == []


def test_every_query_of_the_dashboard_has_data(start, promtool, with_gpus):
    dashboard = json.loads((PROJECT / "deploy" / "grafana-dashboard.json").read_text())
    names = ["a", "b"]
    replace(Path("nvml/1.recovery"), 2)  # the second GPU of each node asks for a reboot
    agents = [start_agent(start, name, "--scope=host", env=with_gpus) for name in names]
    address = start_prometheus(start, [f"127.0.0.1:{agent.port}" for agent in agents])

    def ask(path, **parameters):
        status, text = get(f"http://{address}/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, text
        return json.loads(text)["data"]

    def answer(query, node):
        query = re.sub(r"\$__(rate_interval|range)", "10m", query).replace("$node", node)
        series = ask("query", query=query)["result"]
        return [(each["metric"], float(each["value"][1])) for each in series]

    _, variable = dashboard["templating"]["list"]
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    wait_for(lambda: ask(f"label/{label}/values", **{"match[]": series}) == names)

    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    assert {each["datasource"]["uid"] for each in [variable, *panels]} == {"${datasource}"}
    if not Path("/proc/pressure").exists():
        panels = [panel for panel in panels if "pressure" not in panel["title"]]
    for target in (target for panel in panels for target in panel["targets"]):
        print(query := target["expr"])
        wait_for(lambda query=query: answer(query, variable["allValue"]))
        assert answer(query, "absent") == []
        for labels, value in wait_for(lambda query=query: answer(query, "b")):
            assert 0 <= value < math.inf
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= labels.keys()

    def stats():
        queries = {p["title"]: p["targets"][0]["expr"] for p in panels if p["type"] == "stat"}
        wanted = "Nodes up", "Nodes down", "GPUs", "GPUs unfit"
        return [value for title in wanted for _, value in answer(queries[title], ".+")]

    wait_for(lambda: stats() == [2, 0, 4, 2])
    agents[0].kill()
    wait_for(lambda: stats() == [1, 1, 2, 1])


@pytest.fixture
def ray_cluster(puppet, monkeypatch, with_gpus):
    """A job that holds a cluster of three nodes."""
    if importlib.util.find_spec("ray") is None:
        cannot_start("Ray is not installed; `make test-slow` installs it")
    quiet = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }  # loopback only
    for name, value in quiet.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("HF_HUB_OFFLINE")
    with open("ray.log", "w") as log:
        job = puppet(
            env=os.environ | {k: with_gpus[k] for k in ("NVML_STAND_IN", "LD_LIBRARY_PATH")},
            stderr=log,
        )
    job("from ray.cluster_utils import Cluster; cluster = Cluster()")
    # Its dashboard process asks cloud metadata addresses where it is, even with reporting off.
    job("from ray._private.node import Node; Node.start_api_server = lambda *_, **__: None")
    job("small = dict(num_cpus=1, num_gpus=0, object_store_memory=100 << 20)")
    job("members = [cluster.add_node(node_ip_address='127.0.0.1', **small) for _ in range(3)]")
    job.address = job("cluster.address")
    yield job
    job("cluster.shutdown()")


def test_state_from_ray(ray_cluster):
    found = nodes("--ray", ray_cluster.address).values()
    ram = psutil.virtual_memory().total
    assert [
        (each["status"], each["snapshot"]["metrics"]["host.memory.total_bytes"]) for each in found
    ] == [("ok", ram)] * 3
    assert sum(each["snapshot"]["metrics"]["job.memory.headroom_bytes"] for each in found) < ram
    for each in found:
        assert [d["metrics"]["memory.total_bytes"] for d in each["snapshot"]["devices"]] == [
            BIG_BYTES,
            SMALL_BYTES,
        ]
    lost = ray_cluster("members[2].node_id")
    ray_cluster("cluster.remove_node(members[2])")
    after = {
        each["address"]: each["status"] for each in nodes("--ray", ray_cluster.address).values()
    }
    assert (after.pop(lost), list(after.values())) == ("unreachable", ["ok", "ok"])
    assert_one_clear_line(
        cli("cluster", "--ray", f"127.0.0.1:{free_port()}"), "cannot ask", exit_code=1
    )


def test_what_is_not_ray_is_given_up_on(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        result = cli("cluster", "--ray", f"127.0.0.1:{silent.getsockname()[1]}", "--timeout=1")
    assert (result.returncode, result.stderr.endswith("it does not answer\n")) == (1, True)


def test_the_example_that_proves_a_plan(ray_cluster, frameworks):
    command = [sys.executable, EXAMPLES / "split_on_ray.py", ray_cluster.address]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    print(result.stdout)
    assert result.returncode == 0, result.stderr
    assert (
        result.stdout.count(" holds "),
        "the logits are the whole model's" in result.stdout,
    ) == (3, True)


@pytest.mark.parametrize("family", ["Llama", "GPT2", "OPT", "Mixtral", "GPTNeoX", "BioGpt"])
def test_sizes_are_those_of_the_real_model_and_its_cache(frameworks, family):
    script = f"""
import json, subprocess, sys, torch, transformers

sizes = dict(vocab_size=500, hidden_size=64, num_hidden_layers=3, num_attention_heads=8)
if {family!r} in ("Llama", "Mixtral"):
    sizes |= dict(num_key_value_heads=2, intermediate_size=96)
config = transformers.{family}Config(**sizes)
model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
model.save_pretrained("m", max_shard_size="100kB")
cache = model(torch.zeros(3, 10, dtype=int)).past_key_values
held = [*model.parameters(), *(t for layer in cache.layers for t in (layer.keys, layer.values))]
print(sum(each.numel() * each.element_size() for each in held))

place = [sys.executable, "-m", "runvitals", "place", "--node=a=1GB", "--model=m"]
device_map = json.loads(subprocess.check_output([*place, "--emit=accelerate"]))
import accelerate.utils
accelerate.utils.check_device_map(model, device_map)
transformers.AutoModelForCausalLM.from_pretrained("m", device_map=device_map)
"""
    held = int(train(script).stdout)
    found = plan("--node=a=1GB", "--model=m", "--context=10", "--batch=3")
    assert found["weights_bytes"] + found["cache_bytes"] == held
    assert found["shards"][0]["bytes"] == held + found["working_bytes"]
