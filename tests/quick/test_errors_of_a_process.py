"""Which error of a process, its threads and its children is the problem, and what it says."""

import signal

import pytest

from runvitals.analysis.chains import find_fault
from runvitals.analysis.signatures import SIGNATURES, signature_of
from runvitals.analysis.timeline import Timeline
from runvitals.core.stacks import ExceptionInfo, StackFrame, ThreadStack
from runvitals.recorder.cleanup_blocks import cleanup_blocks
from runvitals.recording.diagnostics import Crash
from runvitals.recording.events import Error, Step
from runvitals.views.summary import summary

from support import GIB, MIB
from support.cases import Recording, process
from support.errors import (
    CHILD_FAILED,
    FROM_A_LOADER,
    KEY_ERROR,
    LOST,
    LOST_PEER,
    SITE,
    TIMED_OUT,
    VALUE_ERROR,
    Job,
    raised,
    stack,
    where,
)

MAIN = process(has_probe=True)
LOADERS = [MAIN, *(process(pid, name="pt_data_worker") for pid in (11, 12))]
HELPED = [MAIN, process(11, role="other", has_probe=True)]
SCRIPT = [process(mib=1, name="bash"), process(11, role="other", has_probe=True)]
FOX = "KeyError", "label_of", 17


def failing(*chain, team=(MAIN,)):
    return Job(team).raises(10, *chain).end(1)


def test_the_finding_has_the_error_its_line_and_its_chain():
    error = raised("KeyError", "'fox'", "<module>:29 label_of:17 pandas/core/frame/get:4")
    report = failing(error).report()
    [finding] = report.findings
    expected = {"type": "KeyError", "message": "'fox'", "file": "/job/train.py", "line": 17}
    assert finding.evidence.items() >= expected.items()
    assert [frame["line"] for frame in finding.evidence["chain"][0]["frames"]] == [29, 17, 4]
    assert summary(report, None).split("\n\n")[1].splitlines() == [
        "Problem    The main process (pid 10) raised KeyError: 'fox'",
        "             train.py:17 in label_of    line_17()",
    ]


@pytest.mark.parametrize(("seconds", "is_in_doubt"), [(1, False), (30, True)])
def test_an_exit_long_before_the_end_may_have_been_caught(seconds, is_in_doubt):
    job = Job([MAIN]).raises(10, KEY_ERROR, how="exit").sample(MAIN, count=seconds).end(1)
    assert ("If it caught that exit" in " ".join(job.first().details)) == is_in_doubt


def test_an_error_with_no_frame_of_the_users_says_so():
    finding = failing(raised("OSError", "no model", "vllm/cli/main:3 vllm/load/fetch:8")).first()
    assert (where(finding), finding.evidence["in_library"]) == (("OSError", "fetch", 8), True)
    assert finding.details[0] == "  vllm/load.py:8 in fetch"


@pytest.mark.parametrize(
    ("last", "relation", "expected"),
    [
        (raised("OSError", "", "<module>:33! close:4"), "context", FOX),
        (raised("OSError", "", "<module>:28 a/__exit__:4"), "context", FOX),
        (raised("RuntimeError", "step failed", "<module>:31"), "cause", FOX),
        (raised("ExceptionGroup", "2 errors", "<module>:2"), "member", FOX),
        (
            raised("OSError", "", "<module>:31 from_scratch:4"),
            "context",
            ("OSError", "from_scratch", 4),
        ),
    ],
    ids=["a finally", "a with", "raised from it", "a group", "a fallback"],
)
def test_the_first_error_of_a_chain_leads_unless_it_was_got_over(last, relation, expected):
    first = ExceptionInfo(KEY_ERROR.type, KEY_ERROR.message, KEY_ERROR.frames, relation)
    assert where(failing(last, first).first()) == expected


def test_an_error_that_only_says_its_cause_better_leads():
    chain = (
        raised("ValueError", "no label", "<module>:3 f:9"),
        raised("KeyError", "", "f:7", "cause"),
    )
    assert where(failing(*chain).first()) == ("ValueError", "f", 9)


def test_an_error_in_the_wake_of_a_lost_peer_is_a_victims():
    assert (
        find_fault([raised("OSError", "", "<module>:31 save:4"), LOST]).signature.name
        == "lost_peer"
    )


