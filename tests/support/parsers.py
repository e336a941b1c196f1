"""Every parser of ours as a target: sound inputs, and a check that must pass for any bytes at all.

Those of what comes from a job are in job_parsers.py.
The property tests and tools/fuzz.py share these. A check may write into the working folder.
"""

import argparse
import contextlib
import gzip
import json
import math
import os
import re
import shutil
import signal
import struct
import zlib
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import msgspec

import runvitals
from runvitals.analysis.report import build_report
from runvitals.cli.compare import percentage_argument
from runvitals.cluster import prometheus, protocol
from runvitals.core.errors import InputError
from runvitals.core.sizes import MOST_BYTES, parse_size
from runvitals.core.snapshot import Snapshot
from runvitals.placement import hub
from runvitals.placement.engines import ENGINES
from runvitals.placement.hub_names import parse_hub_name
from runvitals.placement.model_files import read_model
from runvitals.recording import format
from runvitals.recording.events import Phase, Raised, Step, Waited
from runvitals.recording.packing import packed_lines
from runvitals.recording.search import run_folders
from runvitals.sampling.chain import Failure
from runvitals.sources.apple import macmon
from runvitals.sources.devices import Card
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.linux import activity, glance, mounts, scheduler, tasks
from runvitals.sources.linux.blocked import Waits
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.process import parse_statm
from runvitals.sources.linux.sockets import SocketTables
from runvitals.views.attempt import Attempt
from runvitals.views.listing import cache
from runvitals.views.listing.table import run_table
from runvitals.views.page.render import render_page
from runvitals.views.summary import summary

from support import GIB, MIB, PROJECT, cases, clusters, families, gguf_models, job_parsers
from support.damage import REFUSALS, Target, assert_possible, run, strict_json
from support.hardware import MACMON_LINE
from support.streams import MadeUp

FIXTURES = PROJECT / "tests" / "fixtures"

# Kernel files. An input is a file's path on one line, and then its content.

_CARD, _HWMON = "sys/class/drm/card0/device", "sys/class/drm/card0/device/hwmon/hwmon1"
_ADDED_FILES = {
    f"{_CARD}/vendor": "0x1002\n",
    f"{_CARD}/uevent": "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:03:00.0\n",
    f"{_CARD}/unique_id": "5f1e0a\n",
    f"{_CARD}/product_name": "Instinct MI300X\n",
    f"{_CARD}/mem_info_vram_total": f"{16 * GIB}\n",
    f"{_CARD}/mem_info_vram_used": f"{GIB}\n",
    f"{_CARD}/gpu_busy_percent": "40\n",
    f"{_CARD}/mem_busy_percent": "7\n",
    f"{_HWMON}/power1_average": "212000000\n",
    f"{_HWMON}/temp1_input": "64500\n",
    "sys/class/kfd/kfd/topology/nodes/1/properties": "simd_count 8\nlocation_id 768\ndomain 0\n",
    "proc/self/environ": "ROCR_VISIBLE_DEVICES=GPU-5f1e\0HIP_VISIBLE_DEVICES=0\0RANK=1\0"
    "LOCAL_RANK=1\0SLURM_JOB_ID=7\0SLURM_MEM_PER_CPU=100\0SLURM_CPUS_ON_NODE=2\0",
    "proc/self/cmdline": "python\0train.py\0",
    "proc/spl/kstat/zfs/arcstats": "name type data\nc_min 4 1000\nsize 4 5000\n",
}


def machine_files(pattern):
    """By path, those of two captured machines, each with an AMD card added."""
    files = {}
    for root in (FIXTURES / "guest-v1", FIXTURES / "guest-v2"):
        paths = (path for path in sorted(root.rglob("*")) if path.is_file())
        files |= {str(path.relative_to(FIXTURES)): path.read_bytes() for path in paths}
        files |= {f"{root.name}/{name}": text.encode() for name, text in _ADDED_FILES.items()}
    return {path: content for path, content in files.items() if re.search(pattern, path)}


