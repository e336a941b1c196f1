"""Whatever a job does or lacks, the probe neither prints, nor fails it, nor runs its code."""

import ast
import os
import resource
import shutil
import socket
import sys
from pathlib import Path

import pytest

from runvitals.injob.probe.folder import socket_path

from support import GIB, MIB, PROJECT, RUN, recorder_stopped, records, wait_for
from support.probed import Probed

NOBODY = 65534
THREADS = "import os; print(len(os.listdir('/proc/self/task')))"
FORK = """
import os
if (pid := os.fork()) == 0:
    print(len(os.listdir('/proc/self/task')), flush=True)
    os._exit(0)
os.waitpid(pid, 0)
"""
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.fixture
def probed():
    probed = Probed()
    yield probed
    probed.channel.close()


@pytest.fixture
def job(probed, puppet):
    return puppet(env=probed.environment)


def limited(kind, value):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (value, value))}


@pytest.mark.parametrize(
    ("flags", "threads"), [([], 2), (["-I"], 2), (["-S"], 1), (["-X", "dev", "-W", "error"], 2)]
)
def test_it_starts_forks_and_ends_in_silence(probed, flags, threads):
    assert probed.run(FORK + THREADS, *flags) == (0, f"{threads}\n{threads}\n", "")


@pytest.mark.parametrize(
    ("kind", "value", "threads"),
    [
        (resource.RLIMIT_NOFILE, 8, 1),
        (resource.RLIMIT_NOFILE, 64, 2),
        (resource.RLIMIT_AS, GIB, 1),
        (resource.RLIMIT_AS, 16 * GIB, 2),
    ],
)
def test_it_takes_nothing_that_is_scarce(probed, kind, value, threads):
    assert probed.run(THREADS, **limited(kind, value)) == (0, f"{threads}\n", "")


def test_its_stack_is_small_and_the_jobs_setting_stays(probed):
    script = "import _thread; print(_thread.stack_size(), open('/proc/self/statm').read())"
    with_probe, without = (
        probed.run(script, env=env, **limited(resource.RLIMIT_STACK, GIB))[1].split()
        for env in (probed.environment, os.environ)
    )
    assert with_probe[0] == "0"
    assert (int(with_probe[1]) - int(without[1])) * resource.getpagesize() < 70 * MIB


@as_root
def test_a_fork_that_may_start_no_thread_runs_on(probed):
    script = f"""
import os, resource
from runvitals.injob.probe import lifecycle
lifecycle.stop()
os.chown({probed.folder!r}, 54321, 54321)
os.setuid(54321)
resource.setrlimit(resource.RLIMIT_NPROC, (2, 2))
if os.fork() == 0:
    lifecycle.start()
    print(bool(lifecycle._folder), os.path.exists(f"{probed.folder}/{{os.getpid()}}.socket"))
    {THREADS}
else:
    os.wait()
"""
    assert probed.run(script) == (0, "True False\n1\n", "")


def test_a_broken_install_is_silent(probed):
    Path("runvitals.py").write_text("raise RuntimeError")
    assert probed.run(THREADS, env=probed.environment | {"PYTHONPATH": "."}) == (0, "1\n", "")


def test_a_pth_that_is_read_again_starts_no_second_probe(probed):
    script = f"import site; site.addsitedir({str(PROJECT / 'src')!r}); {THREADS}"
    assert probed.run(script) == (0, "2\n", "")


def test_it_loads_no_module_that_could_be_the_jobs_own(probed):
    script = "import sys; print(*(n for n in sys.modules if n not in sys.builtin_module_names))"
    loaded = set(probed.run(script)[1].split()) - set(probed.run(script, env=os.environ)[1].split())
    assert {name.partition(".")[0] for name in loaded if name[0] != "_"} == {"runvitals"}


def test_it_calls_none_of_the_jobs_mocks(probed):
    Path("job.py").write_text("""
import os, sys
from unittest import mock
names = "open close write stat lstat fstat access unlink getpid geteuid dup2 readlink".split()
names = ["builtins.open", "time.monotonic", *(f"os.{name}" for name in names)]
mocks = {name: mock.patch(name).start() for name in names}
child = os.fork()
try:
    try: 1 / 0
    except ZeroDivisionError: sys.exit(1)
except SystemExit: pass
if child: os.wait()
print([name for name, each in mocks.items() if each.called], flush=True)
""")
    assert probed.run("import job") == (0, "[]\n[]\n", "")
    assert os.read(probed.channel.descriptor, MIB).count(b"try: 1 / 0") == 2


def test_closed_streams_stay_closed_and_files_get_their_usual_numbers(probed):
    script = "import os; os._exit(sum(os.open('/', 0) == n for n in range(20)))"
    assert probed.run(script, preexec_fn=lambda: os.closerange(0, 3))[0] == 20


def test_a_subinterpreter_gets_none(probed):
    pytest.importorskip("_testcapi")
    script = f"import _testcapi; _testcapi.run_in_subinterp({THREADS!r}); {THREADS}"
    assert probed.run(script) == (0, "2\n2\n", "")


