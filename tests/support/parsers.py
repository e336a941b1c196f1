"""Every parser of ours as a target: sound inputs, and a check that must pass for any bytes at all.

The property tests and tools/fuzz.py share these. A check may write into the working folder.
"""

import argparse
import contextlib
import gzip
import io
import json
import math
import os
import re
import shutil
import signal
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import msgspec

import runvitals
from runvitals.analysis.report import build_report
from runvitals.analysis.stack_groups import Member, group_stacks, groups_as_json
from runvitals.cli import main as command_line
from runvitals.cli.compare import percentage_argument
from runvitals.cluster import prometheus, protocol
from runvitals.core.errors import InputError
from runvitals.core.fault_dumps import parse_fault_dump
from runvitals.core.sizes import MOST_BYTES, parse_size
from runvitals.core.snapshot import Origin, Snapshot
from runvitals.core.stacks import ProcessStacks
from runvitals.injob.channel import SUFFIX, Channel
from runvitals.placement.hub_names import parse_hub_name
from runvitals.placement.model_files import read_model
from runvitals.recorder.inbox import Inbox
from runvitals.recorder.transcribe import Transcriber
from runvitals.recording import format
from runvitals.recording.command import masked, title
from runvitals.recording.diagnostics import Crash, LastWords
from runvitals.recording.events import Phase, Raised, Step, Waited
from runvitals.recording.masking import masked_record
from runvitals.recording.packing import packed_lines
from runvitals.recording.reader import parse_line
from runvitals.recording.slurm_notices import most_telling, parse_notices
from runvitals.sampling.chain import Failure
from runvitals.sampling.devices import Allocations
from runvitals.sampling.sample import Sample
from runvitals.sources import py_spy, squeue
from runvitals.sources.apple import macmon
from runvitals.sources.devices import Card
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.linux import glance
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.process import parse_statm
from runvitals.views.stacks import stacks_text
from runvitals.views.summary import summary

from support import GIB, MIB, PROJECT, cases, clusters, errors, gpus
from support.hardware import MACMON_LINE

FIXTURES = PROJECT / "tests" / "fixtures"
_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|\[[^][\n]*\]|\{[^{}\n]*\}|[\w.+-]+|.', re.DOTALL)
_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?")
_NUMBERS = [b"0", b"-1", b"1", b"0.5", b"1e-320", b"9999999999", b"-9999999999", b"1e19", b"1e308"]
_NUMBERS += [b"1e999", b"NaN", b"-Inf", b"%d" % (2**63 - 1), b"%d" % 2**64, b"9" * 400, b"9" * 5000]
_OTHERS = [b"", b"null", b"true", b'""', b"[]", b"{}", b"[[]]", b'"\\ud800"', b'"\\u0000"', b"\0"]
_OTHERS += [b'"\\u001b[2J\\n"', b"\xff", b"\n", b" ", b"[" * 5000, "\u00b2\u2028".encode()]
_WORDS = [struct.pack("<Q", each) for each in (0, 1, 9, 2**31, 2**32 - 1, 2**63, 2**64 - 1)]


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]


def damaged(data, random):
    """With one piece changed. Most pieces are whole values, so that the damage gets past JSON."""
    if not data:
        return random.choice(_OTHERS)
    kind, numbers = random.random(), list(_NUMBER.finditer(data))
    if kind < 0.4 and numbers:
        (start, end), new = random.choice(numbers).span(), random.choice(_NUMBERS)
    elif kind < 0.8:
        old, other = random.choices(list(_TOKEN.finditer(data)), k=2)
        (start, end), new = old.span(), random.choice([other[0], random.choice(_OTHERS + _NUMBERS)])
    elif kind < 0.9:
        lines = data.splitlines(keepends=True)
        lines[random.randrange(len(lines))] = random.choice([b"", random.choice(lines)])
        return b"".join(lines)
    else:
        start, new = random.randrange(len(data)), random.choice(_WORDS)[: random.choice([1, 4, 8])]
        end = start + len(new) if kind < 0.98 else len(data)
    return data[:start] + new + data[end:]


def strict_json(text):
    """As any other language would read it: no NaN, and no half of a surrogate pair."""

    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    value = json.loads(text, parse_constant=refuse)
    json.dumps(value, ensure_ascii=False).encode()
    return value