def snapshot_with(path, content):
    """Of the machine that has this file, while it holds something else."""
    if not os.path.exists(path):
        for name, sound in machine_files("").items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(sound)
    sound = Path(path).read_bytes()
    Path(path).write_bytes(content)
    try:
        return runvitals.snapshot(root=path.partition("/")[0])
    finally:
        Path(path).write_bytes(sound)


def _kernel_target(pattern):
    files = machine_files(pattern)

    def check(data):
        line, _, content = data.partition(b"\n")
        path = line.decode("latin-1")
        path = path if path in files else [*files][sum(line) % len(files)]
        # A chain turns any error into a fallback, which would hide it from us.
        with mock.patch.object(Failure, "of", wraps=Failure.of) as failures:
            snapshot = snapshot_with(path, content)
        expected = (Absent, FileNotFoundError) if content == files[path] else REFUSALS
        for (error,), _ in failures.call_args_list:
            assert isinstance(error, expected), repr(error)
        for holder in (snapshot, *snapshot.devices):
            assert_possible(holder.metrics)
        for process in msgspec.to_builtins(snapshot.processes):
            assert_possible({k: v for k, v in process.items() if not isinstance(v, str)})
        msgspec.json.decode(msgspec.json.encode(snapshot), type=Snapshot)

    return Target(check, lambda: [b"%s\n%s" % (path.encode(), files[path]) for path in files])


def check_glance(data):
    """What only log_items() and glances read, with the same bytes in each file."""
    with contextlib.suppress(*REFUSALS):
        assert all(0 <= size < 2**63 for size in filter(None, parse_statm(data) or ()))
    os.makedirs("proc/1", exist_ok=True)
    for name in ("statm", "status", "wchan", "syscall"):
        Path("proc/1", name).write_bytes(data)
    files = Files(".")
    for read in (glance.read_anonymous, glance.read_wakeups):
        assert 0 <= (read(files, 1) or 0) < 2**63
    assert glance.read_wait(files, 1) in (None, "lock", "message")
    assert glance.has_handler(files, 1, signal.SIGUSR1) in (True, False)


def _glance_seeds():
    status = (FIXTURES / "guest-v2/proc/self/status").read_bytes()
    return [b"900 500 100 1 0 400 0\n", status, b"poll_schedule_timeout 0x0", b"futex_wait"]


_PID = 2**22 + 1  # beyond any real one, since a few readers also look into the live /proc
_THREAD_FILES = {
    "task/1/stat": f"1 (python) S 1{' 7' * 48}\n",
    "task/1/status": "voluntary_ctxt_switches:\t9\nnonvoluntary_ctxt_switches:\t2\n",
    "task/1/io": "rchar: 9\nwchar: 2\n",
    "task/1/schedstat": "900 500 7\n",
    "task/1/wchan": "locks_lock_inode_wait",
    "task/1/syscall": "73 0x3 0x2 0x0 0x0 0x0 0x0 0x7ffd 0x7f01\n",
    "status": "Uid:\t1000\t1000\nThreads:\t3\nCapEff:\t0000000001000000\n",
    "uid_map": "0 0 4294967295\n",
    "maps": "7f00-7f10 ---p 0 00:00 0\n7f10-7f90 rw-p 0 00:00 0\n"
    "7ffc-7ffe rw-p 0 00:00 0  [stack]\n",
    "net/tcp": "   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 "
    "00:00000000 00000000  0  0 77 1\n",
    "net/unix": "00000000: 00000002 00000000 00010000 0001 01 78 /tmp/a.sock\n",
    "fdinfo/3": "pos:\t4096\nflags:\t0100001\nmnt_id:\t31\nino:\t77\n",
    "mountinfo": "30 1 0:40 / /net rw - autofs systemd-1 rw\n"
    "31 30 0:41 / /net/a\\040b rw - fuse.s3fs b rw\n"
    "32 1 0:22 / /dev/shm rw - tmpfs shm rw\n"
    "1 0 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n",
    "../locks": "1: FLOCK  ADVISORY  WRITE 11 08:01:77 0 EOF\n"
    f"1: -> FLOCK  ADVISORY  WRITE {_PID} 08:01:77 0 EOF\n",
    "../loadavg": "0.1 0.2 0.3 1/99 7\n",
    "../stat": "cpu  1 2 3 4 5 6 7 8\ncpu0 1 2 3 4 5 6 7 8\nintr 0\n",
}


