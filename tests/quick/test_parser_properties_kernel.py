"""Figures that are written as the kernel or macmon writes them come back as they were."""

import json
import mmap
import os
import re

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from runvitals.sources.apple import macmon
from runvitals.sources.linux.parse import TICKS_PER_SECOND, count_cpus
from runvitals.sources.linux.process import parse_stat, parse_statm

from support import GIB
from support.machine import Machine, meminfo
from support.parsers import machine_files, snapshot_with
from support.properties import examples, fresh_folder

counts = st.integers(0, 2**48)
sizes = st.integers(1, 2**38).map(lambda kib: kib * 1024)
# A group or a mount point may be called anything that has no slash, NUL or newline.
folder_names = st.lists(
    st.sampled_from(" -:\\\t\r\x0b\x1c\x85\u2028aé0\udcff"), min_size=1, max_size=5
).map("".join)


@examples(100)
@given(st.binary(max_size=15) | st.sampled_from([b") S 1 (", b"a\n)"]), counts, counts, counts)
def test_stat_whatever_the_process_is_called(name, pid, parent, started):
    fields = b"S %d %s%d 0 0" % (parent, b"0 " * 17, started)
    stat = parse_stat(b"%d (%s) %s\n" % (pid, name, fields))
    assert msgspec.structs.astuple(stat)[:4] == (
        pid,
        name.decode(errors="backslashreplace"),
        parent,
        started / TICKS_PER_SECOND,
    )


@examples(50)
@given(st.lists(counts.map(lambda pages: pages + 1), min_size=3, max_size=3).map(sorted))
def test_statm(pages):
    shared, rss, vms = pages
    memory = parse_statm(b"%d %d %d 1 0 1 0\n" % (vms, rss, shared))
    assert memory[:3] == tuple(each * mmap.PAGESIZE for each in (rss, shared, vms))


@examples(50)
@given(st.lists(st.integers(0, 4095), min_size=1, max_size=12, unique=True).map(sorted))
def test_a_list_of_cpus(edges):
    runs = [edges[n : n + 2] for n in range(0, len(edges), 2)]
    text = ",".join("-".join(map(str, run)) for run in runs)
    assert count_cpus(f"\t{text}\n".encode()) == sum(run[-1] - run[0] + 1 for run in runs)


@examples(30)
@given(st.lists(sizes, min_size=4, max_size=4).map(sorted), st.tuples(*[counts] * 6), st.randoms())
def test_the_hosts_files(memory, counters, random):
    swap_free, swap, available, ram = memory
    ticks, read, written, received, sent, kills = counters
    lines = meminfo(
        MemTotal=ram, MemAvailable=available, SwapTotal=swap, SwapFree=swap_free, NotMemTotal=1024
    ).splitlines(keepends=True)
    random.shuffle(lines)
    disk = f"1 0 {read} 0 1 0 {written} 0 0 0 0\n"
    with fresh_folder():
        machine = Machine()
        machine.write("proc/meminfo", "".join(lines))
        machine.write("proc/stat", f"cpu  {ticks} 1 0 99 99 0 0 0\ncpu0 1 1 0 99 99 0 0 0\n")
        machine.write("proc/diskstats", f" 8 0 sda {disk} 8 1 sda1 {disk}")
        machine.write("proc/net/dev", f"Inter-|\n  eth0:{received} 0 0 0 0 0 0 0 {sent} 0\n")
        machine.write("proc/vmstat", f"no_oom_kill 1\noom_kill {kills}\n")
        metrics = machine.snapshot().metrics
    truth = {
        "host.memory.total_bytes": ram,
        "host.memory.available_bytes": available,
        "host.swap.used_bytes": swap - swap_free,
        "host.cpu.used_seconds": (ticks + 1) / TICKS_PER_SECOND,
        "host.io.read_bytes": read * 512,
        "host.io.written_bytes": written * 512,
        "host.network.received_bytes": received,
        "host.network.sent_bytes": sent,
        "host.paging.oom_kills": kills,
    }
    assert {name: metrics.get(name) for name in truth} == truth


@examples(20)
@given(st.lists(st.tuples(sizes, sizes), min_size=1, max_size=5))
def test_smaps_adds_up_over_mappings(mappings):
    text = "".join(
        "a-b rw-p 0 0:0 0 /Pss: 4 kB\n" + meminfo(Pss=pss, SwapPss=GIB, Private_Dirty=private)
        for pss, private in mappings
    )
    with fresh_folder():
        machine = Machine()
        machine.process(10, pss=2**52, folder="self")
        machine.write("proc/self/smaps_rollup", text)
        [process] = machine.snapshot().processes
    assert (process.pss_bytes, process.private_bytes) == tuple(
        map(sum, zip(*mappings, strict=True))
    )


