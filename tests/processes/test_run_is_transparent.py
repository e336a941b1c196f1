"""A job cannot tell that it is under `run`, and neither can whoever started it."""

import contextlib
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support import (
    PATIENCE_SECONDS,
    RUN,
    RUNVITALS,
    Puppet,
    assert_one_clear_line,
    cli,
    records,
    report,
    run_python,
    wait_for,
    wait_for_samples,
)

QUIET = (RUNVITALS, "run", "--quiet", "--")
# Every delivery leaves a byte, even if Python runs one handler for two.
COUNT_SIGNALS = """
reading, writing = os.pipe(); os.set_blocking(writing, False); signal.set_wakeup_fd(writing)
for number in [*range(1, 16), 24, signal.SIGURG, signal.SIGCONT]:
    if number != signal.SIGKILL: signal.signal(number, lambda *_: None)
def signals_until(last):
    received = b""
    while last not in received: received += os.read(reading, 99)
    return list(received)
"""


def with_and_without(*command, **options):
    return [
        subprocess.run([*wrapper, *command], capture_output=True, check=True, **options).stdout
        for wrapper in (QUIET, ())
    ]


@pytest.mark.parametrize("code", [0, 1, 3, 137, 255])
def test_we_end_with_the_jobs_exit_code(code):
    assert cli("run", "-o", "out", "--", "sh", "-c", f"exit {code}").returncode == code
    assert report()["outcome"] == {"kind": "failed" if code else "ok", "exit_code": code}


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGINT", "SIGSEGV", "SIGPIPE"])
def test_we_die_by_the_jobs_signal(name):
    number = getattr(signal, name)
    result = cli("run", "-o", "out", "--", "sh", "-c", f"ulimit -c 0; kill -{number:d} $$")
    assert result.returncode == -number
    assert f"was killed by {name}" in result.stderr
    assert report()["outcome"] == {"kind": "signal", "signal": number, "signal_name": name}


def test_stdio_passes_untouched_and_the_summary_goes_to_stderr():
    data = bytes(range(256)) * 1000
    result = cli("run", "sh", "-c", "cat; printf oops >&2", input=data, text=False)
    assert result.stdout == data
    assert result.stderr.startswith(b"oops\nsh ended with exit code 0")


def test_arguments_pass_untouched():
    words = [b"--quiet", b"-o", b"--", b"", b"a b", b"\xff", b"--help"]
    under_run, alone = with_and_without("printf", "[%s]", *words)
    assert under_run == alone


@pytest.mark.parametrize("variables", [{}, {b"LANG": b"C", b"odd name": b"\xff\n=", b"EMPTY": b""}])
def test_the_environment_gains_one_variable(variables):
    outputs = with_and_without(shutil.which("env"), "-0", env=variables)
    under_run, alone = (set(output.split(b"\0")) for output in outputs)
    assert under_run > alone
    assert [entry.split(b"=")[0] for entry in under_run - alone] == [b"RUNVITALS_MARKS"]


@pytest.mark.parametrize("closed", [[], [0], [0, 2]])
def test_the_job_gets_our_descriptors_and_none_that_we_opened(closed):
    with open("extra", "w") as extra:
        under_run, alone = with_and_without(
            "sh",
            "-c",
            "ls /proc/$$/fd; true",
            pass_fds=[extra.fileno()],
            preexec_fn=lambda: [os.close(number) for number in closed],
        )
        assert under_run == alone
        assert b"%d" % extra.fileno() in under_run.split()


def test_a_descriptor_that_the_job_closes_is_closed(puppet):
    reading, writing = os.pipe()
    job = puppet(*RUN, pass_fds=[writing])
    os.close(writing)
    job(f"os.close({writing})")
    job.tell("os.close(1); signal.pause()")
    for pipe in (reading, job.process.stdout.fileno()):
        assert select.select([pipe], [], [], PATIENCE_SECONDS)[0]
        assert os.read(pipe, 1) == b""
    os.close(reading)


@pytest.mark.parametrize("ignored", [[], [signal.SIGHUP, signal.SIGINT, signal.SIGCHLD]])
def test_ignored_and_blocked_signals_are_inherited(ignored):
    def prepare():
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2] if ignored else [])

    command = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    under_run, alone = with_and_without(*command, preexec_fn=prepare)
    assert under_run == alone


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to us", "to the group"])
@pytest.mark.parametrize(
    "name", ["SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGINT", "SIGURG", "SIGCONT"]
)
def test_a_signal_reaches_the_job_exactly_once(puppet, send, name):
    number = getattr(signal, name)
    job = puppet(*RUN)
    job(COUNT_SIGNALS)
    wait_for_samples()
    for _ in range(2):
        send(job.process.pid, number)
        received = job(f"signals_until({number})")
        os.kill(job.process.pid, signal.SIGALRM)  # forwarded after any duplicate would have been
        assert received + job(f"signals_until({signal.SIGALRM})") == [number, signal.SIGALRM]
    wait_for_samples()
    job.finish()
    assert report()["outcome"]["kind"] == "ok"


