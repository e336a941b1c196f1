"""The targets for what comes from a job: its events, its probes' answers, its output and its files.

What a parser lets in is stored and reported too, since the rules read it much as a parser does.
"""

import contextlib
import json
import os
import signal
import struct
from pathlib import Path
from unittest import mock

import msgspec

from runvitals.analysis.stack_groups import Member, group_stacks, groups_as_json
from runvitals.core.disks import Disk, WrittenFile
from runvitals.core.fault_dumps import parse_fault_dump
from runvitals.core.holders import Census, Heap, Holder
from runvitals.core.snapshot import Origin
from runvitals.core.stacks import ProcessStacks, StackFrame, ThreadStack, Wait
from runvitals.injob import sender
from runvitals.injob.channel import SUFFIX, Channel
from runvitals.injob.probe import client
from runvitals.injob.probe.folder import socket_path
from runvitals.recorder import cleanup_blocks, last_words
from runvitals.recorder.inbox import Inbox
from runvitals.recorder.lock_files import polled_lock
from runvitals.recorder.options import RecorderOptions
from runvitals.recorder.transcribe import Transcriber
from runvitals.recording import format, slurm_notices
from runvitals.recording.command import masked, title
from runvitals.recording.diagnostics import Crash, Holders, LastWords, Stacks
from runvitals.recording.events import Allocated, Error, Step
from runvitals.recording.masking import masked_record
from runvitals.recording.slurm_notices import most_telling, parse_notices
from runvitals.recording.stops import SlurmNotice, SlurmOutput, StopRecord
from runvitals.sampling.allocations import Allocations
from runvitals.sampling.sample import Sample
from runvitals.sources import launcher, py_spy, squeue
from runvitals.sources.deadline import DeadlineFinder
from runvitals.sources.errors import Unavailable
from runvitals.sources.git import read_commit
from runvitals.sources.grant import read_grant
from runvitals.views.stacks import stacks_text

from support import GIB, MIB, cases, errors, gpus, stacks
from support.damage import Target, assert_can_be_reported, assert_reads_back, stored, strict_json


class Kept(errors.Job):
    """It keeps its records, as a file would have them."""

    def __init__(self, *arguments, **options):
        self._added = []
        super().__init__(*arguments, **options)

    @property
    def records(self):
        return [self.stream.header, *self._added]

    def add(self, *records):
        self._added += records
        return super().add(*records)


def _standing(processes, reason):
    """Three ranks that hang, are told to stop, or have lost one of their number."""
    job = Kept(errors.ranks(), 4, interval=10.0)
    for process in processes:
        rank = process.pid - 11 if process.pid > 10 else None
        process.role, process.rank = "main" if rank is None else "rank", rank
        process.parent_pid, process.name = 1 if rank is None else 10, "python"
    if reason == "error":
        job.raises(11, errors.LOST)
    job.add(stored(Stacks(job.t + 0.15, reason, processes)))
    if reason == "stall":
        job.sample(*job.team, count=4)
    return job.end(1) if reason == "error" else job.end(signal=signal.SIGTERM)


def _leaking(censuses):
    job = Kept([], 0, interval=3.0)
    walks = dict(zip((4, 6, 9), censuses, strict=False))
    for n in range(1, 11):
        job.add(Step(job.t, 10, 30 * n))
        job.sample(cases.process(mib=100 + 30 * n, has_probe=True))
        if census := walks.get(n):
            job.add(stored(Holders(job.t + 0.01, census, (100 + 30 * n) * MIB, None, 30 * n)))
    return job.end()


def troubled_jobs():
    yield _standing(_HANGS[0], "stall")
    yield _leaking(_LEAKS[0])
    failed = Kept(errors.ranks(), 2).raises(12, errors.VALUE_ERROR, errors.KEY_ERROR)
    yield failed.raises(11, errors.LOST).says(_stderr_seeds()[2].decode()).end(1)
    crashed = Kept([cases.process()], 2)
    yield crashed.add(Crash(2.0, 10, *parse_fault_dump(FAULT_DUMP))).end(signal=signal.SIGSEGV)
    stopped = Kept([cases.process()], 2, grant=read_grant({"SLURM_JOB_ID": "1"}), job="1")
    stopped.add(format.Deadline(2.0, cases.START + 3, "squeue", 60.0), Step(2.0, 10, 5, total=99))
    stopped.add(StopRecord(2.0, "SIGTERM", notice=SlurmNotice("time_limit", "*** JOB 1 ***")))
    yield stopped.end(signal=signal.SIGTERM)
    full = Kept([], 0, interval=10.0)
    for n in range(6):
        counts = {"passed_bytes": n * GIB, "stored_bytes": n * GIB, "writer_pid": 10}
        file = WrittenFile(10, "/scratch/step-9.pt", GIB)
        disk = Disk("8:1", "/scratch", "ext4", 9 * GIB, (5 - n) * GIB, 99, 9, file=file, **counts)
        full.add(format.Disks(full.t + 10, [disk])).sample(cases.process())
    yield full.raises(10, errors.raised("OSError", "No space left on device", "save:3")).end(1)