def check_process_files(data):
    """What is read of a process's threads, locks, sockets and mounts."""
    line, _, content = data.partition(b"\n")
    changed = name if (name := line.decode("latin-1")) in _THREAD_FILES else "mountinfo"
    folder, files = f"/proc/{_PID}", Files(".")
    for name in ("task/1", "net", "fdinfo", "fd/3"):
        os.makedirs(f".{folder}/{name}", exist_ok=True)
    for name, sound in _THREAD_FILES.items():
        Path(f".{folder}/{name}").write_bytes(content if name == changed else sound.encode())
    with mock.patch.object(os, "readlink", return_value="/net/a b/step-9.pt"):
        sockets = SocketTables(files).of(_PID, ["socket:[77]", "socket:[78]"])
        assert sockets.is_listening in (True, False)
        written = mounts.read_written_file(files, _PID, 3)
        assert written is None or 0 <= written.position < 2**63
        with contextlib.suppress(*REFUSALS):
            msgspec.json.encode(Waits(files, {_PID: 1}).read(_PID, 1))
    listed = mounts.read_mounts(files, folder)
    assert mounts.mount_of("/net/a b/step-9.pt", listed) in (*listed, None)
    msgspec.json.encode([(each.device, each.type) for each in listed])  # as `Disk` has them
    with contextlib.suppress(*REFUSALS):
        activity.read_counters(files, _PID, 1)
    assert activity.read_stack_checksum(files, _PID, _PID) is None
    figures = [*scheduler.read_thread_times(files, _PID, [1]).get(1, ())]
    figures += scheduler.read_busy_seconds(files, {0}).values()
    figures += tasks.read_bound_user(files, folder), tasks.count_host_tasks(files)
    assert all(0 <= (each or 0) < 2**63 for each in [*figures, tasks.count_user_tasks(files, 1000)])


def _process_files_seeds():
    seeds = [f"{name}\n{text}" for name, text in _THREAD_FILES.items()]
    calls = 0, 1, 2, 23, 35, 61, 202, 230, 247, -1
    seeds += [f"task/1/syscall\n{n} 0x0 0x1 0x7ffd 0x0 0x0 0x0 0x7ffd 0x7f01" for n in calls]
    return [seed.encode() for seed in seeds]


def check_macmon(data):
    with contextlib.suppress(Unavailable):
        line = macmon.parse(data)
        assert_possible(line.memory | line.chip | line.gpu)
        assert line.memory["host.memory.available_bytes"] < line.memory["host.memory.total_bytes"]


def _macmon_seeds():
    old = {"memory": MACMON_LINE["memory"], "gpu_usage": [1296, 0.5], "ecpu_usage_ratio": 0.25}
    return [json.dumps(line).encode() for line in (MACMON_LINE, old)]


def check_recording(data):
    Path("a.0000.jsonl").write_bytes(data)
    _check_recording_at("a.0000.jsonl")


def _check_recording_at(path):
    try:
        recording = runvitals.load(path)
    except InputError:
        return
    for attempt in recording.attempts or [[]]:
        # A rule that fails costs only a warning, which would hide it from us.
        with mock.patch("runvitals.analysis.findings.warn_once") as failed:
            report = build_report(attempt, cases.START)
        assert not failed.called, failed.call_args
        strict_json(json.dumps(msgspec.to_builtins(report)))
        assert "\x1b" not in summary(report, "out")