@examples(60)
@given(
    version=st.sampled_from([1, 2]),
    levels=st.lists(
        st.tuples(folder_names, st.none() | sizes, st.none() | st.integers(1, 256)),
        min_size=1,
        max_size=3,
    ),
    mount=folder_names,
    held=sizes,
)
@example(version=2, levels=[("a\u2028\udcff", GIB, 1)], mount="a\rb", held=GIB // 2)
def test_the_smallest_limit_binds_wherever_the_groups_are_mounted(version, levels, mount, held):
    names, limits, quotas = zip(*levels, strict=True)
    groups = ["/" + "/".join(names[:depth]) for depth in range(1, len(names) + 1)]
    escaped = re.sub(r"[ \t\\]", lambda found: f"\\{ord(found[0]):03o}", mount)
    with fresh_folder():
        machine = Machine(version, groups[-1], ram=2**50, available=2**50)
        for group, limit, cores in zip(groups, limits, quotas, strict=True):
            machine.memory(group, limit, anon=held, inactive=4096)
            machine.cpu(group, cores)
        os.rename("machine/sys/fs/cgroup", f"machine/sys/fs/{mount}")
        mounts = (machine.root / "proc/self/mountinfo").read_text()
        machine.write("proc/self/mountinfo", mounts.replace("fs/cgroup", f"fs/{escaped}"))
        metrics = json.loads(msgspec.json.encode(machine.snapshot()))["metrics"]  # as it is served
    limit, cores = (min(filter(None, each), default=None) for each in (limits, quotas))
    assert metrics.get("cgroup.memory.limit_bytes") == limit
    assert metrics.get("cgroup.cpu.limit_cores") == cores
    assert metrics["cgroup.memory.working_set_bytes"] == held
    assert metrics["job.memory.headroom_bytes"] == (max(0, limit - held) if limit else 2**50)


@examples(30)
@given(st.lists(sizes, min_size=2, max_size=2).map(sorted), st.integers(0, 200), counts)
def test_an_amd_card(memory, percent, microwatts):
    used, total = memory
    files = {"vendor": "0x1002", "mem_info_vram_total": total, "mem_info_vram_used": used}
    files |= {"gpu_busy_percent": percent, "hwmon/hwmon2/power1_input": microwatts}
    with fresh_folder():
        machine = Machine()
        for name, value in files.items():
            machine.write(f"sys/class/drm/card0/device/{name}", f"{value}\n")
        [card] = machine.snapshot().devices
    assert card.metrics["memory.free_bytes"] == total - used
    assert card.metrics["power_watts"] == microwatts / 10**6
    assert card.metrics.get("utilisation_ratio") == (percent / 100 if percent <= 100 else None)


def zeros(snapshot):
    holders = [snapshot.metrics, *(device.metrics for device in snapshot.devices)]
    holders += msgspec.to_builtins(snapshot.processes)
    return {name for holder in holders for name, value in holder.items() if value == 0}


@pytest.mark.parametrize("word", [b"?", b"-5", b"9" * 30])
def test_a_file_whose_numbers_cannot_be_read_gives_no_zero(word):
    files = machine_files("")
    sound = {
        path.partition("/")[0]: zeros(snapshot_with(path, content))
        for path, content in machine_files("meminfo").items()
    }
    for path, content in files.items():
        snapshot = snapshot_with(path, re.sub(rb"\b\d+\b", word, content))
        assert zeros(snapshot) <= sound[path.partition("/")[0]], path


@examples(100)
@given(
    st.lists(st.integers(GIB, 2**40), min_size=2, max_size=2, unique=True).map(sorted),
    st.integers(0, 10_000).map(lambda each: each / 10_000) | st.sampled_from([-1, 2, "1", None]),
    st.sampled_from(["gpu_active_ratio", "gpu_scaled_ratio", "gpu_usage_ratio", "gpu_usage"]),
)
def test_macmon_in_each_of_its_schemas(memory, ratio, key):
    used, ram = memory
    document = {"memory": {"ram_total": ram, "ram_usage": used}}
    document[key] = [1296, ratio] if key == "gpu_usage" else ratio
    line = macmon.parse(json.dumps(document).encode())
    assert line.memory["host.memory.available_bytes"] == ram - used
    assert line.gpu.get("utilisation_ratio") == (ratio if isinstance(ratio, float) else None)
    assert line.chip == {}