AGAIN = raised("KeyError", FROM_A_LOADER, "<module>:29 train:19 torch/_utils/reraise:794")


def test_a_loaders_error_is_its_workers():
    its_own = find_fault([AGAIN]).error
    job = Job(LOADERS).raises(12, its_own, how="forwarded").raises(10, AGAIN, after=0.2).end(1)
    [finding] = job.report().findings
    assert (finding.pids, where(finding)) == ([12], ("KeyError", "__getitem__", 37))
    assert finding.summary == "DataLoader worker (pid 12) raised KeyError: 'fox'"
    assert Job(LOADERS).raises(12, its_own, how="forwarded").end(0).findings() == []


def test_a_workers_error_in_a_library_has_the_line_that_received_it():
    message = FROM_A_LOADER.replace("/job/data.py", f"{SITE}/torch/collate.py")
    finding = failing(raised("KeyError", message, "train:19 torch/_utils/reraise:794")).first()
    assert where(finding) == ("KeyError", "train", 19)
    assert "in a library, at torch/collate.py:37" in finding.details[1]


REMOTE = FROM_A_LOADER.partition("Original ")[2]
FRAMES = REMOTE.partition("\n")[2]


@pytest.mark.parametrize(
    ("chain", "pids"),
    [
        (
            [
                ("KeyError", "'fox'"),
                ("multiprocessing.pool.RemoteTraceback", f'\n"""\n{REMOTE}"""'),
            ],
            [10],
        ),
        (
            [
                (
                    "ray.exceptions.RayTaskError(KeyError)",
                    f"\x1b[36mray::f()\x1b[39m (pid=12, ip=a)\n{FRAMES}",
                )
            ],
            [12],
        ),
        ([("KeyError", repr(FROM_A_LOADER))], [10]),
    ],
    ids=["a pool", "Ray", "quoted"],
)
def test_a_workers_line_is_read_from_the_message(chain, pids):
    finding = failing(*(raised(*each, "<module>:3") for each in chain), team=LOADERS).first()
    assert (finding.pids, where(finding)) == (pids, ("KeyError", "__getitem__", 37))


@pytest.mark.parametrize("has_reported", [True, False])
def test_spawn_raises_its_childs_error_again(has_reported):
    message = f"\n\n-- Process 1 terminated with the following error:\n{REMOTE}"
    again = raised("torch.multiprocessing.spawn.ProcessRaisedException", message, "<module>:3")
    job = Job([MAIN, process(11), process(12)])
    if has_reported:
        job.raises(12, find_fault([again]).error, how="exit")
    else:
        job.dies(12, after=0.4, exit_code=1)
    job.dies(11, "SIGTERM", 0.5).raises(10, again, after=0.6).end(1)
    assert job.findings() == [("problem", "exception", 12)]


@pytest.mark.parametrize("cause", ["SIGKILL", None])
@pytest.mark.parametrize(("kills", "kind"), [(0, "killed"), (1, "oom_kill")])
def test_a_killed_worker_leads_and_the_error_adds_its_line(cause, kills, kind):
    message = "DataLoader worker (pid 12) is killed by signal: Killed. "
    job = Job(LOADERS).dies(12, cause).raises(10, raised("RuntimeError", message, "main:46"))
    assert job.end(1, cgroup__memory__oom_kills=kills).findings() == [("problem", kind, 12)]
    assert job.first().details[-1].endswith("then raised RuntimeError, at train.py:46 in main.")


@pytest.mark.parametrize(
    ("parents", "pid"),
    [
        (raised("subprocess.CalledProcessError", "exit status 1", "<module>:3"), 11),
        (raised("RuntimeError", "a worker has failed", "<module>:3"), 11),
        (VALUE_ERROR, 10),
    ],
)
def test_a_childs_error_is_the_cause_only_if_its_parent_failed_of_it(parents, pid):
    job = Job(HELPED).raises(11, KEY_ERROR).raises(10, parents, after=0.5).end(1)
    assert job.findings() == [("problem", "exception", pid)]


def test_a_helper_that_fails_as_expected_is_nothing():
    assert Job(HELPED).raises(11, KEY_ERROR).end(0).findings() == []
    assert Job(HELPED).raises(11, KEY_ERROR).sample(MAIN, count=5).end(1).findings() == []


