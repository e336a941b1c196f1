"""Proves a plan: splits distilgpt2 over a Ray cluster as runvitals says, and compares the logits.

    python examples/split_on_ray.py HOST:PORT [MOST_FOR_A_NODE]

It needs three nodes or more, each with torch, transformers and runvitals. The model would fit on
any one, so each is offered only 220 MB.
"""

import json
import subprocess
import sys

import ray
import torch
from huggingface_hub import snapshot_download
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from transformers import AutoModelForCausalLM

MODEL = "distilbert/distilgpt2"


def download():
    return snapshot_download(MODEL, allow_patterns=["config.json", "model.safetensors"])


def load():
    # Without a mask, this attention is causal.
    return AutoModelForCausalLM.from_pretrained(download(), attn_implementation="sdpa").eval()


@ray.remote(num_cpus=0)
class Shard(torch.nn.Module):
    """Keeps its own part of the model. To stay short, it loads the rest first."""

    def __init__(self, start, end):
        torch.nn.Module.__init__(self)
        model = load()
        body = model.transformer
        self.blocks = body.h[start:end]
        self.embeddings = torch.nn.ModuleList([body.wte, body.wpe] if start == 0 else [])
        self.head = torch.nn.Sequential(*([body.ln_f, model.lm_head] if end == len(body.h) else []))

    def describe(self):
        held = sum(each.numel() * each.element_size() for each in self.parameters())
        return ray.get_runtime_context().get_node_id(), held

    def run(self, state):
        with torch.no_grad():
            if self.embeddings:
                words, positions = self.embeddings
                state = words(state) + positions(torch.arange(state.shape[1]))
            for block in self.blocks:
                state = block(state)
                state = state[0] if isinstance(state, tuple) else state
            return self.head(state)


def runvitals(*arguments, given=None):
    command = [sys.executable, "-m", "runvitals", *arguments, "--json"]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def main(address, most="220MB"):
    state = runvitals("cluster", "--ray", address)
    wish = ["--model", download(), "--on", "cpu", "--max-memory", most]
    plan = json.loads(runvitals("place", "--state", "-", *wish, given=state))
    node_ids = {node["node"]: node["address"] for node in json.loads(state)["nodes"]}

    ray.init(address, log_to_driver=False)
    result = tokens = torch.randint(50257, (2, 16))
    for planned in plan["shards"]:
        pinned = NodeAffinitySchedulingStrategy(node_ids[planned["node"]], soft=False)
        layers = planned["start_layer"], planned["end_layer"]
        shard = Shard.options(scheduling_strategy=pinned).remote(*layers)
        node_id, held = ray.get(shard.describe.remote())
        print(f"{planned['node']}: layers {layers}, planned {planned['bytes']} bytes, holds {held}")
        assert node_id == node_ids[planned["node"]]
        assert abs(held / planned["bytes"] - 1) < 0.02
        result = ray.get(shard.run.remote(result))

    with torch.no_grad():
        whole = load()(tokens).logits
    torch.testing.assert_close(result, whole, atol=1e-3, rtol=1e-5)
    print(f"the logits are the whole model's, to within {(result - whole).abs().max():.1g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