# Events.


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
    allocation = _ALLOCATION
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


def check_errors(data):
    with open_inbox() as (inbox, channel):
        os.write(channel.descriptor, data[: 1 << 16])
        records = inbox.take_records()
    cleanup_blocks.CleanupMarker().mark(records)
    job = errors.Job(errors.ranks(), 2).add(*map(stored, records))
    assert_can_be_reported(job.dies(12, after=0.4, exit_code=1).dies(11, "SIGTERM", 0.6).end(1))


def _errors_seeds():
    """By the real sender, and the longest in several pieces."""

    def sent(pid, how, *chain, **fields):
        fields |= {"how": how, "chain": msgspec.to_builtins(chain)}
        return b"".join(sender._in_pieces("error", b"%d 2.1 0" % pid, fields))

    loader = errors.raised("KeyError", errors.FROM_A_LOADER, "<module>:29 train:21")
    cause = errors.raised("OSError", "[Errno 28] No space left on device", "train:9", "cause")
    long = errors.raised("ValueError", "bad shape " * 500, "<module>:29 train:20")
    peers = sent(11, "unhandled", errors.LOST) + sent(10, "exit", errors.child_failed(1, 12))
    return [
        sent(12, "unhandled", loader, rank=1) + sent(13, "forwarded", errors.KEY_ERROR) + peers,
        sent(12, "thread", errors.VALUE_ERROR, cause, thread_name="saver") + peers,
        sent(12, "logged", errors.TIMEOUT, seconds_before=0.5, exit_code=1),
        sent(12, "unhandled", long) + b'step:0:0:1 12 2.0 0 {"step":7,"total":9}\0',
    ]


# Answers of probes. An input has one on each line.


def _answered(ask, pid, answer):
    Path(socket_path(".", pid)).touch()
    connection = mock.Mock(
        **{"recvmsg.return_value": (answer, [(0, 0, struct.pack("i", pid))], 0, 0)}
    )
    with mock.patch.object(client, "_ask", return_value=connection):
        return ask([pid], ["."], 1).get(pid)


def _as_answers(values):
    return "\n".join(ascii(json.loads(msgspec.json.encode(each))) for each in values).encode()


def _check_stacks(processes):
    assert_can_be_reported(*(_standing(processes, why) for why in ("stall", "stop", "error")))
    groups = group_stacks(
        [Member("a", each) for each in stored(Stacks(0, "stop", processes)).processes]
    )
    strict_json(json.dumps(groups_as_json(groups)))
    assert "\x1b" not in stacks_text([], groups)


def check_probe_stacks(data):
    lines = enumerate(data.split(b"\n")[:4], 10)
    _check_stacks([*filter(None, (_answered(client.ask_for_stacks, *each) for each in lines))])


def _hang(*threads):
    return [stacks.launcher(), stacks.rank(0), stacks.rank(1, *threads), stacks.rank(2)]


_HANGS = [
    _hang(stacks.thread("open_shard", wait=Wait("read", "/lustre/0412.tar"))),
    _hang(stacks.thread("save", wait=Wait("file_lock", "/a.lock", (11,)))),
    _hang(stacks.thread("retry", wait=Wait("sleep", seconds_left=900.0))),
    _hang(stacks.thread("fit", stacks.NEXT_BATCH), stacks.thread("", stacks.FEED, name="feeder")),
    _hang(stacks.thread("train", stacks.JOIN, handling=[errors.KEY_ERROR])),
    _hang(stacks.thread("match", wait="running", activity="spinning", holds_gil=True)),
]


def check_probe_holders(data):
    answers = (_answered(client.ask_for_holders, 10, line) for line in data.split(b"\n")[:3])
    assert_can_be_reported(_leaking([*filter(None, answers)]))