def test_a_preexec_fn_runs_without_a_thread(probed):
    write = "os.write(1, b'%d' % len(os.listdir('/proc/self/task')))"
    script = f"import os, subprocess; subprocess.run('true', preexec_fn=lambda: {write})"
    assert probed.run(script) == (0, "1", "")


@pytest.mark.parametrize("spoil", [shutil.rmtree, lambda folder: os.chmod(folder, 0o755)])
def test_a_folder_that_is_gone_or_open_to_others_is_not_used(probed, job, spoil):
    spoil(probed.folder)
    assert probed.run(THREADS) == (0, "1\n", "")
    job("import warnings; warnings.simplefilter('error')")
    assert job("(pid := os.fork()) or os._exit(len(os.listdir('/proc/self/task')))")
    assert job("os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])") == 1
    assert job.finish() == ""


@as_root
def test_a_folder_of_another_user_is_not_used(probed):
    os.chown(probed.folder, NOBODY, NOBODY)
    assert probed.run(THREADS) == (0, "1\n", "")


@as_root
def test_another_user_cannot_ask(probed, job):
    path = socket_path(probed.folder, job.pid)
    script = f"""
import os, socket
os.setuid({NOBODY})
try:
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).connect({path!r})
except PermissionError:
    print("refused")
"""
    assert probed.run(script, env=os.environ) == (0, "refused\n", "")
    assert probed.ask(job.pid)


@as_root
def test_a_job_may_become_another_user(probed):
    script = f"import os; os.setuid({NOBODY}){FORK}"
    assert probed.run(script, "-X", "dev") == (0, "1\n", "")


def test_it_answers_one_word_and_ignores_all_else(probed, job):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as asker:
        asker.bind(f"{probed.folder}/test")
        asker.connect(socket_path(probed.folder, job.pid))
        for request in (b"", b"wake", b"open('ran', 'w')", b"stacks" * 9999, b"\xff", b"stacks"):
            asker.send(request)
        assert ast.literal_eval(asker.recv(MIB).decode())[0]["name"] == "MainThread"
        assert probed.ask(job.pid)
        with pytest.raises(BlockingIOError):
            asker.recv(MIB, socket.MSG_DONTWAIT)
    assert not Path("ran").exists() and job.finish() == ""


def test_an_answer_from_another_process_is_not_believed(probed, job):
    os.rename(socket_path(probed.folder, job.pid), socket_path(probed.folder, 5))
    assert probed.ask(5) is None


def test_the_job_may_take_over_its_descriptors(probed, job):
    job("import socket, warnings; warnings.simplefilter('always'); os.closerange(3, 1024)")
    job("ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM); theirs.send(b'mine')")
    job("_ = [os.dup2(ours.fileno(), n) for n in range(240, 250)]")
    probed.ask(job.pid, 0)
    wait_for(lambda: len(os.listdir(f"/proc/{job.pid}/task")) == 1)
    job("os.fork() or os._exit(len([os.fstat(n) for n in range(240, 250)]))")
    assert job("os.waitstatus_to_exitcode(os.wait()[1])") == 10
    assert job("os.read(249, 9).decode()") == "mine"
    job("ours.close(); theirs.close()")
    assert job.finish() == ""


def test_a_daemon_closes_everything_and_forks_twice(probed):
    script = f"""
import os
for _ in range(2):
    os.closerange(3, 1024)
    if os.fork():
        os.wait()
        raise SystemExit
{THREADS}
"""
    assert probed.run(script, "-X", "dev") == (0, "2\n", "")


def test_it_answers_after_an_exec_and_without_threading(probed, start):
    second = "import sys; print('threading' in sys.modules, flush=True); input()"
    first = f"import os, sys; os.execv(sys.executable, [sys.executable, '-c', {second!r}])"
    process = start(sys.executable, "-c", first, env=probed.environment)
    assert process.stdout.readline() == "False\n"
    [main] = probed.ask(process.pid)
    assert (main.name, main.native_id) == ("MainThread", process.pid)


def test_it_still_answers_after_the_job_has_forked(probed, job):
    job("os.fork() or os._exit(0)")
    assert probed.ask(job.pid)


@pytest.mark.parametrize("patch_first", [False, True])
def test_under_gevent(probed, patch_first):
    pytest.importorskip("gevent")
    script = f"""
from gevent import monkey, sleep; monkey.patch_all()
import runvitals
with runvitals.record("out"):
    sleep(0.01)
    exec({FORK!r})
"""
    environment = os.environ if patch_first else probed.environment
    assert probed.run(script, env=environment) == (0, "1\n" if patch_first else "2\n", "")


def test_hundreds_of_deep_threads_shrink_the_answer(probed, job):
    job("import threading; arrived, go = threading.Barrier(401), threading.Event()")
    job("def deep(n): return deep(n - 1) if n else (arrived.wait(), go.wait())")
    job("for _ in range(400): threading.Thread(target=deep, args=[100], daemon=True).start()")
    job("arrived.wait()")
    main, *others = probed.ask(job.pid)
    assert (main.native_id, len(others)) == (job.pid, 400)
    assert all(each.frames[-1].file.endswith("threading.py") for each in others)


