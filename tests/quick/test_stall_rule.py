"""The `stalled` finding, from made-up stacks."""

import signal

import pytest

from runvitals.analysis.report import build_report
from runvitals.core.stacks import ExceptionInfo, StackFrame, Wait
from runvitals.recording.diagnostics import Resumed, Stacks
from runvitals.recording.events import Error, Step
from runvitals.views.summary import summary

from support.cases import Recording, process
from support.stacks import (
    ALL_REDUCE,
    BACKWARD,
    COMPILE,
    FEED,
    FLUSH,
    JOIN,
    LIBRARY,
    NEXT_BATCH,
    NO_WORK,
    QUEUE_GET,
    SERVE,
    launcher,
    rank,
    stacks_of,
    thread,
)
from support.streams import START

SHARD = Wait("read", "/lustre/0412.tar")
PARENT = stacks_of(10, thread("fit", JOIN, "child"))


def readings(stacks):
    return [process(each.pid, role=each.role, rank=each.rank) for each in stacks]


def hung(*stacks, gone=(), seconds=30, **options):
    """It uses CPU all along, so that only its stacks can show the hang."""
    recording = Recording(**options).sample(*readings([*stacks, *gone]), count=10)
    recording.sample(*readings(stacks), count=15)
    recording.add(Stacks(recording.t, "stall", list(stacks)))
    return recording.sample(*readings(stacks), count=seconds)


def stalled(recording, *others):
    for each in (recording, *others):
        each.end(signal=signal.SIGTERM)
    findings = recording.report(*others).findings
    return next((each for each in findings if each.kind == "stalled"), None)


def spinning(function):
    return thread(function, wait="running", activity="spinning")


def test_the_rank_that_is_not_where_the_others_are():
    odd = rank(1, thread("open_shard", wait=SHARD))
    recording = hung(launcher(), rank(0), odd, rank(2))
    finding = stalled(recording)
    assert (finding.severity, finding.pids) == ("problem", [12])
    place = [finding.evidence[key] for key in ("file", "line", "function")]
    assert place == ["/job/train.py", 10, "open_shard"]
    first, second, _ = finding.evidence["stacks"]
    assert (first["pids"], first["ranks"], second["ranks"]) == ([12], [1], [0, 2])
    assert first["threads"][0]["frames"][0]["function"] == "open_shard"
    assert (
        "Problem    No progress for 46 s. Rank 1 is not where the others are\n"
        "             rank 1        train.py:10 in open_shard, in a read of /lustre/0412.tar\n"
        "             ranks 0, 2    train.py:4 in step, in all_reduce\n"
    ) in summary(recording.report(), None)


CAUSES = {
    "alone in a collective": ([rank(0, thread("log_mean", ALL_REDUCE)), rank(1), rank(2)], [11]),
    "two ranks that differ": ([rank(0, thread("log_mean", ALL_REDUCE)), rank(1)], []),
    "all alike": ([rank(0), rank(1)], []),
    "all on a dead filesystem": ([rank(n, thread("load", wait=SHARD)) for n in (0, 1)], [11, 12]),
    "stopped": ([rank(0), rank(1, thread("step", ALL_REDUCE, "stopped"))], [12]),
    "others spin": ([rank(0, spinning("step")), rank(1, thread("load", wait=SHARD))], [12]),
    "all spin": ([rank(n, spinning("log" if n == 2 else "step")) for n in range(3)], [13]),
    "most wait on a handle": ([rank(0, thread("sync")), rank(1, thread("sync")), rank(2)], [13]),
    "a rank's worker": (
        [
            rank(0),
            rank(1, thread("fit", NEXT_BATCH, "poll", "polling")),
            stacks_of(20, thread("fit", NO_WORK, "poll", "polling"), parent=12, rank=1),
            stacks_of(21, thread("__getitem__", wait=SHARD), parent=12, rank=1),
        ],
        [21],
    ),
    "beside a dashboard": (
        [
            *(rank(n, thread("step" if n else "log", ALL_REDUCE)) for n in range(3)),
            stacks_of(30, thread("", SERVE, "poll"), role="other", is_listening=True),
        ],
        [11],
    ),
}


