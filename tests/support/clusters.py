"""Real agents, made-up states, and made-up model files."""

import json
import math
import socket
import struct
import urllib.error
import urllib.request
from pathlib import Path

from support import GIB, RUNVITALS, cli


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start_agent(start, name, *flags, port=0, **options):
    process = start(RUNVITALS, "agent", "--name", name, "--port", port, *flags, **options)
    while " serves at " not in (line := process.stderr.readline()):
        assert line, "the agent did not start"
    process.url = line.split()[-1]
    process.port = int(process.url.rpartition(":")[2])
    return process


def get(url, method="GET", **headers):
    """The status and the text."""
    request = urllib.request.Request(url, method=method, headers=headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def nodes(*arguments, **options):
    result = cli("cluster", *arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return {node["node"]: node for node in json.loads(result.stdout)["nodes"]}


def statuses(*arguments, **options):
    return {name: node["status"] for name, node in nodes(*arguments, **options).items()}


def plan(*arguments):
    result = cli("place", *arguments, "--json")
    found = json.loads(result.stdout or "{}")
    assert result.returncode == 1 - found.get("fits", -9), result.stderr
    return found


def layout(found):
    return [(s["node"], s["device"], s["end_layer"] - s["start_layer"]) for s in found["shards"]]


def gpu(free, index=0, kind="cuda", **more):
    metrics = {"memory.free_bytes": free, "memory.limit_bytes": more.pop("limit", None)}
    device = {"id": f"GPU-{index}", "kind": kind, "index": index, "name": "A GPU", "unified": False}
    return device | {"metrics": metrics} | more


def node(name, free=32 * GIB, devices=(), status="ok", **more):
    metrics = {"host.memory.total_bytes": 512 * GIB, "job.memory.headroom_bytes": free}
    snapshot = {"node": name, "metrics": metrics, "devices": devices} | more
    return {"node": name, "status": status, "snapshot": snapshot}


def saved(*entries):
    Path("state.json").write_text(json.dumps({"format": 1, "nodes": entries}))
    return "--state", "state.json"


def write_checkpoint(shapes, config, parts):
    """Into the folder `m`, with an index if it has several parts."""
    files = [f"model-{n + 1:05d}-of-{parts:05d}.safetensors" for n in range(parts)]
    files = files if parts > 1 else ["model.safetensors"]
    weight_map = {name: files[n % parts] for n, name in enumerate(shapes)}
    for file in files:
        write_safetensors(f"m/{file}", {k: v for k, v in shapes.items() if weight_map[k] == file})
    if parts > 1:
        Path("m/model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    Path("m/config.json").write_text(json.dumps(config))
    return files


def write_safetensors(path, shapes):
    """Of 16-bit values, as a sparse file."""
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