def _recording_seeds():
    """A job with much wrong with it: as samples, as a roll-up, and compressed."""
    job = job_parsers.Kept([], 0, probe=False, interval=20.0, limit=2 * GIB)
    for n in range(1, 13):
        figures = {"memory.total_bytes": 8 * GIB, "memory.free_bytes": (16 - n) * GIB // 2}
        figures |= {"allocator.active_bytes": n * GIB // 2, "utilisation_ratio": 0.1}
        figures |= {"energy_joules": 900 * n, "power_watts": 45}
        card = Card(id="GPU-0", kind="cuda", name="A GPU", index=0, metrics=figures)
        card.used_by_job = True
        waits = {"watched_seconds": 20 * n, "input_wait_seconds": 15 * n, "cpu_seconds": n}
        files = {"open_files": 80 * n, "open_files_limit": 1024}
        job.add(Phase(job.t, 10, "train"), Step(job.t, 10, n))
        job.add(Waited(job.t, 10, 15.0 * n, 20.0 * n))
        job.sample(
            cases.process(10, 100, rank=0, **waits | files),
            cases.process(11, 150 * n, name="pt_data_worker"),
            devices=[card],
            cgroup__cpu__periods=100 * n,
            cgroup__cpu__throttled_periods=90 * n,
            cgroup__cpu__throttled_seconds=9 * n,
            cgroup__cpu__limit_cores=1,
            job__cpu__limit_cores=1,
            host__shm__total_bytes=64 * MIB,
            host__shm__peak_bytes=5 * n * MIB,
            host__paging__swapped_in_bytes=n * GIB,
        )
    opening = job._decoder.context, job.stream.cache()
    so_far = [job.stream.header, *msgspec.json.decode(msgspec.json.encode(opening))]
    count = len(job.records)
    job.dies(11, "SIGKILL").add(Raised(job.t, 10, "train"), format.Dropped(job.t, 3))
    job.end(signal=signal.SIGKILL, cgroup__memory__oom_kills=1)
    lines = msgspec.json.Encoder().encode_lines
    endings = [job.records, so_far, so_far + job.records[count:], [so_far[0], job.stream.cache()]]
    released = max((FIXTURES / "format-1" / "recording").iterdir()).read_bytes()
    packed = b"".join(packed_lines(released.splitlines(keepends=True)))
    return [*map(lines, endings), released, packed, gzip.compress(lines(job.records[:12]), mtime=0)]


def _diagnostics_seeds():
    """With each kind of record that tells what went on inside a job."""
    lines = msgspec.json.Encoder().encode_lines
    return [lines(job.records) for job in job_parsers.troubled_jobs()]


def check_blocks(data):
    """The page reads a packed part by columns, as a summary does not."""
    Path("a.0000.jsonl").write_bytes(data)
    with contextlib.suppress(InputError):
        render_page(Attempt(runvitals.load("a.0000.jsonl"))).encode()


def _blocks_seeds():
    plain = _recording_seeds()[0], *_diagnostics_seeds()[1::2]
    return [b"".join(packed_lines(each.splitlines(keepends=True))) for each in plain]


def _bookmark_file():
    if not os.path.exists("marked"):
        with mock.patch("runvitals.recording.writer._QUICKLY_READ_BYTES", 500):
            MadeUp("marked").samples(*range(1, 20)).end()
    [file] = Path("marked").glob("*.bookmark.gz")
    return file


def check_bookmark(data):
    """An input is its text, since damage to the gzip would get no further than the checksum."""
    _bookmark_file().write_bytes(gzip.compress(data))
    _check_recording_at("marked")


def _listed_folder():
    if not os.path.exists("listed"):
        MadeUp("listed", labels={"lr": "0.1"}, commit="c0" * 20, job="20_1").samples(9).end(
            exit_code=1
        )
    return next(run_folders("listed"))


def check_list_cache(data):
    """As it is, and under a key that fits, since damage would otherwise get no further."""
    folder = _listed_folder()
    for entry in (data, b'{"key":%d,"runs":%s}' % (cache._key(folder, data), data)):
        with mock.patch.object(cache, "_read_attribute", return_value=entry):
            runs = cache.cached_runs(folder) or []
            strict_json(run("list", "listed", "--json"))
        for screen in (None, os.terminal_size((60, 20))) if runs else ():
            assert all(map(str.isprintable, run_table(runs, ".", screen)))


def _list_cache_seeds():
    [row] = json.loads(run("list", _listed_folder().path, "--json"))["runs"]
    other = row | {"job": "20_2", "run": 2, "attempts": 3, "step": 7, "problems": ["oom_kill"]}
    return [json.dumps(rows).encode() for rows in ([row], [row, other])]


def check_size(data):
    with contextlib.suppress(argparse.ArgumentTypeError):
        assert 0 <= percentage_argument(os.fsdecode(data)) <= 1e7
    with contextlib.suppress(InputError):
        assert 0 <= (size := parse_size(os.fsdecode(data))) <= MOST_BYTES
        assert size or not re.search(rb"[1-9]", data.lower().partition(b"e")[0])


# Models. A safetensors input is its header alone, since damage would change the header's length.

_TENSORS = {"model.embed_tokens.weight": [100, 16], "model.norm.weight": [16]} | {
    f"model.layers.{n}.self_attn.{kind}_proj.weight": [8, 16] for n in range(2) for kind in "kv"
}
_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "hidden_size": 16,
    "tie_word_embeddings": True,
    "text_config": {"n_kv_heads": 2, "layer_types": ["full_attention", "mamba"]},
}


def _check_model(path):
    with contextlib.suppress(InputError):
        shape = read_model(path)
        assert min(shape.weights + [each.size(1) for each in shape.cache]) >= 0
        assert sum(shape.weights) <= max(each.stat().st_size for each in Path("m").iterdir())
        context = ["--context=8"] * bool(shape.cache)
        assert run("place", "--node", "a=1GiB", "--model", path, *context)
        engine = [*ENGINES][zlib.crc32(repr(shape.cache).encode()) % len(ENGINES)]  # one, for speed
        run("place", "--node", "a=1GiB", "--model", path, "--engine", engine, *context)


def _model_target(name, seeds, wrap=bytes, tensors=_TENSORS):
    def check(data):
        shutil.rmtree("m", ignore_errors=True)
        clusters.write_safetensors("m/model.safetensors", tensors)
        Path("m", name).write_bytes(wrap(data))
        _check_model(f"m/{name}")

    return Target(check, seeds)


def check_hub_name(data):
    """No name may lead out of the repository's folder in the cache."""
    if name := parse_hub_name(os.fsdecode(data)):
        assert name.repository.count("/") == 1 and name.path.startswith(name.repository)
        assert ".." not in name.revision and not name.revision.startswith("/")


def _safetensors_seeds():
    clusters.write_safetensors("seed.safetensors", _TENSORS)
    return [Path("seed.safetensors").read_bytes()[8:].rstrip(b"\0")]


def _config_seeds():
    latent = {"kv_lora_rank": 4, "qk_rope_head_dim": 2, "torch_dtype": "float32", "n_head": 2}
    real = (families.FAMILIES | families.STRANGERS).items()
    real = [settings | {"model_type": name} for name, settings in real]
    packed = families.ATTENTION | {"quantization_config": {"quant_method": "fp8"}}
    packed |= {"model_type": "gemma4_text", "per_layer_config": {"5": {"head_dim": 8}}}
    return [json.dumps(each).encode() for each in (_CONFIG, latent, packed, *real)]


def check_gguf_settings(data):
    """An input is a header alone, and the weights are a hole."""
    shutil.rmtree("m", ignore_errors=True)
    os.mkdir("m")
    Path("m/m.gguf").write_bytes(data)
    os.truncate("m/m.gguf", len(data) + 64 * MIB)
    _check_model("m/m.gguf")


def _gguf_settings_seeds():
    paths = (
        gguf_models.write_model(name, layers=2, words=259) for name in gguf_models.ARCHITECTURES
    )
    return [Path(path).read_bytes()[: 1 << 15].rstrip(b"\0") for path in paths]


def check_remote(data):
    """An input is a reply's status, Content-Range and Content-Length, and then the file."""
    status, span, length, content = (data.split(b"\n", 3) + [b""] * 3)[:4]

    @contextlib.contextmanager
    def get(url, headers, seconds):
        start, last = map(int, headers["Range"].removeprefix("bytes=").split("-"))
        told = span.decode("latin-1").replace("START", str(start)).replace("LAST", str(last))
        reply = SimpleNamespace(status_code=int(status) if status in (b"200", b"416") else 206)
        reply.headers = {"Content-Range": told, "Content-Length": length.decode("latin-1")}
        yield reply, iter([content[start : last + 1]])

    listing = SimpleNamespace(sha="c0", siblings=[SimpleNamespace(rfilename="model.safetensors")])
    with (
        mock.patch.multiple(hub, _get=get, hf_raise_for_status=id, _AHEAD_BYTES=64),
        mock.patch.object(hub.HfApi, "model_info", return_value=listing),
        mock.patch.object(hub.constants, "HF_HUB_OFFLINE", False),
    ):
        run("place", "--node", "a=1GiB", "--model", "hf://org/name")


def _remote_seeds():
    [header] = _safetensors_seeds()
    files = struct.pack("<Q", len(header)) + header, write_gguf("seed.gguf", [4, 8]).read_bytes()
    seeds = [b"206\nbytes START-LAST/99999\n64\n" + each + bytes(9000) for each in files]
    return [*seeds, b"200\n\n12\n\4\0\0\0\0\0\0\0{}  ", b"416\n\n0\n"]


def write_gguf(path, layer_values, heads=4, kv_heads=(2,), width=16, **options):
    """By the `gguf` package, with a matrix of 16-bit values in each layer."""
    import gguf
    import numpy

    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_block_count(len(layer_values)), writer.add_embedding_length(width)
    writer.add_head_count(heads), writer.add_head_count_kv(list(kv_heads))
    writer.add_token_list(["a", "b"]), writer.add_custom_alignment(8)
    for number, values in enumerate(layer_values):
        writer.add_tensor(f"blk.{number}.attn_q.weight", numpy.zeros((values, 1), "f2"))
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    return Path(path)


# Clusters.


def _check_cluster(*source):
    """What is read can be shown, saved and planned on."""
    if (text := run("cluster", *source, "--json")) is None:
        return
    for node in strict_json(text)["nodes"]:
        assert 0 <= (node["age_seconds"] or 0) < math.inf
        assert node["status"] == "ok" or node["reason"] or "--state" in source
    assert run("cluster", *source)
    assert run("place", *source, "--size", "40GiB", "--layers", "4")


def check_state(data):
    Path("state.json").write_bytes(data)
    _check_cluster("--state", "state.json")


def _state_seeds():
    origin = {"source": "psutil", "age_seconds": 0.5, "skipped": [{"source": "a", "reason": "b"}]}
    more = {"time": 1.5, "sources": {"host.memory": origin}, "missing": {"devices": "nvml: lost"}}
    more |= {"missing_codes": {"devices": "failed"}}
    nodes = [clusters.node("a", devices=[clusters.gpu(GIB, limit=GIB)]), clusters.node("b", **more)]
    nodes.append({"node": "c", "status": "unreachable", "age_seconds": 9, "reason": "refused"})
    documents = {"format": 1, "nodes": nodes}, nodes[1]["snapshot"]
    return [json.dumps(each).encode() for each in documents]


def exo_state(free_bytes):
    def memory(free):
        return {"ramTotal": {"inBytes": 512 * GIB}, "ramAvailable": {"inBytes": free}}

    return {
        "nodeMemory": {f"id-{name}": memory(free) for name, free in free_bytes.items()},
        "nodeIdentities": {f"id-{name}": {"friendlyName": name} for name in free_bytes},
        "lastSeen": {f"id-{name}": "2026-01-01T10:00:00.5Z" for name in free_bytes},
        "topology": {"nodes": [f"id-{name}" for name in free_bytes]},
    }


def _exo_seeds():
    new = exo_state({"a": GIB, "b": 50 * GIB})
    profiles = {"x": {"friendlyName": "a", "memory": new["nodeMemory"]["id-a"]}}
    old = {"nodeProfiles": profiles, "topology": {"nodes": [{"nodeId": "x"}]}}
    return [json.dumps(each).encode() for each in (new, old)]


def prometheus_reply(free_bytes):
    def series(name, part, value, **labels):
        labels |= {"instance": f"{name}:9", "job": "runvitals", "part": part}
        return {"metric": labels, "value": [1.5, str(value)]}

    result = []
    for name, free in free_bytes.items():
        result += [
            series(name, "up", 1),
            series(name, protocol.AGENT, 1, nodename=name),
            series(name, "scraped_seconds_ago", 2.5, nodename=name),
            series(name, protocol.AGE, 0.5),
            series(name, protocol.INTERVAL, 1),
            series(name, protocol.SOURCE, 1, source="procfs"),
            series(name, protocol.series_name("job.memory.headroom_bytes"), free),
            series(name, protocol.DEVICE, 1, device="GPU-0", kind="cuda", index="0"),
            series(name, protocol.series_name("device.memory.free_bytes"), free, device="GPU-0"),
        ]
    return json.dumps({"status": "success", "data": {"result": result}}).encode()


def answering(reply):
    """Prometheus, without a connection."""
    return mock.patch.object(prometheus, "fetch_one", return_value=reply)


def check_prometheus(data):
    with answering(data):
        _check_cluster("--prometheus", "127.0.0.1:9")


def check_typed_nodes(data):
    _check_cluster(*(f"--node={word}" for word in os.fsdecode(data).split("\0")))


TARGETS = job_parsers.TARGETS | {
    "proc": _kernel_target(r"v2/proc/(?!self/(cgroup|mountinfo))"),
    "cgroup": _kernel_target(r"/cgroup|/mountinfo"),
    "amdgpu": _kernel_target(r"v2/(sys/class|proc/self/environ)"),
    "glance": Target(check_glance, _glance_seeds),
    "process_files": Target(check_process_files, _process_files_seeds),
    "macmon": Target(check_macmon, _macmon_seeds),
    "recording": Target(check_recording, _recording_seeds),
    "diagnostics": Target(check_recording, _diagnostics_seeds),
    "blocks": Target(check_blocks, _blocks_seeds),
    "bookmark": Target(check_bookmark, lambda: [gzip.decompress(_bookmark_file().read_bytes())]),
    "list_cache": Target(check_list_cache, _list_cache_seeds),
    "size": Target(check_size, lambda: [b"40GiB", b" 1.5 gigabytes", b"1_000e3MB", b"'.5T'"]),
    "safetensors": _model_target(
        "model.safetensors",
        _safetensors_seeds,
        lambda header: struct.pack("<Q", len(header)) + header + bytes(8192),
    ),
    "config": _model_target(
        "config.json", _config_seeds, tensors={f"h.{n}.w": [8] for n in range(6)}
    ),
    "index": _model_target(
        "model.safetensors.index.json", lambda: [b'{"weight_map": {"a": "model.safetensors"}}']
    ),
    "gguf": _model_target("m.gguf", lambda: [write_gguf("seed.gguf", [4, 8]).read_bytes()]),
    "gguf_settings": Target(check_gguf_settings, _gguf_settings_seeds),
    "remote": Target(check_remote, _remote_seeds),
    "hub_name": Target(check_hub_name, lambda: [b"o/n@v1:Q8_0", b"hf.co/o/n/blob/main/a%20b?x"]),
    "state": Target(check_state, _state_seeds),
    "exo": Target(check_state, _exo_seeds),
    "prometheus": Target(check_prometheus, lambda: [prometheus_reply({"a": 50 * GIB})]),
    "nodes": Target(check_typed_nodes, lambda: [b"a=40GiB,b=2 GB", b"a/cuda:0=8G\0b=50\0GB"]),
}