def _leak(share=0.9, kind="container", heap=(1, 0), **fields):
    def census(mib):
        held = {"cpu": int(share * mib * MIB), "cuda:0": mib}
        holder = Holder("fit", "self.log", kind, "list", held, "/a.py", 43, mib, "Tensor", **fields)
        return Census(
            10, [holder], Heap(*(each * mib * MIB for each in heap), 999), cpu_seconds=0.1
        )

    return [census(30 * n) for n in (4, 6, 9)]


_LEAKS = [
    _leak(owner="Trainer"),
    _leak(most_items=999, keeps_views=True, objects=99),
    _leak(0.01, "graph", keeps_graphs=True, has_hidden_bytes=True),
    _leak(0.2, "cache", heap=(0, 1), is_rough=True),
]


def check_probe_allocations(data):
    events, cards = [], []
    with contextlib.suppress(ValueError):  # as the recorder does
        answer = _answered(client.ask_for_allocations, 10, data) or []
        events = [Allocated(1.0, 10, each) for each in answer]
    Allocations().add_to(cards, Inbox(None, 0.0).take_allocations(events), [])
    sample = Sample(1.0, {}, [], {}, {"processes": Origin("procfs", 0.0, [])}, cards)
    assert_reads_back(Transcriber(0.0).sample(sample, cases.START))
    assert_can_be_reported(gpus.job_on(*cards, seconds=2).end())


def check_py_spy(data):
    with contextlib.suppress(Unavailable):
        _check_stacks([stacks.rank(0), ProcessStacks(12, py_spy.parse_dump(data, 12))])


def _py_spy_seeds():
    frames = [{"name": "Thread.run", "filename": "/job/train.py", "line": 7, "module": None}]
    thread = {"thread_name": "MainThread", "os_thread_id": 12, "owns_gil": True, "frames": frames}
    return [json.dumps([thread | {"thread_name": None, "os_thread_id": None}, thread]).encode()]


# What a job prints.


def check_stderr(data):
    """As the end of a job that failed or aborted with no probe in it."""
    Path("job.err").write_bytes(data)
    options = RecorderOptions("run", None, 1.0, pss=True)
    options.stderr_bytes = 0
    with mock.patch.multiple(last_words, _path_of_own_stderr=lambda: "job.err", _WAIT_SECONDS=None):
        tail = last_words.StderrTail(options)
        [words] = tail.last_words(format.End(2.0, "exited", 1), [])
    os.close(tail._descriptor)
    words = stored(LastWords(2.0, words.lines, 2.0))
    team, alone = errors.ranks(has_probe=False), [cases.process()]
    assert_can_be_reported(
        errors.Job(team, 2).dies(12, exit_code=1).add(words).end(1),
        errors.Job(team, 2).dies(12, "SIGABRT").add(words).end(1),
        errors.Job(alone, 2).add(words).end(signal=signal.SIGSEGV),
    )


def _stderr_seeds():
    engine = "(EngineCore_0 pid=12) torch.OutOfMemoryError: CUDA out of memory. Tried to allocate\n"
    others = (
        engine + "RuntimeError: Engine core initialization failed.",
        "terminate called after throwing\n  what():  CUDA error: an illegal memory access",
        " 40%|##  |\r 50%|### |\nrunvitals: a warning\n  of ours",
        "\x1b[31m 1: ERROR failed (exitcode: 1)",
        FAULT_DUMP,
    )
    return [*_traceback_seeds(), *(text.encode() for text in others)]


def check_traceback(data):
    """As the message of an error from a worker."""
    text = data.decode(errors="replace")
    again = errors.raised("KeyError", f"Original Traceback {text}", "<module>:3")
    job = errors.Job(errors.ranks(), 2)
    assert_can_be_reported(job.add(stored(Error(2.1, 12, "unhandled", [again]))).end(1))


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
    for cards in ([], [gpus.card(job=20, others=3)]):
        assert_can_be_reported(gpus.job_on(*cards, seconds=2).raises(10, error).end(1))
    faulty = gpus.card(**gpus.xid(48, "hardware"))
    job = gpus.job_on(gpus.card(), seconds=2).raises(10, error)
    assert_can_be_reported(job.end(1, devices=[faulty]))