@pytest.mark.parametrize(("pid", "how"), [(10, "thread"), (11, "unhandled")])
def test_a_thread_or_worker_that_raised_is_a_problem_only_if_the_job_then_hung(pid, how):
    def job():
        return Job([MAIN, process(11)]).raises(pid, KEY_ERROR, how=how, thread="feeder")

    assert job().sample(MAIN, count=5).end(0).findings() == [("note", "exception", pid)]
    found = job().hangs(MAIN).end(signal=signal.SIGTERM).findings()
    assert [each for each in found if each[0] == "problem"] == [("problem", "exception", pid)]
    found = job().sample(MAIN, count=99).hangs(MAIN).end(signal=signal.SIGTERM).findings()
    assert [each[1] for each in found if each[0] == "problem"] == ["stalled"]


def test_ctrl_c_is_no_problem_even_if_the_cleanup_fails():
    interrupt = raised("KeyboardInterrupt", "", "<module>:29 train:22")
    job = Job(LOADERS).raises(11, interrupt).raises(10, interrupt).end(signal=signal.SIGINT)
    assert job.findings() == [("note", "stopped")]
    assert failing(raised("OSError", "", "<module>:33!"), interrupt).findings() == [
        ("note", "stopped")
    ]


@pytest.mark.parametrize("code", [0, 1])
def test_a_scripts_last_step_is_the_problem_whatever_the_script_returns(code):
    finding = Job(SCRIPT).raises(11, KEY_ERROR).end(code).first()
    assert (finding.severity, finding.pids) == ("problem", [11])
    assert ("`set -e`" in "".join(finding.details)) == (code == 0)


def test_a_step_that_a_script_tried_again_is_a_note():
    job = Job(SCRIPT).raises(11, KEY_ERROR).sample(SCRIPT[0], process(12, role="other"), count=3)
    assert job.end(0).findings() == [("note", "exception", 11)]


@pytest.mark.parametrize("is_in_python_thread", [True, False])
def test_a_crash_has_its_stack(is_in_python_thread):
    threads = [ThreadStack("Thread", stack("<module>:9 decode:24 ctypes/string_at:519"))]
    job = Job([MAIN]).add(Crash(20.1, 10, "SIGSEGV", threads, is_in_python_thread))
    [finding] = job.end(signal=signal.SIGSEGV).report().findings
    assert (finding.kind, where(finding)) == ("killed", (None, "decode", 24))
    assert "PYTHONFAULTHANDLER" not in finding.advice
    assert ("ran no Python" in "".join(finding.details)) != is_in_python_thread


POS = "[enforce fail at inline_container.cc:672] . unexpected pos 576 vs 534"
ALLOCATOR = (
    "DefaultCPUAllocator: can't allocate memory: you tried to allocate 70368744177664 bytes."
)
TEXTS = {
    "interrupt": ["KeyboardInterrupt: "],
    "signal": [
        "torch.distributed.elastic.multiprocessing.api.SignalException: Process 9 got signal"
    ],
    "launcher": [f"{CHILD_FAILED}: \n====="],
    "lost_worker": [
        "RuntimeError: DataLoader worker (pid(s) 11, 12) exited unexpectedly",
        "concurrent.futures.process.BrokenProcessPool: A process in the process pool was",
    ],
    "collective_timeout": [f"RuntimeError: {TIMED_OUT}"],
    "lost_peer": [
        f"RuntimeError: {LOST_PEER}",
        "torch.distributed.DistBackendError: NCCL error: remote process exited or there was a net",
    ],
    "gpu_memory": ["torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"],
    "gpu_error": ["RuntimeError: CUDA error: device-side assert triggered"],
    "shared_memory": [
        "RuntimeError: unable to write to file </torch_1_2_0>: No space left on device"
    ],
    "disk": [f"RuntimeError: {POS}", "OSError: [Errno 28] No space left on device"],
    "open_files": [
        "RuntimeError: received 0 items of ancdata",
        "OSError: Too many open files: 'a'",
    ],
    "memory": [f"RuntimeError: {ALLOCATOR}", "MemoryError: "],
    "threads": ["RuntimeError: can't start new thread"],
    "no_answer": ["EOFError: ", "_queue.Empty: ", "RuntimeError: worker 3 died"],
    "": ["ValueError: process_batch failed", "RuntimeError: mat1 and mat2 shapes cannot be multip"],
}


