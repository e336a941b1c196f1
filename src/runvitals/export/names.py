"""Our names and units in each dashboard's conventions, with its own name where it has one."""

import re
from functools import lru_cache

_TOPIC = re.compile(r"(job_memory|job_cpu|data)_(.+)")
_DEVICE = re.compile(r"(?<=^gpu\.)\d+")
_ALLOCATOR_KEY = re.compile("(active|reserved)_mem_|^fragmentation_|^num_(alloc_retries|ooms)$")
_NODE_KEY = re.compile(
    r"job[._](memory|cpu)[._/](limit|headroom)_|load_average|(cpu|swap)_memory/|host\.|cgroup\."
)

# With the factor from our unit to theirs.
_WANDB_NAMES = {
    "host.memory.used_ratio": ("memory_percent", 100),
    "host.network.received_bytes": ("network.recv", 1),
    "host.network.sent_bytes": ("network.sent", 1),
    "gpu.{}.utilisation_ratio": ("gpu.{}.gpu", 100),
    "gpu.{}.memory.used_ratio": ("gpu.{}.memoryAllocated", 100),
    "gpu.{}.memory.used_bytes": ("gpu.{}.memoryAllocatedBytes", 1),
    "gpu.{}.temperature_celsius": ("gpu.{}.temp", 1),
}
_WANDB_UNITS = {"bytes": ("MB", 2**-20), "ratio": ("Percent", 100)}
_MLFLOW_NAMES = {
    "host.cpu.used_ratio": "cpu.utilisation_ratio",
    "host.memory.used_bytes": "system.memory.used_bytes",
    "host.memory.used_ratio": "system.memory.used_ratio",
    "host.disk.used_bytes": "disk.used_bytes",
    "host.disk.free_bytes": "disk.available_bytes",
    "host.network.received_bytes": "network.receive_bytes",
    "host.network.sent_bytes": "network.transmit_bytes",
    "gpu.{}.power_watts": "gpu.{}.power_usage_watts",
}
_MLFLOW_WORDS = {"used": "usage", "utilisation": "utilization", "percent": "percentage"}
_MLFLOW_UNITS = {"bytes": ("megabytes", 1e-6), "ratio": ("percentage", 100)}


def is_of_the_node(key: str) -> bool:
    return _NODE_KEY.match(key) is not None


def dotted(key: str) -> str:
    """A tracker's key in the catalogue's dotted style, such as `job.memory.used_bytes`."""
    if found := _TOPIC.fullmatch(key):
        return f"{found[1].replace('_', '.')}.{found[2]}"
    topic = "device." if _ALLOCATOR_KEY.search(key) else "process."
    return topic + re.sub(r"[^A-Za-z0-9_]", "_", key)


@lru_cache(maxsize=4096)
def for_wandb(name: str) -> tuple[str, float]:
    """A name such as `job.memory.usedMB`, and the factor to its unit. W&B's MB is 2**20 bytes."""
    template, index = _split_device_index(name)
    if known := _WANDB_NAMES.get(template):
        return known[0].format(index), known[1]
    topic, _, last = re.sub(r"^process\.", "proc.", name).rpartition(".")
    words = [word.capitalize() for word in last.split("_")]
    (first, *rest), factor = _in_units(words, _WANDB_UNITS)
    return f"{topic}.{first.lower()}{''.join(rest)}", factor


@lru_cache(maxsize=4096)
def for_mlflow(name: str) -> tuple[str, float]:
    """A name such as `job_memory_usage_megabytes`, and the factor. MLflow's MB is 10**6 bytes."""
    template, index = _split_device_index(name)
    words = re.split("[._]", _MLFLOW_NAMES.get(template, template).format(index))
    words, factor = _in_units([_MLFLOW_WORDS.get(word, word) for word in words], _MLFLOW_UNITS)
    return "_".join(words), factor


def _split_device_index(name: str) -> tuple[str, str]:
    found = _DEVICE.search(name)
    return (_DEVICE.sub("{}", name), found[0]) if found else (name, "")


def _in_units(words: list[str], units: dict[str, tuple[str, float]]) -> tuple[list[str], float]:
    for word, (unit, factor) in units.items():
        if word in map(str.lower, words):
            return [unit if each.lower() == word else each for each in words], factor
    return words, 1