def test_what_a_thread_is_handling_is_told_without_running_its_code(probed, start):
    script = """
class Odd(OSError):
    def spy(self, *_): print("ran")
    __str__ = __repr__ = __len__ = __getattribute__ = spy
try:
    {}["fox"]
except KeyError:
    try:
        raise Odd(5, "lost")
    except OSError:
        print(flush=True); input()
"""
    process = start(sys.executable, "-c", script, env=probed.environment)
    process.stdout.readline()
    [main] = probed.ask(process.pid)
    told = [(each.type, each.message, each.frames[-1].line) for each in main.handling]
    assert told == [("Odd", "[Errno 5] lost", 9), ("KeyError", "'fox'", 6)]
    assert process.communicate("\n") == ("", "")


def test_a_busy_job_sees_nothing_of_being_asked(probed, start):
    """No finalizer runs late or on our thread, and no frame of ours is listed."""
    script = """
import gc, os, sys, threading, weakref
sys.setswitchinterval(1e-5)
gc.set_threshold(5)
main, finalized = threading.get_ident(), []
class Local:
    def __del__(self): finalized.append(threading.get_ident())
def call():
    local, cycle = Local(), Local()
    cycle.cycle = cycle
    try:
        raise ValueError(local)
    except ValueError:
        [threading._active[ident] for ident in sys._current_frames()]
    return weakref.ref(local)
print(flush=True)
while not os.path.exists("enough"):
    for _ in range(200):
        assert call()() is None and gc.isenabled()
    assert set(finalized) == {main}
    finalized.clear()
while gc.get_threshold()[0] != 5: pass
"""
    process = start(sys.executable, "-c", script, env=probed.environment)
    process.stdout.readline()
    answers = [probed.ask(process.pid) for _ in range(100) if process.poll() is None]
    Path("enough").touch()
    assert process.communicate() == ("", "") and all(answers)


def test_forks_and_exits_while_being_asked(probed):
    script = """
import gc, os, sys, threading, warnings
warnings.simplefilter("always")
def fork(times):
    for _ in range(times):
        if (pid := os.fork()) == 0:
            leave(0)
        assert os.waitpid(pid, 0)[1] == 0
leave = sys.exit
fork(20)
warnings.simplefilter("ignore")
leave = os._exit
threads = [threading.Thread(target=fork, args=[10]) for _ in range(3)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
"""
    with probed.asking_everyone() as answered:
        assert probed.run(script) == (0, "", "")
    assert answered


def test_the_fork_of_a_thread_ends_with_that_thread(probed):
    script = """
import os, threading, warnings
warnings.simplefilter("ignore")
def fork_twice():
    if os.fork() or os.fork():
        os.wait()
    print(len(os.listdir("/proc/self/task")), flush=True)
(thread := threading.Thread(target=fork_twice)).start()
thread.join()
"""
    assert probed.run(script) == (0, "2\n2\n3\n", "")


@pytest.mark.parametrize("side", ["child", "parent"])
def test_a_signal_inside_a_fork_hook_reaches_the_job(probed, side):
    if side == "parent" and sys.version_info < (3, 12):
        pytest.skip("there is no hook in the parent")
    script = f"""
import os, signal
from runvitals.injob.probe import thread
def alarm(*_): raise TimeoutError
def with_a_signal():
    setattr(thread, name, original)
    os.kill(os.getpid(), signal.SIGALRM)
    return original()
signal.signal(signal.SIGALRM, alarm)
name, parent = {"forget" if side == "child" else "job_has_one_thread"!r}, os.getpid()
original = getattr(thread, name)
setattr(thread, name, with_a_signal)
try:
    os.fork()
except TimeoutError:
    print("parent" if os.getpid() == parent else "child", len(os.listdir("/proc/self/task")))
if os.getpid() == parent:
    os.wait()
"""
    assert probed.run(script) == (0, f"{side} 2\n", "")


def test_it_takes_none_of_the_jobs_signals(probed):
    script = """
import os, signal
print(signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]))
os.kill(os.getpid(), signal.SIGTERM)
print(signal.sigwait([signal.SIGTERM]).name)
"""
    assert probed.run(script) == (0, "set()\nSIGTERM\n", "")


def test_a_stopped_recorder_holds_nothing_up(puppet):
    job = puppet(*RUN)
    wait_for(lambda: records(kind="header"))
    with recorder_stopped():
        command = [sys.executable, "-c", FORK]
        assert job(f"__import__('subprocess').check_output({command!r}, text=True)") == "2\n"


def test_an_asker_that_never_reads_holds_nothing_up(probed, job):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as asker:
        asker.bind(f"{probed.folder}/test")
        for _ in range(1000):
            asker.sendto(b"stacks", socket_path(probed.folder, job.pid))
        assert job.finish() == ""