def test_two_signals_together_each_arrive_once_on_a_slow_machine(puppet):
    script = """
import sys, runvitals.supervisor.signal_listener as listener, runvitals.cli.main
listener._SWEEP_SECONDS = 2 * listener._FRESH_SECONDS
sys.exit(runvitals.cli.main.main())
"""
    job = puppet(sys.executable, "-c", script, *RUN[1:])
    job(COUNT_SIGNALS)
    wait_for_samples()
    sent = [signal.SIGCONT, signal.SIGTERM]
    for number in sent:
        os.killpg(job.process.pid, number)
    os.kill(job.process.pid, signal.SIGXCPU)  # the highest number, so it is forwarded last
    assert sorted(job(f"signals_until({signal.SIGXCPU})")) == sorted([*sent, signal.SIGXCPU])


def test_a_signal_to_all_with_the_jobs_name_in_their_command_arrives_once(puppet):
    job = puppet(*RUN)
    job(COUNT_SIGNALS)
    wait_for_samples()
    supervisor = psutil.Process(job.process.pid)
    for process in [*supervisor.children(), supervisor]:
        if "puppet.py" in " ".join(process.cmdline()):  # as `pkill -f puppet.py` would
            process.terminate()
    received = job("signals_until(15)")
    supervisor.send_signal(signal.SIGXCPU)
    assert received + job("signals_until(24)") == [15, 24]


def test_a_signal_to_our_children_alone_does_not_swallow_a_later_one(puppet):
    job = puppet(*RUN)
    job(COUNT_SIGNALS)
    wait_for_samples()
    for child in psutil.Process(job.process.pid).children():
        child.terminate()
    assert job("signals_until(15)") == [15]
    wait_for_samples(20)
    job.process.terminate()
    assert job("signals_until(15)") == [15]


def test_an_unusual_signal_that_the_job_handles_does_not_kill_us(puppet):
    job = puppet(*RUN)
    job("signal.signal(signal.SIGRTMIN, lambda *_: None)")
    wait_for_samples()
    os.killpg(job.process.pid, signal.SIGRTMIN)
    job.finish()
    assert (job.process.returncode, report()["outcome"]["kind"]) == (0, "ok")


def test_a_signal_to_all_of_our_name_is_forwarded(puppet):
    job = puppet(*RUN)
    wait_for_samples()
    supervisor = psutil.Process(job.process.pid)
    [recorder] = [each for each in supervisor.children() if each.name() == "runvitals"]
    assert supervisor.name() == "runvitals"
    for process in (recorder, supervisor):  # as `pkill runvitals` would
        process.terminate()
    assert job.process.wait(PATIENCE_SECONDS) == -signal.SIGTERM
    assert report()["outcome"]["signal_name"] == "SIGTERM"


def test_a_job_that_left_our_group_still_gets_the_groups_signals(puppet):
    job = puppet(*RUN)
    job("os.setsid()")
    wait_for_samples()
    os.killpg(job.process.pid, signal.SIGTERM)
    assert job.process.wait(PATIENCE_SECONDS) == -signal.SIGTERM


class Terminal:
    """An interactive shell on a real pseudo-terminal."""

    def __init__(self):
        self.pid, self._descriptor = pty.fork()
        if self.pid == 0:
            os.execvpe("bash", ["bash", "--norc", "--noediting"], os.environ | {"PS1": "ready> "})
        self._screen = ""

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def expect(self, text):
        while text not in self._screen:
            assert select.select([self._descriptor], [], [], PATIENCE_SECONDS)[0], self._screen
            self._screen += os.read(self._descriptor, 4096).decode()
        before, _, self._screen = self._screen.partition(text)
        return before

    def close(self):
        shell = psutil.Process(self.pid)
        for process in [*shell.children(recursive=True), shell]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        shell.wait()
        os.close(self._descriptor)


