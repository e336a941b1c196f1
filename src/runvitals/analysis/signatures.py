"""What the text of an error says about where the fault lies. See docs/reference/findings.md."""

import re
from enum import Enum, auto
from typing import NamedTuple

from runvitals.analysis.gpu.oom_texts import CERTAIN_MARKS
from runvitals.core.stacks import ExceptionInfo


class Origin(Enum):
    OWN = auto()  # the process that raised it is at fault
    OWN_OR_CHILD = auto()  # likewise, unless a child or a thread of it had just failed
    CHILD = auto()  # it only reports that a child failed
    PEER = auto()  # another rank has gone
    TIMEOUT = auto()  # another rank did not come to a collective
    STOP = auto()  # the process was told to stop


class Signature(NamedTuple):
    name: str
    origin: Origin
    pattern: str  # searched for in "type: message"
    advice: str = ""


_ASYNCHRONOUS = (
    "CUDA reports errors late, so this line may not be the faulty one. CUDA_LAUNCH_BLOCKING=1 "
    "gives the true line."
)

# The first that matches stands. `analysis/shortages.py` checks some against the record, by name.
SIGNATURES = (
    Signature("interrupt", Origin.STOP, r"^KeyboardInterrupt:"),
    Signature("signal", Origin.STOP, r"^[\w.]*\b(SignalException|SIGTERMException):"),
    Signature("launcher", Origin.CHILD, r"^[\w.]*\b(ChildFailedError|ProcessRaisedException):"),
    Signature(
        "lost_worker",
        Origin.CHILD,
        r"DataLoader worker \(pid.{0,200}\) (is killed by signal|exited unexpectedly)"
        r"|Engine core initialization failed"
        r"|Pin memory thread exited unexpectedly|One of the subprocesses has abruptly died"
        r"|^[\w.]*\b(ProcessExitedException|BrokenProcessPool|TerminatedWorkerError"
        r"|WorkerCrashedError|ActorDiedError|EngineDeadError):",
    ),
    Signature(
        "collective_timeout",
        Origin.TIMEOUT,
        r"Watchdog caught collective operation timeout|Timed out waiting \d+ms for (send|recv)"
        r"|failed to pass monitoredBarrier|^[\w.]*\bDistStoreError: (wait timeout|Timed out)"
        r"|Timed out initializing process group|store->get\(.{0,80}\) got error: wait timeout",
    ),
    Signature(
        "lost_peer",
        Origin.PEER,
        r"gloo.{0,200}(Connection (closed|reset) by peer|Read error|[Ww]rite.{0,80}Broken pipe"
        r"|Socket (unexpectedly )?closed|Application timeout caused pair closure)"
        r"|Gloo connectFullMesh failed|remote process exited|ncclRemoteError"
        r"|NCCL communicator was aborted|^[\w.]*\bRendezvous(Connection|Closed)Error:"
        r"|^[\w.]*\bDist(Network|Backend)Error: .{0,400}"
        r"(Connection reset|Broken pipe|[Ff]ailed to recv)",
    ),
    Signature("gpu_memory", Origin.OWN, CERTAIN_MARKS),
    Signature(
        "gpu_error",
        Origin.OWN,
        r"(CUDA|HIP) error: |(CU|HIP)(BLAS|DNN|SOLVER)_STATUS_",
        _ASYNCHRONOUS,
    ),
    Signature(
        "shared_memory",
        Origin.OWN,
        r"unable to (write to|allocate shared memory.{0,20}|resize) file </torch_"
        r"|No space left on device.{0,10}/dev/shm",
    ),
    Signature(
        "disk",
        Origin.OWN,
        r"unexpected pos \d+ vs \d+|file write failed|No space left on device|Disk quota exceeded"
        r"|\[Errno 27\] File too large",
    ),
    Signature(
        "open_files", Origin.OWN, r"received 0 items of ancdata|Too many open files(?! in s)"
    ),
    Signature(
        "memory",
        Origin.OWN,
        r"^[\w.]*(?<!OutOf)MemoryError:|([Cc]an't|Cannot) allocate memory|std::bad_alloc"
        r"|OOM when allocating tensor|RESOURCE_EXHAUSTED: Out of memory allocating",
    ),
    Signature(
        "threads",
        Origin.OWN,
        r"can't start new thread|Thread creation failed|pthread_create.{0,20}(failed|error)"
        r"|(unable|[Ff]ailed) to (create|spawn) (a )?(new )?(native |OS )?thread"
        r"|thread constructor failed|Cannot create thread|ThreadPoolBuildError",
    ),
    Signature(
        "no_answer",
        Origin.OWN_OR_CHILD,
        r"^[\w.]*\b(CalledProcessError|EOFError|BrokenPipeError|ConnectionResetError|Empty"
        r"|TimeoutError|BrokenBarrierError):|DataLoader timed out"
        r"|^(Runtime|Assertion|ChildProcess)?(Error|Exception): .{0,200}"
        r"(?i:\b(worker|child|(sub)?process|thread)(e?s)?\b.{0,80}(fail|die|dead|exit|crash)"
        r"|exit.?code|return.?code)",
    ),
)
UNKNOWN = Signature("", Origin.OWN, "")


def signature_of(error: ExceptionInfo) -> Signature:
    text = f"{error.type}: {error.message[:2000]}"
    if error.type.endswith("ResourceExhaustedError"):  # TensorFlow gives a traceback first
        text += error.message[2000:][-4000:]
    return next((each for each in SIGNATURES if re.search(each.pattern, text, re.S)), UNKNOWN)