@pytest.mark.parametrize("name", CAUSES)
def test_who_is_at_fault(name):
    stacks, pids = CAUSES[name]
    finding = stalled(hung(launcher(), *stacks))
    assert (finding.severity, finding.pids) == ("problem", pids)
    assert ("cannot tell" in finding.summary) == ("function" not in finding.evidence) == (not pids)


def test_a_lock_is_the_waiters_fault_unless_its_holder_is_stuck_too():
    def waiter(holder):
        return stacks_of(11, thread("build", wait=Wait("file_lock", "/build.lock", (holder,))))

    finding = stalled(hung(PARENT, waiter(10)))
    assert finding.pids == [11]
    assert "waiting for the lock on /build.lock, which pid 10 holds" in finding.details[0]
    holder = stacks_of(12, thread("load", wait=SHARD))
    assert stalled(hung(PARENT, waiter(12), holder)).pids == [12]


def test_workers_forked_with_threads():
    workers = [stacks_of(pid, thread("item"), forked_with_threads=True) for pid in (11, 12)]
    finding = stalled(hung(PARENT, *workers))
    assert finding.pids == [11, 12]
    assert "They were forked from a process with threads." in finding.details


@pytest.mark.parametrize(("waited", "kinds"), [(0, []), (50, ["input_starved"])])
def test_the_wait_for_a_stuck_worker_is_no_lack_of_input(waited, kinds):
    stacks = [stacks_of(10, thread("fit", NEXT_BATCH)), stacks_of(11, thread("item", wait=SHARD))]
    job = hung(*stacks, seconds=100)
    hang = job.report().findings[0].evidence["stalled_seconds"]
    trainer = process(watched_seconds=100 + hang, input_wait_seconds=waited + hang)
    job.sample(trainer, *readings(stacks[1:])).end(signal=signal.SIGTERM)
    found = [each.kind for each in job.report().findings if each.kind != "stopped"]
    assert found == ["stalled", *kinds]


def tar(wait):
    return stacks_of(11, thread("", wait=wait), name="tar", role="other")


def test_another_program_is_shown_with_the_line_that_waits_for_it():
    finding = stalled(hung(PARENT, tar(SHARD)))
    assert (finding.pids, finding.evidence["function"]) == ([11], "fit")


def flushing(pid, wait):
    """A worker that has returned, and whose queue is still being written."""
    feeder = thread("", FEED, wait, name="QueueFeederThread")
    return stacks_of(pid, thread("", FLUSH), feeder)


@pytest.mark.parametrize("join", [Wait("child", pids=(11,)), Wait("child", pids=(12,)), "poll"])
def test_a_parent_that_joins_before_it_drains_a_queue(join):
    workers = flushing(11, "futex"), flushing(12, Wait("pipe_write", pids=(10, 11)))
    if join == "poll":
        workers = [flushing(12, Wait("pipe_write", pids=(10,)))]
    finding = stalled(hung(stacks_of(10, thread("gather", JOIN, join)), *workers))
    assert (finding.severity, finding.pids) == ("problem", [10])
    assert finding.evidence["function"] == "gather"
    assert finding.summary.endswith("are waiting for each other")
    assert finding.advice.startswith("Drain the queue before joining")


@pytest.mark.parametrize("kind", ["child", "pipe_read"])
def test_a_parent_that_does_not_read_its_childs_pipe(kind):
    parent = stacks_of(10, thread("unpack", wait=Wait(kind, pids=(11,))))
    finding = stalled(hung(parent, tar(Wait("pipe_write", pids=(10,)))))
    assert finding.pids == [10]
    assert "The main process (pid 10) and tar (pid 11) are waiting for each" in finding.summary
    assert "communicate()" in finding.advice


