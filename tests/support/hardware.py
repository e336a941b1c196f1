"""The tests' end of the stand-ins for hardware."""

import json
import subprocess
import sys
from pathlib import Path

from support import GIB, PROJECT, records

STAND_INS = PROJECT / "tests" / "stand_ins"
IMPORT_FAKE_TORCH = f"import sys; sys.path.append({str(STAND_INS)!r}); import fake_torch"
BIG, SMALL = "GPU-aaaa0000-0000-0000-0000-000000000000", "GPU-bbbb1111-1111-1111-1111-111111111111"
BIG_BYTES, SMALL_BYTES = 25447170048, 8513978368
NOT_SUPPORTED, NO_PERMISSION, NOT_LOADED, LOST, MISMATCH = (f"error {n}" for n in (3, 4, 9, 15, 18))

MAC_RAM = 36 * GIB
MACMON_LINE = {
    "memory": {"ram_total": MAC_RAM, "ram_usage": 6 * GIB, "swap_total": GIB, "swap_usage": 0},
    "temp": {"cpu_temp_avg": 50.5, "gpu_temp_avg": 60.5},
    "ecpu_active_ratio": 0.3,
    "pcpu_active_ratio": 0.7,
    "gpu_active_ratio": 0.8,
    "gpu_scaled_ratio": 0.4,
    "cpu_power": 3.0,
    "gpu_power": 20.0,
    "sys_power": 31.0,
}


def compile_library(source, target, *flags):
    target.parent.mkdir(exist_ok=True)
    command = ["cc", "-shared", "-fPIC", "-Wall", "-Werror", *flags, "-o", target]
    subprocess.run([*command, STAND_INS / source, "-ldl"], check=True)
    return target


def replace(path, content):
    """At once, since a stand-in may be reading it."""
    fresh = path.with_name("fresh")
    fresh.write_bytes(content if isinstance(content, bytes) else str(content).encode())
    fresh.replace(path)


def sources_over_time(topic):
    """Each source that the recording has had for a topic, in turn."""
    turns = []
    for record in records(kind="sources"):
        if turns[-1:] != [source := record["sources"].get(topic)]:
            turns.append(source)
    return turns


def latest_device_figures():
    rows = records(kind="device_rows")
    return {name: values[0] for name, values in rows[-1]["columns"].items()} if rows else {}


class Nvml:
    """Two boards, until a test says otherwise."""

    def __init__(self):
        self.folder = Path("nvml").absolute()
        self.folder.mkdir()
        self.set(init="", count=2)
        self.add(0, BIG, "NVIDIA RTX 3090", BIG_BYTES)
        self.add(1, SMALL, "NVIDIA GTX 1080", SMALL_BYTES)

    def add(self, device, uuid, name, total):
        self.set(device, handle="", uuid=uuid, name=name, processes="", reasons=1, temperature=61)
        self.set(device, utilisation="87 40", power=251_500, cap=350_000, energy=9_000_000)
        self.set(device, events="", ecc=0, rows="0 0 0 0", recovery=0)
        self.use(device, GIB, total)

    def xid(self, board, *numbers, instance=0xFFFFFFFF):
        with open(self.folder / "xids", "a") as log:
            log.write("".join(f"{board} {number} {instance}\n" for number in numbers))

    def is_open_in(self, pid):
        return (self.folder / f"client.{pid}").exists()

    def use(self, device, used, total=BIG_BYTES, reserved=GIB // 4):
        self.set(device, memory=f"{total} {reserved} {total - reserved - used} {used}")

    def set(self, device=None, **answers):
        for query, answer in answers.items():
            replace(self.folder / (query if device is None else f"{device}.{query}"), answer)


class Macmon:
    def __init__(self):
        self.folder = Path("mac mon").absolute()
        self.folder.mkdir()
        self.program = self.folder / "macmon"
        script = (STAND_INS / "macmon.py").read_text()
        self.program.write_text(f"#!{sys.executable} -IS\n{script}")
        self.program.chmod(0o755)
        (self.folder / "starts").touch()
        self.act("ok")
        self.say(MACMON_LINE)

    def act(self, mode):
        replace(self.folder / "mode", mode)

    def say(self, line):
        replace(self.folder / "line", line if isinstance(line, bytes) else json.dumps(line))

    def starts(self):
        return list(map(int, (self.folder / "starts").read_text().split()))