def _gpu_error_seeds():
    faults = "an illegal memory access was encountered", "uncorrectable ECC error encountered"
    texts = *gpus.TEXTS.values(), *(f"CUDA error: {each}" for each in faults)
    return [text.encode() for text in texts]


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
        assert_reads_back([crash := Crash(2.0, 10, *dump)])
        job = errors.Job([cases.process()], 2).add(stored(crash))
        assert_can_be_reported(job.end(signal=signal.Signals[dump.cause]))


def check_message(data):
    text = os.fsdecode(data)
    kept = masked_record(LastWords(0.0, [text, f"{text[:1000]}\n hf_{'a1' * 17}"]))
    assert "a1" * 17 not in kept.lines[1].rpartition("\n")[2]
    assert_reads_back([kept])


def _message_seeds():
    return [
        b"['x', '--token', 'abc'] f(api_key=\"a\", key=len) Bearer a1b2c3d4e5f6 a://b:c@d?sig=1"
    ]


# A job's command, variables and files.


def check_command(data):
    words = os.fsdecode(data).split("\0")
    kept = masked(words, 400)
    assert len(" ".join(kept)) <= 400 + len("...")
    assert_reads_back([format.ProcessRecord(0.0, 0, 1, title(kept), "main", command=kept)])
    launcher.rendezvous_name(words)
    itself = errors.Job([cases.process()], 2)
    itself.stream.header.command = masked(words)
    its_child = errors.Job([cases.process(mib=2), cases.process(11, command=kept)], 4)
    assert_can_be_reported(itself.end(), its_child.end())


def _command_seeds():
    script = (
        """curl -u me:pw -H 'Authorization: Bearer abc' https://me:pw@db/x?sig=1 '{"key": 1}'"""
    )
    commands = [["python", "-m", "x", "--api-key", "abc", "HF_TOKEN=hf_abc"], ["sh", "-c", script]]
    commands += [["bash", "-lc", "cd $(pwd) && env A=1 docker run img a.py > log # b\npython b.py"]]
    commands += [["uv", "run", "torchrun", "--nproc-per-node", "2", "--rdzv-id=7", "-m", "train"]]
    commands += [["srun", "a.py"]]
    return ["\0".join(command).encode() for command in commands]


def check_variables(data):
    variables = dict(each.partition("=")[::2] for each in os.fsdecode(data).split("\0"))
    (run, launch), rank = launcher.run_ids(variables), launcher.rank(variables)
    told = {"run": run, "launch": launch, "rank": rank and rank.number}
    told |= {"job": launcher.job_id(variables), "array_size": launcher.array_size(variables)}
    job = errors.Job([cases.process()], 2, grant=read_grant(variables), **told)
    assert_reads_back([job.stream.header])
    if limit := DeadlineFinder(variables, may_ask=False).limit:
        job.add(stored(format.Deadline(2.0, limit.end_time, limit.source, limit.seconds)))
    assert_can_be_reported(job.end())


def _variables_seeds():
    slurm = "JOB_ID=7 CPUS_ON_NODE=8 GPUS_ON_NODE=2 NTASKS=7 TASKS_PER_NODE=2(x3),1 NODEID=3 "
    step = "STEP_ID=0 PROCID=1 STEP_TASKS_PER_NODE=2 MEM_PER_CPU=100 CPUS_PER_GPU=2 "
    array = "ARRAY_JOB_ID=5 ARRAY_TASK_ID=1 ARRAY_TASK_COUNT=9 MEM_PER_GPU=900 "
    times = "JOB_START_TIME=1700000000 JOB_END_TIME=1700000600"
    texts = [" SLURM_".join(["", *(slurm + each + times).split()]) for each in (step, array)]
    texts += [
        "KUBERNETES_SERVICE_HOST=a NVIDIA_VISIBLE_DEVICES=0,GPU-a RANK=1 TORCHELASTIC_RUN_ID=a"
    ]
    return ["\0".join(text.split()).encode() for text in texts]


def check_source(data):
    """The job's own code, which is read for its `finally` blocks and its loops around a lock."""
    Path("job.py").write_bytes(data)
    path = os.path.abspath("job.py")
    assert all(each.start > 0 for each in cleanup_blocks._read_blocks.__wrapped__(path))
    thread = ThreadStack("MainThread", [StackFrame(path, 3, "wait")], wait=Wait("sleep"))
    msgspec.json.encode(polled_lock(thread))


SOURCE = b"""# coding: utf-8
while os.path.exists("data.lock"):
    time.sleep(1)
try:
    train()
except KeyError:
    sys.exit(1)
finally:
    save()
"""