def test_no_cycle_where_another_thread_or_process_could_read_the_pipe():
    joins, reads = thread("fit", JOIN, Wait("child", pids=(11,))), thread("save", wait=SHARD)
    threaded = stacks_of(10, joins, reads), tar(Wait("pipe_write", pids=(10,)))
    shared = stacks_of(10, joins), tar(Wait("pipe_write", pids=(10, 12))), stacks_of(12, reads)
    for stacks in (threaded, shared):
        assert "each other" not in stalled(hung(*stacks)).summary


def test_workers_on_a_librarys_lock_are_not_blamed_over_the_line_that_joins_them():
    finding = stalled(hung(PARENT, stacks_of(11, thread("", FLUSH))))
    assert (finding.pids, finding.evidence["function"]) == ([10], "fit")


WAITS_IN = {
    "task_done": [("queue.py", "join"), ("threading.py", "wait")],
    "worker that was killed": [("multiprocessing/pool.py", "get"), ("threading.py", "wait")],
    "`await`": [("asyncio/base_events.py", "_run_once"), ("selectors.py", "select")],
}


@pytest.mark.parametrize("words", WAITS_IN)
def test_advice_for_a_well_known_wait(words):
    calls = [(LIBRARY + file, function) for file, function in WAITS_IN[words]]
    assert words in stalled(hung(stacks_of(10, thread("main", calls)))).advice


AWAITED = {
    "a native call or a loop": (thread("draw", (), "running", "computing"), "problem"),
    "a loop that polls": (thread("draw", (), "sleep", "polling"), "problem"),
    "a loop that reads a file and sleeps": (thread("draw", (), "sleep", "working"), "problem"),
    "an evaluation": (thread("draw", (), "running", "working"), "note"),
    "a compiler": (thread("draw", COMPILE, "running", "computing"), "note"),
}


@pytest.mark.parametrize("peer", [ALL_REDUCE, BACKWARD])
@pytest.mark.parametrize("name", AWAITED)
def test_the_rank_that_the_others_awaited_is_named_whatever_it_does(name, peer):
    odd, severity = AWAITED[name]
    finding = stalled(hung(launcher(), rank(0, thread("step", peer)), rank(1, odd), seconds=70))
    assert (finding.severity, finding.pids) == (severity, [12])
    assert finding.evidence["function"] == "draw"
    assert finding.summary.endswith("The other ranks were waiting for rank 1")


@pytest.mark.parametrize("exit_code", [0, 1])
def test_an_awaited_rank_is_no_stall_in_a_job_that_ends_by_itself(exit_code):
    odd = rank(1, thread("draw", (), "running", "computing"))
    found = hung(launcher(), rank(0), odd, seconds=70).end(exit_code).findings()
    assert "stalled" not in [kind for _, kind, _ in found]


def test_the_thread_that_matters_is_the_one_that_the_main_thread_waits_for():
    beat = thread("beat", wait="sleep", activity="polling", name="beat")
    fetch = thread("fetch", wait=SHARD, name="prefetch")
    finding = stalled(hung(stacks_of(10, thread("fit", QUEUE_GET), beat, fetch)))
    assert finding.evidence["function"] == "fetch"


def test_a_thread_that_died():
    recording = hung(stacks_of(10, thread("fit", QUEUE_GET)))
    chain = [ExceptionInfo("KeyError", "'x'", [StackFrame("/job/data.py", 7, "produce")])]
    recording.add(Error(9.0, 10, "thread", chain, "prefetch")).end(signal=signal.SIGTERM)
    assert recording.findings() == [("problem", "exception", 10)]


def test_a_rank_that_has_exited():
    finding = stalled(hung(launcher(), rank(0), rank(2), gone=[rank(1)]))
    assert finding.pids == [12]
    assert "Rank 1 (pid 12) exited" in finding.summary


def test_groups_span_nodes_and_the_finding_is_of_the_odd_ones_node():
    here = hung(launcher(), rank(0, world_size=4), rank(1, world_size=4))
    odd = rank(3, thread("log_mean", ALL_REDUCE), world_size=4)
    finding = stalled(here, hung(launcher(), rank(2, world_size=4), odd, node="b"))
    assert (finding.node, finding.pids) == ("b", [14])
    assert [each["ranks"] for each in finding.evidence["stacks"][:2]] == [[3], [0, 1, 2]]