def run(*arguments):
    """The command, in this process. It gives its result, or one line of refusal and None."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        code = command_line.main(list(arguments))
    if stdout.getvalue():
        assert "\x1b" not in stdout.getvalue()
        return stdout.getvalue()
    assert code in (1, 2)
    assert stderr.getvalue().splitlines()[-1].startswith("runvitals: ")
    return None


def assert_possible(metrics):
    for name, value in metrics.items():
        assert 0 <= value <= (1 if name.endswith("_ratio") else 2**63), (name, value)
        assert value or not re.search(r"(memory.total|\.limit)_(bytes|cores)", name), name


def assert_reads_back(records):
    for record in records:
        assert parse_line(msgspec.json.encode(record)) == [record]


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


_REFUSALS = (Unavailable, ValueError, OSError)


def _kernel_target(pattern):
    files = machine_files(pattern)

    def check(data):
        line, _, content = data.partition(b"\n")
        path = line.decode("latin-1")
        path = path if path in files else [*files][sum(line) % len(files)]
        # A chain turns any error into a fallback, which would hide it from us.
        with mock.patch.object(Failure, "of", wraps=Failure.of) as failures:
            snapshot = snapshot_with(path, content)
        expected = (Absent, FileNotFoundError) if content == files[path] else _REFUSALS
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
    with contextlib.suppress(*_REFUSALS):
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


def check_macmon(data):
    with contextlib.suppress(Unavailable):
        line = macmon.parse(data)
        assert_possible(line.memory | line.chip | line.gpu)
        assert line.memory["host.memory.available_bytes"] < line.memory["host.memory.total_bytes"]


def _macmon_seeds():
    old = {"memory": MACMON_LINE["memory"], "gpu_usage": [1296, 0.5], "ecpu_usage_ratio": 0.25}
    return [json.dumps(line).encode() for line in (MACMON_LINE, old)]


def check_py_spy(data):
    with contextlib.suppress(Unavailable):
        process = ProcessStacks(10, py_spy.parse_dump(data, 10))
        groups = group_stacks([Member("a", process)])
        strict_json(json.dumps(groups_as_json(groups)))
        assert "\x1b" not in stacks_text([], groups)


def _py_spy_seeds():
    frames = [{"name": "Thread.run", "filename": "/job/train.py", "line": 7, "module": None}]
    thread = {"thread_name": "MainThread", "os_thread_id": 10, "owns_gil": True, "frames": frames}
    return [json.dumps([thread | {"thread_name": None, "os_thread_id": None}, thread]).encode()]


def check_recording(data):
    Path("a.0000.jsonl").write_bytes(data)
    try:
        recording = runvitals.load("a.0000.jsonl")
    except InputError:
        return
    for attempt in recording.attempts or [[]]:
        # A rule that fails costs only a warning, which would hide it from us.
        with mock.patch("runvitals.analysis.findings.warn_once") as failed:
            report = build_report(attempt, cases.START)
        assert not failed.called, failed.call_args
        strict_json(json.dumps(msgspec.to_builtins(report)))
        assert "\x1b" not in summary(report, "out")


class _Kept(cases.Recording):
    def __init__(self, **options):
        super().__init__(**options)
        self.records = [self.stream.header]

    def add(self, *records):
        self.records += records
        return super().add(*records)


def _recording_seeds():
    """A job with much wrong with it: as samples, as a roll-up, and compressed."""
    job = _Kept(interval=20.0, limit=2 * GIB)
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


@contextlib.contextmanager
def open_inbox(name="marks" + SUFFIX):
    with contextlib.suppress(FileExistsError):
        os.mkfifo(name)
    with contextlib.closing(Channel(os.path.abspath(name))) as channel:
        yield Inbox(channel, 0.0), channel


def check_marks(data):
    """Whatever is let in must read back: one bad figure would spoil every later roll-up."""
    with open_inbox() as (inbox, channel):
        os.write(channel.descriptor, data[: 1 << 16])
        records, ranks, cards = inbox.take_records(), inbox.take_ranks(), []
        peaks = {f"peak of {pid}": peak for pid, peak in inbox.take_cleared_peaks()}
        Allocations().add_to(cards, inbox.take_allocations(), [])
    processes = [cases.process(pid, rank=rank) for pid, rank in ranks.items()]
    sample = Sample(1.0, peaks, processes, {}, {"processes": Origin("procfs", 0.0, [])}, cards)
    assert_reads_back(records + Transcriber(0.0).sample(sample, cases.START))
    assert all(record.marks > 0 for record in records if isinstance(record, format.Dropped))


def _marks_seeds():
    allocation = ["cuda", 0, "A GPU", "0", "aa", None, 80 * GIB, GIB, 2 * GIB, GIB, GIB, 9, 1, 0]
    values = {"step": 7, "phase": "train", "raised": "eval", "waited": "1.5 20.0", "rank": 3}
    values |= {"peak": GIB, "allocation": json.dumps(allocation)}
    messages = [f"{kind} 10 5.25 0 {value}\0".encode() for kind, value in values.items()]
    fields = {"step": {"step": 7, "thread": 9}, "allocation": {"allocation": allocation}}
    fields |= {"phase": {"name": "train", "thread": 0, "peak_rss_bytes": GIB}}
    frame = {"file": "/job/train.py", "line": 9, "function": "f", "source": "f(x)"}
    chain = [{"type": "KeyError", "message": "'fox'", "frames": [frame], "relation": "cause"}]
    fields |= {"error": {"how": "thread", "chain": chain, "thread_name": "loader"}}
    messages += [f"{k}:0:0:1 10 5.25 2 {json.dumps(v)}\0".encode() for k, v in fields.items()]
    messages.append(b'raised:4:0:2 10 5.25 0 {"phase":"ev\0raised:4:1:2 10 5.25 0 al"}\0')
    return [*messages, b"".join(messages)]


def check_size(data):
    with contextlib.suppress(argparse.ArgumentTypeError):
        assert 0 <= percentage_argument(os.fsdecode(data)) <= 1e7
    with contextlib.suppress(InputError):
        assert 0 <= (size := parse_size(os.fsdecode(data))) <= MOST_BYTES
        assert size or not re.search(rb"[1-9]", data.lower().partition(b"e")[0])


def check_command(data):
    words = os.fsdecode(data).split("\0")
    kept = masked(words, 400)
    assert len(" ".join(kept)) <= 400 + len("...")
    assert_reads_back([format.ProcessRecord(0.0, 0, 1, title(kept), "main", command=kept)])


def check_traceback(data):
    """As a job's last words, and as the message of an error from a worker."""
    text = data.decode(errors="replace")
    printed = errors.Job(errors.ranks(has_probe=False), 2).dies(12, exit_code=1).says(text)
    again = errors.raised("KeyError", f"Original Traceback {text}", "<module>:3")
    crashed = errors.Job([cases.process()], 2).says(text).end(signal=signal.SIGSEGV)
    with mock.patch("runvitals.analysis.findings.warn_once") as a_rule_failed:
        for job in (
            printed.end(1),
            errors.Job(errors.ranks(), 2).raises(12, again).end(1),
            crashed,
        ):
            report = job.report()
            strict_json(msgspec.json.encode(report))
            assert summary(report, None).replace("\n", "").isprintable()
    assert a_rule_failed.call_args is None


