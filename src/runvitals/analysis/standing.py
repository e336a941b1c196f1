"""Where one process stands: which of its threads matters, and what that thread is waiting for."""

from collections.abc import Sequence
from enum import IntEnum

from runvitals.core.patterns import lazy_pattern
from runvitals.core.stacks import ProcessStacks, StackFrame, ThreadStack, own_frame

LONG_SLEEP_SECONDS = 300  # a sleep that ends sooner than this is taken to be meant


class Standing(IntEnum):
    """What a process is doing. The higher it is, the likelier the others are waiting for it."""

    IDLE = 0  # a worker with no work, or a helper
    FOR_OUTSIDE = 1  # it waits for a client or a user
    FOR_CHILDREN = 2  # it waits for its children or its workers
    UNKNOWN = 3
    IN_COLLECTIVE = 4
    FOR_MESSAGE = 5  # from another process of the job
    ACTIVE = 6  # it works, polls or takes a short sleep
    IN_NATIVE_WAIT = 7  # a rank that spins or waits in native code, as it may in a collective
    BLOCKED = 8  # on a lock, a file or the like
    STOPPED = 9  # by a signal or a debugger


AMONG_PEERS = (Standing.IN_COLLECTIVE, Standing.IN_NATIVE_WAIT)  # it may wait for other ranks

# These match the text that `_as_text` makes of a stack, which has "file:function" for each frame.
_COLLECTIVE = lazy_pattern(
    r"/torch/distributed/(distributed_c10d|c10d_logger|rendezvous|_functional_collectives)\.py:"
    r"|/torch/(nn/parallel/distributed|distributed/fsdp/\S+)\.py:\S+$"
    r"|/threading\.py:wait \S+/threading\.py:_wait \S+/multiprocessing/"  # a Barrier
    r"|/(mpi4py|horovod|deepspeed/comm)/|/jax/experimental/multihost_utils\.py:"
)
_BACKWARD = lazy_pattern(r"/torch/autograd/\S+$")
_FOR_CHILDREN = lazy_pattern(
    r"/subprocess\.py:(wait|communicate)\b|/multiprocessing/process\.py:join"
    r"|/multiprocessing/pool\.py:(get|wait|next|join)\b|/torch/multiprocessing/spawn\.py:join"
    r"|/dataloader\.py:_(try_get_data|shutdown_workers)|/torch/distributed/elastic/agent/"
    r"|/joblib/parallel\.py:_retrieve"
)
_FOR_MESSAGE = lazy_pattern(r"/multiprocessing/(queues\.py:get|connection\.py:(recv|wait|poll))")
_JOINING = lazy_pattern(r"/subprocess\.py:wait\b|/multiprocessing/process\.py:join")
_SENDING = lazy_pattern(r"/multiprocessing/queues\.py:(_feed|put)\b")
_FLUSHING = lazy_pattern(r"/multiprocessing/queues\.py:_finalize_join")
_HELPER = lazy_pattern(
    r"/multiprocessing/(resource_tracker|forkserver)\.py:main|/managers\.py:serve_forever"
    r"|/loky/backend/resource_tracker\.py:|/_inductor/compile_worker/\S+:main|/wandb/"
)
_SERVER = lazy_pattern(r"/socketserver\.py:serve_forever|/grpc/_server\.py:|/ipykernel/")
_EVENT_LOOP = lazy_pattern(
    r"/asyncio/(base_events\.py:_run_once \S+/selectors\.py|runners\.py):\w+$"
)
_PROMPT = lazy_pattern(r"/(pdb|cmd|code|getpass)\.py:|/(_pyrepl|prompt_toolkit|debugpy)/")
_IN_THREADING = lazy_pattern(r"/threading\.py:\w+$")
_BY_CHOICE = lazy_pattern(r"/(threading|selectors|queues|connection|synchronize)\.py:\w+$")
_FOR_THREADS = lazy_pattern(r"/threading\.py:(join|_shutdown)\b|/concurrent/futures/_base\.py:")


