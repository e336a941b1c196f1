"""amdgpu's files, on a captured machine and on made-up ones."""

import pytest

import runvitals

from support import GIB, PROJECT
from support.machine import Machine

CAPTURE = PROJECT.parent / "shared" / "captures" / "linux" / "host-v2-amdgpu" / "root"


def add_card(machine, number, bus, total=16 * GIB, hwmon=None, **files):
    folder = f"sys/class/drm/card{number}/device"
    files = {"vendor": "0x1002", "mem_info_vram_total": total, "mem_info_vram_used": GIB} | files
    files |= {"uevent": f"DRIVER=amdgpu\nPCI_SLOT_NAME=0000:{bus:02x}:00.0"}
    files |= {f"hwmon/hwmon3/{name}": value for name, value in (hwmon or {}).items()}
    for name, value in files.items():
        machine.write(f"{folder}/{name}", f"{value}\n")


def sizes(machine, **variables):
    machine.process(7, folder="self")
    machine.write("proc/self/environ", "".join(f"{k}={v}\0" for k, v in variables.items()))
    devices = machine.snapshot().devices
    assert [device.index for device in devices] == list(range(len(devices)))
    return [device.metrics["memory.total_bytes"] // GIB for device in devices]


@pytest.mark.skipif(not CAPTURE.exists(), reason="../shared/captures is not there")
def test_the_captured_vega():
    [card] = runvitals.snapshot(root=CAPTURE).devices
    assert (card.id, card.kind, card.index, card.unified) == ("PCI-0000:09:00.0", "rocm", 0, False)
    assert card.metrics == {
        "memory.total_bytes": 8573157376,
        "memory.used_bytes": 1490378752,
        "memory.free_bytes": 8573157376 - 1490378752,
        "utilisation_ratio": 0.04,
    }
    assert card.missing["power_watts"] == "the driver has no power1_average"


@pytest.mark.parametrize(
    ("power", "temperature"), [("power1_average", "temp1_input"), ("power1_input", "temp2_input")]
)
def test_sensors_in_their_units(power, temperature):
    machine = Machine()
    sensors = {power: 212_000_000, "power1_cap": 300_000_000, temperature: 64_500}
    add_card(machine, 0, 3, hwmon=sensors, unique_id="5f1e0a", product_name="Instinct MI300X")
    add_card(machine, "0-DP-1", 3)
    add_card(machine, 1, 4, vendor="0x10de")
    [card] = machine.snapshot().devices
    names = "power_watts", "power_limit_watts", "temperature_celsius"
    assert [card.metrics[name] for name in names] == [212, 300, 64.5]
    assert (card.id, card.name) == ("GPU-5f1e0a", "Instinct MI300X")


def test_each_file_fails_alone():
    machine = Machine()
    add_card(machine, 0, 3, mem_info_vram_used="", mem_busy_percent=9, hwmon={"temp1_input": "hot"})
    (machine.root / "sys/class/drm/card0/device/gpu_busy_percent").mkdir()  # it opens, but fails
    add_card(machine, 1, 4, total=0, gpu_busy_percent=0)
    first, second = machine.snapshot().devices
    assert first.metrics == {"memory.total_bytes": 16 * GIB, "memory.utilisation_ratio": 0.09}
    assert first.missing["utilisation_ratio"] == "gpu_busy_percent: Is a directory"
    assert second.metrics == {"utilisation_ratio": 0}


def test_a_sleeping_card_is_not_woken():
    machine = Machine()
    add_card(machine, 0, 3, gpu_busy_percent=5, **{"power/runtime_status": "suspended"})
    [card] = machine.snapshot().devices
    assert "asleep" in card.missing["utilisation_ratio"]
    assert card.metrics["memory.total_bytes"] == 16 * GIB


def test_an_apu_shares_the_hosts_pool_unless_most_is_set_aside_for_it():
    machine = Machine(ram=32 * GIB, available=20 * GIB)
    apu = {"hwmon": {"in1_label": "vddnb"}, "mem_info_gtt_total": 16 * GIB}
    add_card(machine, 0, 3, total=2 * GIB, **apu)
    add_card(machine, 1, 4, total=96 * GIB, **apu)
    add_card(machine, 2, 5, total=2 * GIB, mem_info_gtt_total=16 * GIB)
    devices = machine.snapshot().devices
    assert [card.unified for card in devices] == [True, False, False]
    assert [card.metrics["memory.free_bytes"] // GIB for card in devices] == [20, 95, 1]
    assert devices[0].metrics["memory.limit_bytes"] == 16 * GIB


def test_the_variables_that_hide_cards():
    machine = Machine()
    for number, bus, size in [(10, 1, 8), (2, 2, 16), (1, 3, 32)]:
        add_card(machine, number, bus, total=size * GIB, unique_id=f"{size}beef")
    assert sizes(machine) == [8, 16, 32]
    assert sizes(machine, CUDA_VISIBLE_DEVICES="2") == [32]
    assert sizes(machine, HIP_VISIBLE_DEVICES="1,0", CUDA_VISIBLE_DEVICES="2") == [16, 8]
    assert sizes(machine, ROCR_VISIBLE_DEVICES="2,1", HIP_VISIBLE_DEVICES="1") == [16]
    assert sizes(machine, ROCR_VISIBLE_DEVICES="GPU-32beef,0") == [32, 8]
    assert sizes(machine, ROCR_VISIBLE_DEVICES="2,1", CUDA_VISIBLE_DEVICES="1") == [16]
    assert sizes(machine, ROCR_VISIBLE_DEVICES="") == []


def test_rocms_own_nodes_set_the_order_and_what_a_container_has():
    machine = Machine()
    for number, bus in enumerate([0x03, 0x43, 0xC3]):
        add_card(machine, number, bus, total=(number + 1) * GIB)
    nodes = "sys/class/kfd/kfd/topology/nodes"
    for node, simds, bus in [(0, 0, 0), (2, 440, 0xC3), (10, 440, 0x03)]:
        properties = f"simd_count {simds}\nlocation_id {bus << 8}\ndomain 0\n"
        machine.write(f"{nodes}/{node}/properties", properties)
    (machine.root / nodes / "1" / "properties").mkdir(parents=True)  # refused, as by a cgroup
    assert sizes(machine) == [3, 1]


def test_partitioned_boards_are_shown_whole():
    machine = Machine()
    for board, bus in enumerate([0x03, 0x43]):
        add_card(machine, board, bus, total=(board + 1) * GIB)
        for part in range(8):
            properties = f"simd_count 152\nlocation_id {bus << 8 | part}\n"
            machine.write(
                f"sys/class/kfd/kfd/topology/nodes/{board * 8 + part}/properties", properties
            )
    assert sizes(machine, HIP_VISIBLE_DEVICES="9") == [1, 2]
