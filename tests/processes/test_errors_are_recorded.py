"""Errors of real processes reach the recording, and the job cannot tell."""

import glob
import os
import pty
import sys

import pytest

from runvitals.core.stacks import own_frame
from runvitals.recording.load import load

from support import PATIENCE_SECONDS, RUNVITALS, cli
from support.failing import briefly, history, history_unnoticed, run_job, write_job

FAIL = """
import os, sys
def fail(name="fox"):
    private = "a local's " + "value"
    return {}[name]
"""
LINE = "return {}[name]"


def test_an_unhandled_error_has_its_chain_and_lines():
    script = FAIL + "try: fail()\nexcept KeyError as error: raise OSError('no label') from error"
    [error] = history_unnoticed(script).errors
    outer, cause = error.chain
    assert (error.how, outer.type, outer.message) == ("unhandled", "OSError", "no label")
    assert (cause.type, cause.message, cause.relation) == ("KeyError", "'fox'", "cause")
    assert [(each.function, each.line) for each in cause.frames] == [("<module>", 5), ("fail", 4)]
    assert own_frame(cause.frames).source == LINE
    [name] = glob.glob("*.jsonl", root_dir="out")
    with open(f"out/{name}") as file:
        assert "a local's value" not in file.read()


HANDLE = "try: fail()\nexcept KeyError: "
LOG = "import logging, traceback\n" + HANDLE
ENDINGS = {
    "own hook": ("sys.excepthook = lambda *_: print('mine')\nfail()", "unhandled"),
    "rich": ("import rich.traceback; rich.traceback.install()\nfail()", "unhandled"),
    "hook exits": ("sys.excepthook = lambda *_: os._exit(3)\nfail()", "unhandled"),
    "hook chains": (
        "old = sys.excepthook; sys.excepthook = lambda *a: (old(*a), os._exit(3))\nfail()",
        "unhandled",
    ),
    "hook fails": ("sys.excepthook = lambda *_: 1 / 0\nfail()", "unhandled"),
    "sys.exit": (HANDLE + "sys.exit(2)", "exit"),
    "sys.exit with text": (HANDLE + "sys.exit('no label')", "exit"),
    "exit": (HANDLE + "exit(2)", "exit"),
    "os._exit": (HANDLE + "os._exit(2)", "exit"),
    "logged": (LOG + "logging.exception('failed')\nsys.exit(2)", "logged"),
    "formatted": (LOG + "print(traceback.format_exc())\nos._exit(2)", "logged"),
    "printed": (LOG + "traceback.print_exc(); raise SystemExit(1)", "logged"),
    "logged in the handler": (LOG + "logging.exception('failed'); sys.exit(2)", "exit"),
    "logged and raised": (LOG + "logging.exception('failed'); raise", "unhandled"),
    "no environment": ("os.environ.clear(); fail()", "unhandled"),
    "descriptors closed": ("os.closerange(3, 1000); fail()", "unhandled"),
    "thread": ("import threading; threading.Thread(target=fail).start()", "thread"),
    "thread with own hook": (
        "import threading; threading.excepthook = lambda _: print('mine')\n"
        "threading.Thread(target=fail).start()",
        "thread",
    ),
}


@pytest.mark.parametrize(("ending", "how"), ENDINGS.values(), ids=ENDINGS)
def test_each_way_of_ending_is_recorded_once(ending, how):
    assert briefly(history_unnoticed(FAIL + ending).errors) == [(how, "KeyError", LINE)]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_multiprocessing_child_reports_its_own_error(method):
    script = f"""{FAIL}
import multiprocessing
def leave():
    try: fail()
    except KeyError: sys.exit(1)
if __name__ == "__main__":
    for target, arguments in (fail, ()), (leave, ()), (sys.exit, [3]), (os._exit, [4]):
        child = multiprocessing.get_context("{method}").Process(target=target, args=arguments)
        child.start(), child.join(), print(child.name, child.exitcode)
"""
    errors = history_unnoticed(script).errors
    assert briefly(errors) == [("unhandled", "KeyError", LINE), ("exit", "KeyError", LINE)]
    assert len({error.pid for error in errors}) == 2