def key_thread(process: ProcessStacks) -> ThreadStack | None:
    """The main thread, unless that only waits for another which is stuck."""
    if not process.threads:
        return None
    main, *others = process.threads
    if holder := next((each for each in process.threads if each.holds_gil), None):
        return holder
    if not _IN_THREADING.search(_as_text(main.frames)) or _is_for_children(main):
        return main
    if _FLUSHING.search(_as_text(main.frames)) and not own_frame(own_work(main.frames)):
        return next(filter(is_sending, others), main)  # it cannot exit until its queue is written
    stuck = [each for each in others if own_frame(each.frames) and _is_held_up(each)]
    if not _FOR_THREADS.search(_as_text(main.frames)):  # a consumer thread may rightly be waiting
        stuck = [each for each in stuck if not _IN_THREADING.search(_as_text(each.frames))]
    return min(
        stuck, key=lambda each: bool(_IN_THREADING.search(_as_text(each.frames))), default=main
    )


def standing_of(process: ProcessStacks, has_children: bool) -> Standing:
    thread = key_thread(process)
    if thread is None:
        return Standing.UNKNOWN
    kind, frames = wait_kind(thread), own_work(thread.frames)
    text, is_rank = _as_text(frames), process.rank is not None and process.role != "worker"
    if kind == "stopped":
        return Standing.STOPPED
    if _waits_for_outside(process, thread):
        return Standing.FOR_OUTSIDE
    if _HELPER.search(text) and all(f.file == "<string>" for f in frames if f.is_users_own):
        return Standing.IDLE
    if _COLLECTIVE.search(library_text(frames)) or (is_rank and _awaits_gradients(thread)):
        return Standing.IN_COLLECTIVE
    if _is_for_children(thread) or (has_children and _waits_for_a_pool(process, thread)):
        return Standing.FOR_CHILDREN
    if not frames:
        return _standing_without_frames(process, thread, has_children)
    if _FOR_MESSAGE.search(library_text(frames)):
        return Standing.FOR_MESSAGE if own_frame(frames) else Standing.IDLE
    if kind == "pipe_read" and thread.wait and thread.wait.pids:
        return Standing.FOR_MESSAGE
    if kind == "file_lock":
        return Standing.BLOCKED
    if is_rank and _is_in_native_wait(process, thread):
        return Standing.IN_NATIVE_WAIT
    if _is_held_up(thread) and not _joins_threads_at_work(process, thread):
        return Standing.BLOCKED
    return Standing.ACTIVE


def own_work(frames: Sequence[StackFrame]) -> Sequence[StackFrame]:
    """The frames without those that a fork inherited, which say nothing of where it is."""
    for index in reversed(range(len(frames))):
        frame = frames[index]
        if frame.function == "_bootstrap" and frame.file.endswith("multiprocessing/process.py"):
            return frames[index:]
    return frames


def library_calls(frames: Sequence[StackFrame]) -> Sequence[StackFrame]:
    """The frames that the user's innermost one has called, or all if none is the user's."""
    own = [index for index, frame in enumerate(frames) if frame.is_users_own]
    return frames[own[-1] + 1 :] if own else frames


def wait_kind(thread: ThreadStack) -> str | None:
    return thread.wait.kind if thread.wait else None


def is_joining(thread: ThreadStack) -> bool:
    """Whether it waits for a child to end, and reads nothing from it meanwhile."""
    return bool(_JOINING.search(library_text(thread.frames)))


def is_sending(thread: ThreadStack) -> bool:
    """Whether it is putting something into a queue of `multiprocessing`."""
    return bool(_SENDING.search(library_text(thread.frames)))


def is_waiting_by_choice(thread: ThreadStack) -> bool:
    """Whether it waits for a time, an event or a message, as an idle thread does."""
    if thread.holds_gil:
        return False
    is_paused = wait_kind(thread) in ("sleep", "signal", "pipe_read")
    return is_paused or bool(_BY_CHOICE.search(_as_text(thread.frames)))


def is_parked(thread: ThreadStack) -> bool:
    """Whether it sleeps or waits on an event, like a program that only has to stay alive."""
    calls = [frame.function for frame in library_calls(thread.frames)]
    return wait_kind(thread) in ("sleep", "signal") or calls == ["wait", "wait"]