@pytest.mark.parametrize("own_group", [False, True], ids=["plain", "a job that calls setpgid"])
def test_ctrl_c_and_ctrl_z_work_once_in_a_real_terminal(own_group):
    with contextlib.closing(Terminal()) as terminal:

        def ask(code):
            terminal.type(f"\"print('<' + str({code}) + '>')\"\n")
            terminal.expect("\n<")
            return terminal.expect(">")

        terminal.expect("ready> ")
        terminal.type(" ".join(map(str, [*RUN, *Puppet.COMMAND])) + "\n")
        wait_for_samples()
        if own_group:  # as `timeout` does
            ask("os.setpgid(0, 0)")
        assert ask("all(map(os.isatty, [0, 1, 2])) and os.tcgetpgrp(0) == os.getpgrp()") == "True"
        job = psutil.Process(int(ask("os.getpid()")))
        Path("count.py").write_text(COUNT_SIGNALS)
        ask("exec(open('count.py').read())")

        terminal.type("\x03")
        terminal.expect("^C")
        first = ask("signals_until(2)")
        os.kill(job.ppid(), signal.SIGALRM)
        assert (first, ask("signals_until(14)")) == ("[2]", "[14]")

        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.expect("ready> ")
        wait_for(lambda: job.status() == psutil.STATUS_STOPPED)
        terminal.type("fg\n")
        wait_for(lambda: job.status() != psutil.STATUS_STOPPED)
        ask("signal.signal(2, signal.SIG_DFL) and 0")
        terminal.type("\x03")
        terminal.expect("puppet.py was killed by SIGINT")
        terminal.expect("ready> ")
        terminal.type("echo status $?\n")
        terminal.expect("status 130")


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("no-such-program", 127, "command not found"),
        ("", 127, "command not found"),
        ("./not-executable", 126, "Permission denied"),
        ("/tmp", 126, "Permission denied"),
        ("./binary", 126, "Exec format error"),
        ("./lost-interpreter", 127, "its interpreter was not found"),
    ],
)
def test_a_command_that_cannot_start(command, code, words):
    Path("not-executable").write_text("#!/bin/sh\n")
    for name, content in [("binary", "\0\1\2"), ("lost-interpreter", "#!/no/such/shell\n")]:
        Path(name).write_text(content)
        Path(name).chmod(0o755)
    assert_one_clear_line(cli("run", "--", command), words, exit_code=code)
    assert not Path(".runvitals").exists()


def test_a_script_without_a_first_line_runs_as_in_a_shell():
    Path("job").write_text('echo "$1"\n')
    Path("job").chmod(0o755)
    assert cli("run", "--", "./job", "hello").stdout == "hello\n"


def test_orphans_stay_counted_and_are_named_but_neither_awaited_nor_killed(puppet, source):
    job = puppet(*RUN)
    job("fork_and_wait(lambda: open('pid', 'w', 1).write(f'{spawn(100)}\\n'))")
    orphan = psutil.Process(int(Path("pid").read_text()))
    wait_for_samples()
    stderr = job.finish()
    assert orphan.status() == psutil.STATUS_SLEEPING
    assert f"(pid {orphan.pid})" in stderr.partition("Living on")[2]
    summary = report()
    assert [each["pid"] for each in summary["survivors"]] == [orphan.pid]
    assert summary["peak_memory_bytes"] > 100 << 20


def test_a_child_that_we_inherited_is_not_part_of_the_job(start):
    script = 'sleep 600 >/dev/null 2>&1 & exec "$@"'
    job = start("sh", "-c", script, "sh", *RUN, "cat")
    wait_for_samples()
    job.communicate()
    summary = report()
    assert ([p["role"] for p in summary["processes"]], summary.get("survivors")) == (["main"], None)


def test_nothing_of_ours_is_left_behind(puppet):
    job = puppet(*RUN)
    fifo = job("os.environ['RUNVITALS_MARKS']")
    wait_for_samples()
    helpers = psutil.Process(job.process.pid).children()
    job.finish()
    assert len(helpers) == 3
    assert not any(helper.is_running() for helper in helpers)
    assert not os.path.exists(fifo)


def test_the_job_is_started_before_anything_heavy_is_imported():
    script = "import os; print(open(f'/proc/{os.getppid()}/maps').read())"
    mapped = run_python(script).stdout
    assert os.path.basename(os.path.realpath(sys.executable)) in mapped
    assert "msgspec" not in mapped
    assert records(kind="end")


@pytest.mark.parametrize("outer", ["run", "watch"])
def test_the_helpers_of_a_run_are_no_part_of_an_outer_recording(puppet, start, outer):
    inner = (RUNVITALS, "run", "-o", "inner", "--")
    job = puppet(*RUN, *inner) if outer == "run" else puppet(*inner)
    wait_for_samples(1, "inner")
    if outer == "watch":
        watcher = start(RUNVITALS, "watch", "-o", "out", "--interval", "0.05", job.process.pid)
    wait_for_samples()
    latest = records(kind="rows")[-1]["ids"]
    pids = [each["pid"] for each in records(kind="process") if each["id"] in latest]
    assert set(pids) == {psutil.Process(job.pid).ppid(), job.pid}
    job.finish()
    if outer == "watch":
        watcher.communicate()
    assert (records(kind="death"), records(kind="end")[0].get("survivors")) == ([], None)