def test_a_job_that_gets_over_its_errors_has_none_and_sees_nothing_of_ours():
    script = f"""{FAIL}
import code, faulthandler, gc, pickle, threading, traceback, weakref
{HANDLE}sys.excepthook(*sys.exc_info())
code.InteractiveConsole().push("1 / 0")
for leave, arguments in (sys.exit, [1]), (sys.exit, [1, 2]), (os._exit, []), (exit, [1]):
    try: leave(*arguments)
    except BaseException: traceback.print_exc()
print(sys.excepthook is sys.__excepthook__, threading.excepthook is threading.__excepthook__)
print(sys.exit, os._exit, sys.exit.__name__, sys.exit.__doc__, pickle.dumps(sys.exit))
print(faulthandler.is_enabled())
threading.Thread(target=sys.exit, args=[1]).start()
{HANDLE}sys.exit(0)
"""
    recorded = history_unnoticed(script)
    assert (recorded.errors, recorded.stacks, recorded.crashes) == ([], [], [])


@pytest.mark.parametrize(
    "ending",
    [
        "sys.exit(0)",
        "sys.exit('the loss is NaN')",
        "os.wait() if os.fork() else os._exit(1); os._exit(0)",
        "from time import thread_time as now\nend = now() + 0.6\nwhile now() < end: pass\nexit(1)",
    ],
    ids=["well", "for its own reason", "in a fork", "after more work"],
)
def test_a_logged_error_is_forgotten_by_a_job_that_ends(ending):
    assert history_unnoticed(f"{FAIL}{LOG}logging.exception('failed')\n{ending}").errors == []


def test_what_a_test_logs_is_not_why_its_runner_fails():
    script = f"""{FAIL}
import logging, unittest
class Test(unittest.TestCase):
    def test(self):
        try: fail()
        except KeyError: logging.exception("expected")
        self.fail()
unittest.main()
"""
    assert (run_job(script).returncode, history().errors) == (1, [])


def test_a_logged_error_is_not_kept_alive():
    script = """
        import gc, logging, weakref
        gc.disable()
        class Failure(Exception): pass
        try: raise Failure
        except Failure as error: seen = weakref.ref(error); logging.exception("failed")
        print(seen())
    """
    assert run_job(script).stdout == b"None\n"


def test_a_fork_does_not_report_the_error_that_its_parent_was_handling():
    assert history_unnoticed(FAIL + HANDLE + "os.wait() if os.fork() else os._exit(1)").errors == []


def test_record_leaves_a_mock_of_exit_alone():
    script = """
        import runvitals, sys
        sys.exit = lambda status: "mocked"
        with runvitals.record("out"): print(sys.exit(1))
    """
    assert run_job(script, recorded=False).stdout == b"mocked\n"