def _is_held_up(thread: ThreadStack) -> bool:
    """Whether it is blocked. If it was seen only once, any wait but a short sleep counts."""
    wait = thread.wait
    if thread.holds_gil or (wait and wait.kind == "file_lock"):
        return True
    if wait and wait.kind == "sleep":
        return (wait.seconds_left or 0) >= LONG_SLEEP_SECONDS
    if thread.activity is None:
        return wait is not None and wait.kind != "running"
    return thread.activity in ("blocked", "spinning")


def _waits_for_outside(process: ProcessStacks, thread: ThreadStack) -> bool:
    kind, text = wait_kind(thread), library_text(thread.frames)
    if kind in ("accept", "input") or (_PROMPT.search(text) and kind != "running"):
        return True
    if not thread.frames:
        return process.is_listening and kind in ("poll", "futex")
    if _FOR_MESSAGE.search(text) or _is_for_children(thread) or _COLLECTIVE.search(text):
        return False
    if _is_serving(process, thread):
        return True
    if kind == "poll" and process.is_listening and process.rank is None:
        return "/socket.py:" not in text and "/ssl.py:" not in text  # a read with a timeout polls
    # A main thread that only keeps the process alive, while another serves.
    is_paused = kind in ("sleep", "signal") or bool(_IN_THREADING.search(text))
    is_paused = is_paused and "/queue.py:" not in text
    return is_paused and any(_is_serving(process, each) for each in process.threads)


def _is_serving(process: ProcessStacks, thread: ThreadStack) -> bool:
    text = library_text(thread.frames)
    if wait_kind(thread) == "accept":
        return "/resource_sharer.py:" not in text
    is_loop = process.is_listening and _EVENT_LOOP.search(text) and process.rank is None
    return bool(is_loop or _SERVER.search(text))


def _is_for_children(thread: ThreadStack) -> bool:
    return wait_kind(thread) == "child" or bool(_FOR_CHILDREN.search(library_text(thread.frames)))


def _waits_for_a_pool(process: ProcessStacks, thread: ThreadStack) -> bool:
    has_pool = any("/futures/process.py:" in _as_text(each.frames) for each in process.threads)
    return has_pool and bool(_FOR_THREADS.search(library_text(thread.frames)))


def _standing_without_frames(
    process: ProcessStacks, thread: ThreadStack, has_children: bool
) -> Standing:
    """For a program without stacks. Its wait on a lock or a socket may be for work elsewhere."""
    kind = wait_kind(thread)
    if kind in ("read", "write", "open", "disk", "file_lock", "pipe_write", "sleep", "running"):
        return Standing.BLOCKED if _is_held_up(thread) else Standing.ACTIVE
    if process.missing:
        return Standing.UNKNOWN
    return Standing.FOR_CHILDREN if has_children else Standing.IDLE


def _is_in_native_wait(process: ProcessStacks, thread: ThreadStack) -> bool:
    """Whether it may be waiting for a collective. On a GPU it spins in the call after that."""
    if thread.activity == "spinning" or (process.uses_gpu and thread.activity == "computing"):
        return True
    return not library_calls(thread.frames) and wait_kind(thread) == "futex" and _is_held_up(thread)


def _awaits_gradients(thread: ThreadStack) -> bool:
    """Whether it waits in `backward`, from where DDP's collective is made without a frame."""
    is_in_backward = bool(_BACKWARD.search(library_text(thread.frames)))
    return is_in_backward and wait_kind(thread) == "futex" and _is_held_up(thread)


def _joins_threads_at_work(process: ProcessStacks, thread: ThreadStack) -> bool:
    is_joining = thread is process.threads[0] and _FOR_THREADS.search(library_text(thread.frames))
    return bool(is_joining) and not all(map(_is_held_up, process.threads))


def library_text(frames: Sequence[StackFrame]) -> str:
    """The `library_calls` as text, with "file:function" for each."""
    return _as_text(library_calls(frames))


def _as_text(frames: Sequence[StackFrame]) -> str:
    return " ".join(f"{frame.file}:{frame.function}".replace(" ", "_") for frame in frames)