@pytest.mark.parametrize("name", [*(each.name for each in SIGNATURES), ""])
def test_each_signature(name):
    errors = (ExceptionInfo(*text.split(": ", 1)) for text in TEXTS[name])
    assert {signature_of(error).name for error in errors} == {name}


DISK = {"host__disk__total_bytes": 100 * GIB}


@pytest.mark.parametrize(
    ("message", "figures", "metrics", "words"),
    [
        (POS, {}, DISK | {"host__disk__free_bytes": MIB}, "disk was full, with 1.0 MiB of 100 GiB"),
        (
            POS,
            {},
            DISK | {"host__disk__free_bytes": 9 * GIB},
            "not be written. The working folder's",
        ),
        (POS, {"file_size_limit_bytes": MIB}, {}, "no file larger than 1.0 MiB"),
        (
            "received 0 items of ancdata",
            {"open_files": 250, "open_files_limit": 256},
            {},
            "250 open, of 256",
        ),
        (ALLOCATOR, {}, {}, "64.0 TiB at once. The job held 100 MiB, of 8.0 GiB"),
        (
            "std::bad_alloc",
            {"vms_bytes": GIB, "vms_limit_bytes": 2 * GIB},
            {},
            "limited to 2.0 GiB",
        ),
        ("can't start new thread", {"threads": 512}, {}, "up to 512 threads"),
        ("CUDA error: an illegal memory access", {}, {}, "may not be the faulty one"),
    ],
)
def test_an_error_is_checked_against_the_record(message, figures, metrics, words):
    job = Job([], 0).sample(process(**figures), count=5, **metrics)
    finding = job.raises(10, raised("RuntimeError", message, "<module>:3")).end(1).first()
    assert words in " ".join([*finding.details, finding.advice])


def test_a_leak_of_files_leads_the_error_that_it_ends_in():
    job = Job([], 0)
    for t in range(25):
        job.sample(process(open_files=10 * t + 10, open_files_limit=256))
    job.raises(10, raised("OSError", "[Errno 24] Too many open files", "<module>:3")).end(1)
    assert job.findings() == [("problem", "fd_growth", 10), ("note", "exception", 10)]


@pytest.mark.parametrize(
    ("error", "first"),
    [
        (KEY_ERROR, "exception"),
        (raised(*TEXTS["shared_memory"][0].split(": ", 1), "f:1"), "shm_full"),
    ],
)
def test_a_full_shm_explains_only_its_own_errors(error, first):
    shm = {"host__shm__total_bytes": 64 * MIB, "host__shm__peak_bytes": 64 * MIB}
    found = Job(LOADERS).raises(10, error).end(1, **shm).findings()
    assert [kind for severity, kind, *_ in found if severity == "problem"] == [first]


def test_cleanup_is_a_finally_or_an_except_that_fails():
    source = b"""try: work()
except KeyError: from_scratch()
except OSError: log(); raise
except ValueError: log(); sys.exit(1)
except TypeError: from_scratch(); sys.exit(0)
finally:
    close("\\d")
    flush()"""
    assert sorted(line for block in cleanup_blocks(source) for line in block) == [3, 4, 7, 8]


def test_an_error_that_is_both_reported_and_printed_counts_once():
    printed = """Traceback (most recent call last):
  File "/job/train.py", line 33, in <module>
OSError: closed"""
    job = Job([process()]).raises(10, raised("OSError", "closed", "<module>:33!"), KEY_ERROR)
    assert job.says(printed).end(1).findings() == [("problem", "exception", 10)]


CHECK = ExceptionInfo("ModuleNotFoundError", "apex", [StackFrame("<string>", 1, "<module>")])


@pytest.mark.parametrize(("error", "expected"), [(KEY_ERROR, ["exception"]), (CHECK, [])])
@pytest.mark.parametrize(("main", "code"), [(MAIN, 1), (SCRIPT[0], 0)], ids=["Python", "a shell"])
def test_a_child_too_brief_to_be_sampled_is_blamed_unless_it_is_a_check(
    error, expected, main, code
):
    job = Job([main], 1).raises(40, error, after=0.8, exits=None).end(code)
    assert [kind for _, kind, *_ in job.findings()] == expected