def _traceback_seeds():
    plain = errors.FROM_A_LOADER.partition("Original ")[2].replace("_worker_loop", "<module>")
    link = "\nDuring handling of the above exception, another exception occurred:\n\n"
    pool = f'multiprocessing.pool.RemoteTraceback: \n"""\n{plain}"""\n{link}{plain}'
    launcher = f"{errors.CHILD_FAILED}: {errors.TORCHRUNS_REPORT.format(1, 12)}"
    lasts = (f"KeyError: {errors.FROM_A_LOADER}", f"RuntimeError: {errors.LOST_PEER}", launcher)
    texts = [plain.replace("KeyError: 'fox'", last) for last in lasts]
    labelled = "".join(f"[rank1]: {line}\n" for line in (plain + link + texts[1]).splitlines())
    return [text.encode() for text in (*texts, pool, labelled, errors.WATCHDOG.format(1))]


def check_gpu_oom(data):
    """As the message of the error that ends a job, with a card in its record and without."""
    error = errors.raised("RuntimeError", data.decode(errors="replace"), "<module>:3")
    with mock.patch("runvitals.analysis.findings.warn_once") as a_rule_failed:
        for cards in ([], [gpus.card(job=20, others=3)]):
            report = gpus.job_on(*cards, seconds=2).raises(10, error).end(1).report()
            strict_json(msgspec.json.encode(report))
            assert summary(report, None).replace("\n", "").isprintable()
    assert a_rule_failed.call_args is None


def _command_seeds():
    script = (
        """curl -u me:pw -H 'Authorization: Bearer abc' https://me:pw@db/x?sig=1 '{"key": 1}'"""
    )
    commands = [["python", "-m", "x", "--api-key", "abc", "HF_TOKEN=hf_abc"], ["sh", "-c", script]]
    return ["\0".join(command).encode() for command in commands]