@pytest.mark.parametrize("runner", ["unittest.main()", "pytest.main(['-q', __file__])"])
def test_an_exit_that_a_test_expects_is_no_error(runner, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    script = f"""
        import multiprocessing, pytest, sys, unittest
        def leave(key):
            try: dict()[key]
            except KeyError: sys.exit(1)
        class Test(unittest.TestCase):
            def test(self):
                self.assertRaises(SystemExit, leave, "expected")
                child = multiprocessing.get_context("fork").Process(target=leave, args=["fork"])
                child.start(), child.join()
        if __name__ == "__main__": {runner}
    """
    run_job(script)
    assert [error.chain[0].message for error in history().errors] == ["'fork'"]


def test_nothing_is_kept_alive():
    script = """
        import gc, threading, weakref
        gc.disable()
        class Big: pass
        def fail():
            global seen
            big = Big(); seen = weakref.ref(big)
            raise ValueError
        thread = threading.Thread(target=fail, name="loader")
        thread.start(), thread.join(), print(seen())
    """
    [error] = history_unnoticed(script).errors
    assert error.thread_name == "loader"


ODD = {
    "interrupt": ("raise KeyboardInterrupt", "KeyboardInterrupt", ""),
    "str raises": (
        "class E(Exception):\n def __str__(_): 1 / 0\nraise E",
        "E",
        "<exception str() failed>",
    ),
    "false": ("class E(Exception):\n def __len__(_): return 0\nraise E('a')", "E", "a"),
    "cycle": ("a, b = OSError(1), OSError(2); b.__cause__ = a\nraise a from b", "OSError", "1"),
    "not unicode": (r"raise OSError('\udcff\ud800\0\"')", "OSError", '\\udcff\\ud800\0"'),
    "recursion": ("def f(): f()\nf()", "RecursionError", "maximum recursion depth exceeded"),
    "secret": ("raise OSError('https://me:pw@db')", "OSError", "https://me:***@db"),
    "syntax": ("x = (1 2)", "SyntaxError", "invalid syntax. Perhaps you forgot a comma?"),
}


@pytest.mark.parametrize(("script", "kind", "message"), ODD.values(), ids=ODD)
def test_an_odd_error_is_recorded_with_its_line(script, kind, message):
    [error] = history_unnoticed(script).errors
    assert (error.chain[0].type, error.chain[0].message) == (kind, message)
    assert own_frame(error.chain[0].frames).source in script.replace(":pw@", ":***@").splitlines()


def test_a_huge_error_fits_and_keeps_both_ends_and_its_first_cause():
    script = r"""
        def deep(n, cause):
            if n: deep(n - 1, cause)
            raise ValueError("start " + "\0\U0001f600 " * 10**5 + "end") from cause
        cause = KeyError("first")
        for _ in range(8):
            try: deep(200, cause)
            except ValueError as error: cause = error
        raise cause
    """
    run_job(script)
    [error] = history().errors
    assert error.chain[0].message.startswith("start ")
    assert error.chain[0].message.endswith(" end")
    assert error.chain[-1].message == "'first'"


@pytest.mark.skipif(sys.version_info < (3, 11), reason="groups and notes came with 3.11")
def test_a_group_leads_to_its_first_member():
    script = f"""{FAIL}
try: fail()
except KeyError as error: first = error
first.add_note("in batch 7")
raise ExceptionGroup("two", [first, OSError("disk")])
"""
    [(group, member)] = [error.chain for error in history_unnoticed(script).errors]
    assert group.message == "two (2 sub-exceptions)\nKeyError: 'fox'\nOSError: disk"
    assert (member.relation, member.message) == ("member", "'fox'\nin batch 7")
    assert own_frame(member.frames).source == LINE


def test_an_error_is_recorded_with_no_descriptor_left():
    script = """
        import os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        while True: os.dup(0)
    """
    errors = history_unnoticed(script).errors
    assert briefly(errors) == [("unhandled", "OSError", "while True: os.dup(0)")]


def test_an_error_is_recorded_with_no_memory_left():
    script = """
        import resource
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + (30 << 20),) * 2)
        held = None
        while True: held = [held, bytes(1000)]
    """
    run_job(script)
    assert [error.chain[0].type for error in history().errors] == ["MemoryError"]


def test_the_time_is_that_of_the_error_however_slowly_the_job_leaves():
    script = f"""{FAIL}
import atexit, threading, time
sys.excepthook = lambda *_: print(time.monotonic())
atexit.register(lambda: print(time.monotonic()))
fail()
"""
    raised, leaving = map(float, run_job(script).stdout.split())
    [[stream]] = load("out").attempts
    [error] = stream.rollup.history.errors
    assert raised - 0.002 < stream.header.monotonic + error.t < leaving + 0.002


def test_a_session_does_not_end_on_an_error():
    result = run_job(FAIL + "fail()", launcher=[sys.executable, "-i"], input=b"1 / 0\n")
    assert result.stderr.count(b"Traceback") == 2
    assert history().errors == []


def test_at_a_terminal_a_prompt_has_no_errors_and_a_script_has(start):
    write_job(FAIL + "fail()")
    ours, its = pty.openpty()
    command = ["sh", "-c", f"PYTHON_BASIC_REPL=1 {sys.executable}; {sys.executable} job.py"]
    job = start(RUNVITALS, "run", "--quiet", "-o", "out", "--", *command, stdin=its, stderr=its)
    os.write(ours, b"1 / 0\n(1 2)\nexit()\n")
    job.communicate()
    os.close(ours), os.close(its)
    assert briefly(history().errors) == [("unhandled", "KeyError", LINE)]


def test_no_probe_records_no_error_even_inside_a_recording_that_does():
    inner = [RUNVITALS, "run", "--quiet", "--no-probe", "-o", "inner", "--", sys.executable]
    run_job(FAIL + "fail()", launcher=inner)
    assert history("inner").errors == []


BLOCK = "import runvitals\nwith runvitals.record('inner'):\n"


@pytest.mark.parametrize(
    ("body", "how"),
    [
        (" fail()", "unhandled"),
        (" try: fail()\n except KeyError: sys.exit(1)", "exit"),
        (" try: fail()\n except KeyError: raise SystemExit(1)", "exit"),
        (" try: fail()\n except KeyError: traceback.print_exc()\n sys.exit(2)", "logged"),
        (" thread.start(), thread.join()", "thread"),
    ],
)
def test_record_sees_errors_too(body, how):
    earlier = "import threading, traceback; thread = threading.Thread(target=fail)\n"
    result = run_job(FAIL + earlier + BLOCK + body, recorded=False)
    [error] = history("inner").errors
    assert briefly([error]) == [(how, "KeyError", LINE)]
    assert not any("runvitals/" in frame.file for frame in error.chain[0].frames)
    assert b"runvitals/" not in result.stderr


def test_an_error_that_is_handled_outside_the_block_is_only_of_the_block():
    script = FAIL + "import contextlib, runvitals\n"
    run_job(script + "with contextlib.suppress(KeyError), runvitals.record('inner'): fail()")
    assert (len(history("inner").errors), history().errors) == (1, [])


def test_record_puts_everything_back_and_exit_pickles_throughout():
    script = f"""
import faulthandler, os, pickle, sys, threading
def hooks(): return sys.exit, os._exit, sys.excepthook, dict(vars(threading.Thread))
def pickles(functions): return [pickle.loads(pickle.dumps(each)) for each in functions[:2]]
before = hooks()
{BLOCK} during = hooks(); pickles(before), pickles(during)
assert hooks() == before != during and not faulthandler.is_enabled()
assert pickles(during) == pickles(before) == [sys.exit, os._exit]
"""
    assert run_job(script, recorded=False).stderr == b""


# A peer fails because of an error that is still in flight, and then the launcher ends the rest.
IN_FLIGHT = f"""{FAIL}
import signal, time
class Loud(Exception):
    def __str__(self): print("the probe ran the job's code", flush=True); return ""
connection, its_end = os.pipe()
if not (cause := os.fork()):
    try:
        try: fail()
        except KeyError: raise Loud("no label")
    finally: os.close(its_end); time.sleep(100)
os.close(its_end)
if not (victim := os.fork()):
    os.read(connection, 1)
    try: raise ConnectionError("closed by peer")
    finally: os._exit(1)
os.waitpid(victim, 0), os.kill(cause, signal.SIGKILL), print(cause)
"""
AWAIT_RECORDER = "import os, time\nwhile not os.path.exists('out'): time.sleep(0.01)\n"


def test_an_error_in_flight_is_seen_before_the_launcher_ends_its_process():
    cause = int(run_job(AWAIT_RECORDER + IN_FLIGHT).stdout)
    [stacks] = [each for each in history().stacks if each.reason == "error"]
    [process] = [each for each in stacks.processes if each.pid == cause]
    loud, first = process.threads[0].handling
    assert (loud.type, loud.message) == ("Loud", "no label")
    assert (first.message, own_frame(first.frames).source) == ("'fox'", LINE)


def test_a_rank_that_is_killed_has_the_others_asked():
    script = """
        import glob, os, subprocess, time
        def wait_for(text):
            while not any(text in open(path).read() for path in glob.glob("out/*")):
                time.sleep(0.02)
        rank = subprocess.Popen(["sleep", "100"], env=dict(os.environ, RANK="1", LOCAL_RANK="1"))
        wait_for('"role":"rank"'), rank.kill(), wait_for('"kind":"stacks"')
    """
    run_job(script)
    assert [each.reason for each in history().stacks] == ["error"]


def test_helpers_that_fail_all_the_time_get_few_stacks_and_leave_no_files():
    script = f"""{AWAIT_RECORDER}{FAIL}
for _ in range(100):
    if not os.fork():
        try: fail()
        finally: os._exit(1)
    os.wait(), time.sleep(0.01)
folder = os.environ["RUNVITALS_MARKS"] + ".probe"
while len(os.listdir(folder)) > 3: time.sleep(0.01)
"""
    run_job(script)
    [name] = glob.glob("*.jsonl", root_dir="out")
    with open(f"out/{name}") as file:
        assert 1 <= file.read().count('"kind":"stacks"') <= 3


def test_a_stopped_recorder_does_not_keep_a_failed_process(start):
    script = f"""{AWAIT_RECORDER}{FAIL}
import psutil, subprocess
others = [each for each in psutil.Process().parent().children() if each.pid != os.getpid()]
[each.suspend() for each in others]
try: subprocess.run([sys.executable, "-c", "1 / 0"], timeout=30)
finally: [each.resume() for each in others]
"""
    assert run_job(script).returncode == 0
    assert [error.chain[0].type for error in history().errors] == ["ZeroDivisionError"]


def test_every_view_takes_the_new_records():
    run_job(AWAIT_RECORDER + IN_FLIGHT + "import runvitals; runvitals.mark(step=7); os.abort()")
    recorded = history()
    assert recorded.errors and recorded.stacks and recorded.crashes
    assert list(load("out").to_pandas("marks")["step"]) == [7]
    for flags in ([], ["--json"], ["--csv", "marks"], ["--html", "page.html"]):
        assert cli("report", "out", *flags).returncode == 0
    assert cli("top", "out").returncode == 0


def test_a_ranks_failure_has_the_other_recorders_of_its_job_take_stacks(start):
    write_job(f"""{FAIL}
import glob, time
def wait_for(text, folder):
    while not any(text in open(path).read() for path in glob.glob(folder + "/*")):
        time.sleep(0.02)
if sys.argv[1] == "failing":
    [wait_for('"role":"', folder) for folder in ("failing", "peer", "stranger")], fail()
wait_for('"kind":"stacks"', "peer"), wait_for('"kind":"end"', "failing")
""")
    ours, jobs = os.urandom(8).hex(), []
    for rank, (name, run) in enumerate([("failing", ours), ("peer", ours), ("stranger", ours * 2)]):
        variables = "env", f"RANK={rank}", f"TORCHELASTIC_RUN_ID={run}"
        recorder = RUNVITALS, "run", "--quiet", "-o", name, "--interval", "0.2"
        jobs.append(start(*variables, *recorder, "--", sys.executable, "job.py", name))
    assert [job.wait(3 * PATIENCE_SECONDS) for job in jobs] == [1, 0, 0]
    assert [each.reason for each in history("peer").stacks] == ["error"]
    assert history("stranger").stacks == []