@pytest.mark.parametrize(
    ("error", "code", "has_stepped", "is_found"),
    [
        (KEY_ERROR, 2, False, True),
        (KEY_ERROR, 0, False, False),
        (KEY_ERROR, 143, False, False),
        (KEY_ERROR, 2, True, False),
        (raised("ImportError", "", "torch/load:3"), 2, False, False),
    ],
    ids=["it failed", "it ended well", "it was told to stop", "it went on", "a library's"],
)
def test_a_logged_error_counts_only_if_the_process_then_gave_up(error, code, has_stepped, is_found):
    job = Job([MAIN]).add(Step(20 if has_stepped else 17, 10, 1))
    found = job.add(Error(20.1, 10, "logged", [error], seconds_before=2)).end(code).findings()
    assert [each for each in found if each[1] == "exception"] == [
        ("problem", "exception", 10)
    ] * is_found


NO_FILE = raised("FileNotFoundError", "last.pkl", "<module>:40")
NO_GPU_MEMORY = raised("RuntimeError", "CUDA out of memory", "<module>:40")


@pytest.mark.parametrize(("pid", "how"), [(10, "thread"), (11, "unhandled")])
@pytest.mark.parametrize(
    ("later", "seconds", "leads"),
    [
        (NO_FILE, 15, True),
        (VALUE_ERROR, 2, True),
        (NO_FILE, 90, False),
        (VALUE_ERROR, 15, False),
        (NO_GPU_MEMORY, 2, False),
        (LOST, 2, False),
    ],
)
def test_a_thread_or_worker_that_died_before_its_process_failed(pid, how, later, seconds, leads):
    job = Job([MAIN, process(11)]).raises(pid, KEY_ERROR, how=how, thread="saver")
    found = job.sample(MAIN, count=seconds).raises(10, later).end(1).report().findings
    errors = [(each.severity, where(each)[0]) for each in found if "chain" in each.evidence]
    if leads:
        assert errors == [("problem", "KeyError")]
        assert f"later, of {later.type}: " in found[0].details[-1]
        assert "shows only their order" in found[0].details[-1]
    else:
        assert errors == [("problem", later.type), ("note", "KeyError")]


@pytest.mark.parametrize(
    ("frames", "raisers", "how", "notes"),
    [
        ("try_gpu:3", [11], "unhandled", 0),
        ("try_gpu:3", [11, 12], "unhandled", 1),
        ("evaluate:9 load:3", [11], "unhandled", 1),
        ("upload:3", [10], "thread", 1),
    ],
)
def test_a_worker_that_only_tried_the_machine_is_nothing(frames, raisers, how, notes):
    job = Job([MAIN, process(11), process(12)])
    for pid in raisers:
        job.raises(pid, raised("AssertionError", "Torch not compiled with CUDA", frames), how=how)
    assert len(job.sample(MAIN, count=5).end(0).findings()) == notes


@pytest.mark.parametrize(
    ("error", "severity"), [(KEY_ERROR, "note"), (raised("MemoryError", "", "f:1"), "problem")]
)
def test_growth_is_a_note_beside_an_error_that_it_did_not_cause(error, severity):
    job = Job([], 0)
    for t in range(90):
        job.sample(process(mib=100 + 5 * t))
    assert (severity, "memory_growth", 10) in job.raises(10, error).end(1).findings()


def test_a_dead_thread_is_not_stated_to_be_why_its_process_exited_with_a_code():
    finding = Job([MAIN]).raises(10, KEY_ERROR, how="thread", thread="upload").end(1).first()
    assert where(finding) == FOX
    assert "the record shows only their order" in finding.details[-1]


@pytest.mark.parametrize(("pid", "owner"), [(10, "the main process"), (11, "DataLoader worker")])
def test_the_process_of_a_thread_keeps_the_case_of_its_name(pid, owner):
    finding = Job(LOADERS).raises(pid, KEY_ERROR, how="thread", thread="upload").end().first()
    assert finding.summary.startswith(f"Thread upload of {owner} (pid {pid}) raised")


def test_a_reused_pid_means_the_process_that_had_it_then():
    job = Recording().sample(process(), process(11), count=5).sample(process(), count=5)
    job.sample(process(), process(11, started_seconds=99.0), count=5)
    [case] = Timeline([job.stream], 0).cases
    assert [case.life_at(11, t).process.t for t in (3, 6.5, 10.8, 14)] == [1, 1, 11, 11]