def test_ranks_that_wait_for_a_checkpoint_on_another_node_are_no_problem():
    writing = Recording(node="b").sample(*readings([launcher(), rank(0)]), count=55)
    finding = stalled(hung(launcher(), rank(1, world_size=3), rank(2, world_size=3)), writing)
    assert (finding.severity, finding.pids) == ("note", [])


HEALTHY = {
    "a server": [stacks_of(10, thread("main", SERVE, "poll", "polling"))],
    "a server on a thread": [
        stacks_of(10, thread("main", wait="sleep"), thread("", SERVE, "poll", name="server"))
    ],
    "a prompt": [stacks_of(10, thread("ask", wait="input"))],
    "a breakpoint in one rank": [launcher(), rank(0, thread("step", wait="input")), rank(1)],
    "a matmul": [stacks_of(10, thread("multiply", wait="running", activity="computing"))],
    "a slow loop beside an idle helper": [
        stacks_of(10, thread("loop", wait="sleep", activity="polling")),
        stacks_of(11, thread("helper", QUEUE_GET)),
    ],
    "work elsewhere": [PARENT, stacks_of(11, thread("", wait="poll"), name="ssh", role="other")],
}


@pytest.mark.parametrize("name", HEALTHY)
def test_no_stall_in(name):
    assert stalled(hung(*HEALTHY[name], seconds=100)) is None


@pytest.mark.parametrize(("after", "is_found"), [(2, True), (40, False)])
def test_a_job_that_moved_on_did_not_stall_unless_it_was_only_shutting_down(after, is_found):
    recording = hung(stacks_of(10, thread("load", wait=SHARD)))
    recording.add(Resumed(recording.t)).sample(process(), count=after)
    assert bool(stalled(recording)) == is_found


def test_a_live_report_shows_a_hang_with_its_step():
    recording = hung(stacks_of(10, thread("load", wait=SHARD)))
    recording.add(Step(8.0, 10, 6), Step(9.0, 10, 7))
    [finding] = build_report([recording.stream], START + recording.t).findings
    assert finding.severity == "problem"
    assert finding.summary.startswith("No progress for 46 s, since step 7. ")


def test_a_repeat_that_refers_to_another_process_joins_its_group():
    repeat = rank(2)
    repeat.threads, repeat.same_as = [], 12
    finding = stalled(hung(launcher(), rank(0, thread("log", ALL_REDUCE)), rank(1), repeat))
    assert [each["ranks"] for each in finding.evidence["stacks"][:2]] == [[0], [1, 2]]


def test_an_idle_server_that_is_ended_is_no_problem():
    recording = Recording().sample(process(), count=10)
    recording.add(Stacks(10.0, "stall", HEALTHY["a server"]))
    recording.sample(process(), count=99, job__cpu__used_seconds=10).end(signal=signal.SIGTERM)
    assert recording.findings() == [("note", "stopped")]


def test_a_rank_that_is_stopped_before_the_stuck_one_is_not_the_cause():
    team = launcher(), rank(0), rank(1, thread("step", ALL_REDUCE, "stopped"))
    recording = hung(*team).dies(11, "SIGTERM").sample(*readings(team[::2]), count=30)
    found = recording.dies(12, "SIGKILL").end(1).findings()
    assert [each for each in found if each[0] == "problem"] == [("problem", "stalled", 12)]


def test_ranks_that_are_all_ended_at_once_are_not_the_cause():
    here = hung(launcher(), rank(0, thread("log", ALL_REDUCE))).dies(11, "SIGTERM").end(1)
    there = hung(launcher(), rank(1), rank(2), node="b").dies(12, "SIGTERM").dies(13, "SIGTERM")
    found = here.findings(there.end(1))
    assert [each for each in found if each[0] == "problem"] == [("problem", "stalled", 11)]