def check_git(data):
    """HEAD, and then the packed references."""
    os.makedirs("repository/.git", exist_ok=True)
    for name, content in zip(("HEAD", "packed-refs"), data.partition(b"\n")[::2], strict=True):
        Path("repository/.git", name).write_bytes(content)
    assert len(read_commit("/repository", os.getcwd()) or "") in (0, 40, 64)


# Slurm.


def check_squeue(data):
    """As its output, and as the answer that a job's processes share in a file."""
    answer = squeue.parse(data.decode(errors="replace"), "20", now=0)
    assert all(0 <= (each or 0) < 1e8 for each in (answer.end_time, answer.limit_seconds))
    Path("answer").write_bytes(data)
    with (
        open("answer", "r+b") as file,
        mock.patch.object(squeue, "_shared_file", lambda _: contextlib.nullcontext(file.fileno())),
        mock.patch.object(squeue, "_call", return_value=answer),
    ):
        shared = squeue.ask({"SLURM_JOB_ID": "20"}, 0)
    if shared.end_time is not None:
        deadline = stored(format.Deadline(2.0, shared.end_time, "squeue", shared.limit_seconds))
        job = errors.Job([cases.process()], 2).add(deadline, Step(2.0, 10, 5, total=99))
        assert_can_be_reported(job.end(signal=signal.SIGTERM))


def _squeue_seeds():
    shared = squeue.Answer(9e9, cases.START + 3, 600)
    return [b"21 9:58 10:00\n20 1-02:03:04 2-00:00:00\n", msgspec.json.encode(shared)]


SLURM_OUTPUT = b"""slurmstepd: error: StepId=12.0 exceeded memory limit (300 > 200), being killed
slurmstepd: error: *** STEP 12.0 ON n1 CANCELLED AT 2023-11-14T22:13:22 ***
slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2023-11-14T22:13:22 DUE TO TIME LIMIT ***
"""


def check_slurm_output(data):
    dated = list(parse_notices(data, "12", "0"))
    assert all(each.was_got_over(0, 0) is False for each in dated)
    if notice := most_telling(each.notice for each in dated):
        assert notice.line.isprintable() and notice.line.encode() in data
        job = errors.Job([cases.process()], 2).add(stored(StopRecord(2.0, notice=notice)))
        assert_can_be_reported(job.end(signal=signal.SIGKILL))
    Path("job.out").write_bytes(data)
    cut_off = errors.Job([cases.process()], 2).add(SlurmOutput(0, "job.out", "12", "0"))
    slurm_notices._parsed.cache_clear()  # two inputs may have one size and time
    with mock.patch.object(slurm_notices, "_WAIT_SECONDS", None):
        slurm_notices.add_missed_notice(cut_off.stream)
    assert_can_be_reported(cut_off)


_ALLOCATION = ("cuda", 0, "A GPU", "0", "aa", None, 80 * GIB, GIB, 2 * GIB, GIB, GIB, 9, 1, 0)
TARGETS = {
    "marks": Target(check_marks, _marks_seeds),
    "errors": Target(check_errors, _errors_seeds),
    "probe_stacks": Target(
        check_probe_stacks, lambda: [_as_answers(p.threads for p in each) for each in _HANGS]
    ),
    "probe_holders": Target(check_probe_holders, lambda: [*map(_as_answers, _LEAKS)]),
    "probe_allocations": Target(check_probe_allocations, lambda: [_as_answers([[_ALLOCATION]])]),
    "py-spy": Target(check_py_spy, _py_spy_seeds),
    "stderr": Target(check_stderr, _stderr_seeds),
    "traceback": Target(check_traceback, _traceback_seeds),
    "gpu_oom": Target(check_gpu_oom, _gpu_error_seeds),
    "fault_dump": Target(check_fault_dump, lambda: [FAULT_DUMP.encode()]),
    "message": Target(check_message, _message_seeds),
    "command": Target(check_command, _command_seeds),
    "variables": Target(check_variables, _variables_seeds),
    "source": Target(check_source, lambda: [SOURCE]),
    "git": Target(check_git, lambda: [b"ref: refs/heads/a\n%s refs/heads/a\n" % (b"c0" * 20)]),
    "squeue": Target(check_squeue, _squeue_seeds),
    "slurm_output": Target(
        check_slurm_output, lambda: [SLURM_OUTPUT, SLURM_OUTPUT.rpartition(b"slurmstepd")[0]]
    ),
}
