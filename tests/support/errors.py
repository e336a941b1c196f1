"""Made-up errors, with texts from real runs of torch 2.13, and jobs that raise them."""

from runvitals.core.stacks import ExceptionInfo, ProcessStacks, StackFrame, ThreadStack
from runvitals.recording.diagnostics import LastWords, Stacks
from runvitals.recording.events import Error

from support.cases import Recording, process

SITE = "/venv/lib/python3.11/site-packages"
GLOO = "[/pytorch/third_party/gloo/gloo/transport/tcp/"
LOST_PEER = GLOO + "pair.cc:553] Connection closed by peer [127.0.0.1]:39843. This is typically"
TIMED_OUT = GLOO + "unbound_buffer.cc:78] Timed out waiting 8000ms for recv operation to complete"
# This one is from the source of ProcessGroupNCCL.
WATCHDOG = (
    "[rank{0}]:[E1229 10:31:57.5 ProcessGroupNCCL.cpp:684] [Rank {0}] Watchdog caught collective "
    "operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, "
    "Timeout(ms)=600000) ran for 600011 milliseconds before timing out."
)
CHILD_FAILED = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError"
TORCHRUNS_REPORT = """
============================================================
train.py FAILED
------------------------------------------------------------
Root Cause (first observed failure):
[0]:
  time      : 2026-12-29_10:32:06
  host      : localhost
  rank      : {0} (local_rank: {0})
  exitcode  : 1 (pid: {1})
  error_file: <N/A>
============================================================"""
FROM_A_LOADER = f"""Caught KeyError in DataLoader worker process 1.
Original Traceback (most recent call last):
  File "{SITE}/torch/utils/data/_utils/worker.py", line 374, in _worker_loop
    data = fetcher.fetch(index)  # type: ignore[possibly-undefined]
           ^^^^^^^^^^^^^^^^^^^^
  File "/job/data.py", line 37, in __getitem__
    return LABELS[name]
KeyError: 'fox'
"""


def stack(text):
    """From "function:line ...". A `!` marks clean-up, and `path/function` a library's frame."""
    frames = []
    for word in text.split():
        name, line = word.rstrip("!").split(":")
        module, _, function = name.rpartition("/")
        file = f"{SITE}/{module}.py" if module else "/job/train.py"
        source = None if module else f"line_{line}()"
        frames.append(StackFrame(file, int(line), function, source, word.endswith("!")))
    return frames


def raised(kind, message, frames, relation=None):
    return ExceptionInfo(kind, message, stack(frames), relation)


ALL_REDUCE = "<module>:29 train:22 torch/distributed/distributed_c10d/all_reduce:3252"
KEY_ERROR = raised("KeyError", "'fox'", "<module>:29 train:21 label_of:17")
VALUE_ERROR = raised("ValueError", "bad shape", "<module>:29 train:20 forward:9")
LOST = raised("RuntimeError", LOST_PEER, ALL_REDUCE)
TIMEOUT = raised("RuntimeError", TIMED_OUT, ALL_REDUCE)


def child_failed(rank, pid):
    report = TORCHRUNS_REPORT.format(rank, pid)
    return raised(CHILD_FAILED, report, "torch/distributed/launcher/api/launch_agent:383")


def standing(pid, frames, *handling):
    return ProcessStacks(pid, [ThreadStack("MainThread", stack(frames), handling=[*handling])])


def ranks(count=3, first=0, has_probe=True):
    """A launcher, and ranks from PID 11."""
    own = (process(11 + n, role="rank", rank=first + n, has_probe=has_probe) for n in range(count))
    return [process(mib=10, has_probe=has_probe), *own]


class Job(Recording):
    """It has run for 20 s. Times are seconds after its last sample."""

    def __init__(self, team, seconds=20, **options):
        super().__init__(**{"probe": True} | options)
        self.team = team
        self.sample(*team, count=seconds)

    def raises(self, pid, *chain, after=0.1, how="unhandled", exits=0.3, thread=None):
        self.add(Error(self.t + after, pid, how, [*chain], thread))
        is_a_death = exits is not None and how in ("unhandled", "exit") and pid != 10
        return self.dies(pid, after=after + exits, exit_code=1) if is_a_death else self

    def stands(self, *processes, after=0.15, reason="error"):
        return self.add(Stacks(self.t + after, reason, [*processes]))

    def says(self, text):
        return self.add(LastWords(self.t, text.strip("\n").split("\n"), self.t))

    def hangs(self, *team, seconds=120):
        return self.sample(*team or self.team, count=seconds, job__cpu__used_seconds=self.t)

    def first(self, *others):
        return self.report(*others).findings[0]


def where(finding):
    return tuple(finding.evidence.get(key) for key in ("type", "function", "line"))