FAULT_DUMP = r"""Fatal Python error: Segmentation fault

Current thread 0x00007f01 [loader] (most recent call first):
  Garbage-collecting
  File ???, line ??? in f
  File "/job/\xe9.py", line 9 in load

Thread 0x00007f02 (most recent call first):
  File "/env/runvitals/injob/probe/server.py", line 70 in _serve

Thread 0x00007f03 (most recent call first):
  File "/usr/lib/python3.11/threading.py", line 327 in wait
  File "/job/train.py", line 20 in <module>

Extension modules: numpy._core._multiarray_umath (total: 1)
"""


def check_fault_dump(data):
    if dump := parse_fault_dump(data.decode(errors="replace")):
        assert dump.cause in signal.Signals.__members__
        assert dump.threads or not dump.is_in_python_thread
        assert_reads_back([Crash(0.0, 1, *dump)])


def check_message(data):
    text = os.fsdecode(data)
    kept = masked_record(LastWords(0.0, [text, f"{text[:1000]}\n hf_{'a1' * 17}"]))
    assert "a1" * 17 not in kept.lines[1].rpartition("\n")[2]
    assert_reads_back([kept])


def _message_seeds():
    return [
        b"['x', '--token', 'abc'] f(api_key=\"a\", key=len) Bearer a1b2c3d4e5f6 a://b:c@d?sig=1"
    ]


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
    return [json.dumps(each).encode() for each in (_CONFIG, latent)]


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


def check_squeue(data):
    answer = squeue.parse(data.decode(errors="replace"), "20", now=0)
    assert all(0 <= (each or 0) < 1e8 for each in (answer.end_time, answer.limit_seconds))


SLURM_OUTPUT = b"""slurmstepd: error: StepId=12.0 exceeded memory limit (300 > 200), being killed
slurmstepd: error: *** STEP 12.0 ON n1 CANCELLED AT 2026-12-31T04:40:01 ***
slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2026-12-31T04:40:01 DUE TO TIME LIMIT ***
"""


def check_slurm_output(data):
    notice = most_telling(each.notice for each in parse_notices(data, "12", "0"))
    assert notice is None or (notice.line.isprintable() and notice.line.encode() in data)


TARGETS = {
    "proc": _kernel_target(r"v2/proc/(?!self/(cgroup|mountinfo))"),
    "cgroup": _kernel_target(r"/cgroup|/mountinfo"),
    "amdgpu": _kernel_target(r"v2/(sys/class|proc/self/environ)"),
    "glance": Target(check_glance, _glance_seeds),
    "macmon": Target(check_macmon, _macmon_seeds),
    "py-spy": Target(check_py_spy, _py_spy_seeds),
    "squeue": Target(check_squeue, lambda: [b"21 9:58 10:00\n20 1-02:03:04 2-00:00:00\n"]),
    "recording": Target(check_recording, _recording_seeds),
    "marks": Target(check_marks, _marks_seeds),
    "size": Target(check_size, lambda: [b"40GiB", b" 1.5 gigabytes", b"1_000e3MB", b"'.5T'"]),
    "command": Target(check_command, _command_seeds),
    "fault_dump": Target(check_fault_dump, lambda: [FAULT_DUMP.encode()]),
    "slurm_output": Target(check_slurm_output, lambda: [SLURM_OUTPUT]),
    "message": Target(check_message, _message_seeds),
    "traceback": Target(check_traceback, _traceback_seeds),
    "gpu_oom": Target(check_gpu_oom, lambda: [text.encode() for text in gpus.TEXTS.values()]),
    "safetensors": _model_target(
        "model.safetensors",
        _safetensors_seeds,
        lambda header: struct.pack("<Q", len(header)) + header + bytes(8192),
    ),
    "config": _model_target("config.json", _config_seeds, tensors={"h.0.w": [8], "h.1.w": [8]}),
    "index": _model_target(
        "model.safetensors.index.json", lambda: [b'{"weight_map": {"a": "model.safetensors"}}']
    ),
    "gguf": _model_target("m.gguf", lambda: [write_gguf("seed.gguf", [4, 8]).read_bytes()]),
    "hub_name": Target(check_hub_name, lambda: [b"o/n@v1:Q8_0", b"hf.co/o/n/blob/main/a%20b?x"]),
    "state": Target(check_state, _state_seeds),
    "exo": Target(check_state, _exo_seeds),
    "prometheus": Target(check_prometheus, lambda: [prometheus_reply({"a": 50 * GIB})]),
    "nodes": Target(check_typed_nodes, lambda: [b"a=40GiB,b=2 GB", b"a/cuda:0=8G\0b=50\0GB"]),
}
