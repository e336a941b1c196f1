"""Made-up stacks of the places where jobs stand."""

from runvitals.core.stacks import ProcessStacks, StackFrame, ThreadStack, Wait

LIBRARY, PACKAGES = "/usr/lib/python3.11/", "/env/lib/python3.11/site-packages/"
ALL_REDUCE = [(PACKAGES + "torch/distributed/distributed_c10d.py", "all_reduce")]
BACKWARD = [(PACKAGES + "torch/autograd/graph.py", "_engine_run_backward")]
COMPILE = [(PACKAGES + "torch/_inductor/scheduler.py", "fuse_nodes")]
FEED = [(LIBRARY + "multiprocessing/queues.py", "_feed")]
FLUSH = [
    (LIBRARY + "multiprocessing/queues.py", "_finalize_join"),
    (LIBRARY + "threading.py", "join"),
]
JOIN = [(LIBRARY + "multiprocessing/process.py", "join")]
QUEUE_GET = [(LIBRARY + "queue.py", "get"), (LIBRARY + "threading.py", "wait")]
SERVE = [(LIBRARY + "socketserver.py", "serve_forever"), (LIBRARY + "selectors.py", "select")]
NEXT_BATCH = [(PACKAGES + "torch/utils/data/dataloader.py", "_try_get_data")]
NO_WORK = [
    (LIBRARY + "multiprocessing/process.py", "_bootstrap"),
    (PACKAGES + "torch/utils/data/_utils/worker.py", "_worker_loop"),
    (LIBRARY + "multiprocessing/queues.py", "get"),
]


def thread(function, calls=(), wait="futex", activity="blocked", name="MainThread", **fields):
    """In the user's `function`, and in the library's `calls` below that."""
    frames = [StackFrame("/job/train.py", len(function), function)] if function else []
    frames += [StackFrame(file, 1, called) for file, called in calls]
    wait = Wait(wait) if isinstance(wait, str) else wait
    return ThreadStack(name, frames, wait=wait, activity=activity, activity_seconds=15, **fields)


def stacks_of(pid, *threads, parent=10, **fields):
    role = "main" if pid == 10 else "worker"
    threads[0].native_id = pid
    fields = {"name": "python", "role": role, "parent_pid": 1 if pid == 10 else parent} | fields
    return ProcessStacks(pid, list(threads), **fields)


def rank(number, *threads, **fields):
    threads = threads or [thread("step", ALL_REDUCE)]
    return stacks_of(11 + number, *threads, role="rank", rank=number, **fields)


def launcher():
    agent = [(PACKAGES + "torch/distributed/elastic/agent/server/api.py", "_invoke_run")]
    return stacks_of(10, thread("", agent, "sleep", "polling"), is_listening=True)
