"""`runvitals top`, driven by Textual's pilot, and what it prints without a terminal."""

import asyncio
import contextlib
import functools
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from rich.cells import cell_len

from runvitals.cli.parser import make_parser
from runvitals.cli.top import _source
from runvitals.recording.events import Phase, Step
from runvitals.sampling.sweep import Sweep
from runvitals.sources.devices import Card
from runvitals.sources.presence import identify
from runvitals.views.top.app import Top
from runvitals.views.top.controls import Controls
from runvitals.views.top.feed import Feed
from runvitals.views.top.layout import screen_lines
from runvitals.views.top.lines import plain
from runvitals.views.top.recorded import RecordingSource
from runvitals.views.top.sampled import MachineSource
from runvitals.views.top.shown_stream import ShownStream

from support import (
    GIB,
    MIB,
    PATIENCE_SECONDS,
    RUN,
    assert_one_clear_line,
    cli,
    wait_for,
    wait_for_samples,
)
from support.clusters import gpu, node, saved, start_agent
from support.hardware import LOST
from support.streams import MadeUp, reading

HOSTILE = "[red]\x1b[2J[/x]"
SPELLED = r"[red]\x1b[2J[/x]"


def asynchronous(test):
    @functools.wraps(test)
    def run(*arguments, **options):
        asyncio.run(test(*arguments, **options))

    return run


def source_of(*arguments):
    options = make_parser(["top"]).parse_args(["top", "--interval", "0.1", *map(str, arguments)])
    return _source(options, once=False)


class User:
    """Sees what Textual has composed for the terminal."""

    def __init__(self, pilot):
        self.app, self.press, self.resize = pilot.app, pilot.press, pilot.resize_terminal

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def sees(self, pattern):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (match := re.search(pattern, self.screen, re.MULTILINE)):
            assert time.monotonic() < deadline, f"no {pattern!r} in\n{self.screen}"
            await asyncio.sleep(0.02)
        return match


@contextlib.asynccontextmanager
async def top(*arguments, source=None):
    async with Top(Feed(source or source_of(*arguments))).run_test(size=(80, 24)) as pilot:
        yield User(pilot)


def drawn(source, width=80, height=24):
    lines = screen_lines(Controls(), source.read(), width, height)
    assert [cell_len(plain(runs)) for runs in lines] == [width] * height
    return "\n".join(map(plain, lines))


def running(samples=0, **options):
    """A recording from another machine, whose samples will reach up to now."""
    return MadeUp(time=time.time() - samples, **options)


def with_room(job, *rooms):
    for room in rooms:
        job.samples(1000 - room, metrics={"job.memory.headroom_bytes": room})
    return job


def pids(screen):
    return [int(pid) for pid in re.findall(r"^ *(\d+)  (?:main|rank|worker|other)", screen, re.M)]


def mib(figure):
    number, unit = figure.split()
    return float(number) * {"B": 1 / MIB, "KiB": 1 / 1024, "MiB": 1, "GiB": 1024}[unit]


@asynchronous
async def test_this_machine_with_help_and_a_resize():
    async with top() as user:
        await user.sees(r"^Memory .* left of [\d.]+ GiB")
        await user.sees(r"^CPU .*\d\.\d of \d+ core")
        await user.sees("runvitals top --pid PID")
        await user.press("h")
        await user.sees("sort by memory")
        await user.press("escape")
        await user.resize(140, 40)
        await user.sees(r"\A.{134} LIVE \n(.*\n){38}q quit")
        await user.press("q")
        assert user.app.return_code == 0


@asynchronous
async def test_a_job_that_copies_shared_pages_and_ends(puppet):
    job = puppet()
    job("block = hold(64)")
    idle, copier = job("fork()"), job("fork(lambda: touch(block))")
    rank = job("spawn(RANK='3', WORLD_SIZE='4')")
    job(f"rename({HOSTILE.encode()!r})")
    sizes = r" +\d+ +([\d.]+ \w+) +([\d.]+ \w+)"
    async with top("--pid", job.pid) as user:
        private, shared = map(mib, (await user.sees(rf"{idle}  worker{sizes}")).groups())
        assert private < 10 and shared > 64
        private, shared = map(mib, (await user.sees(rf"{copier}  worker{sizes}")).groups())
        assert private > 64 and shared < 30
        await user.sees(rf"{rank}  rank +3 .* └ python")
        assert SPELLED in user.screen
        assert pids(user.screen) == [job.pid, idle, copier, rank]
        await user.press("M")
        await user.sees("PRIVATE▼")
        assert pids(user.screen)[0] == copier
        os.killpg(job.pid, signal.SIGKILL)
        await user.sees(r"ENDED \nThe job has ended *\nFigures from .* ago")
        assert " left of " in user.screen


def test_a_job_that_ends_between_the_two_readings_of_one_print_is_shown_as_ended(puppet):
    job = puppet()
    source = MachineSource(job.pid, 1, once=True)
    os.kill(job.pid, signal.SIGKILL)
    wait_for(lambda: identify(job.pid) is None)
    data = source.read()
    assert (data.state, [each.status for each in data.nodes]) == ("ENDED", ["ended"])


def test_pss_is_read_only_as_the_budget_allows(puppet, monkeypatch):
    sweeps = []

    class Costly(Sweep):
        def _read(self, tree):
            sweeps.append(super()._read(tree))
            self.cpu_seconds = 100

    monkeypatch.setattr("runvitals.sampling.job_memory.Sweep", Costly)
    job = puppet()
    source = MachineSource(job.pid, 1)
    job("kept = [hold(8)]")
    wait_for(lambda: "private_bytes" in source.read().nodes[0].processes[0].figures)
    before = source.read().nodes[0].processes[0].figures
    for _ in range(3):
        job("kept.append(hold(20))")
        after = source.read().nodes[0].processes[0].figures
    assert len(sweeps) == 1
    assert after["rss_bytes"] > before["rss_bytes"] + 50 * MIB
    assert after["common_bytes"] == before["common_bytes"]  # growth does not pass for shared
    assert "job about " in drawn(source)


@asynchronous
async def test_a_real_recording_to_its_end_and_a_pause(puppet):
    job = puppet(*RUN)
    job("runvitals.mark(step=1)")
    wait_for_samples()
    async with top("out") as user:
        await user.sees("has been running for .*, at step 1")
        await user.press("space")
        await user.sees("PAUSED")
        frozen = user.screen
        job(f"runvitals.mark(step=2); phase = runvitals.phase({HOSTILE!r}); phase.__enter__()")
        await asyncio.to_thread(wait_for, lambda: "step 2" in user.app._feed.latest.data.headline)
        await user.press("up")  # which draws it anew
        assert user.screen == frozen
        await user.press("space")
        await user.sees(r"at step 2, in\s+phase\s+" + re.escape(SPELLED))
        os.kill(job.pid, signal.SIGKILL)
        await user.sees(r"ENDED \n.* was killed by SIGKILL")
        await user.sees(rf"^ *{job.pid}  main .* ! python")
        await user.press("f")
        await user.sees(r"\A.*\n─ Findings.*\nProblem .*SIGKILL")


@asynchronous
async def test_sorting_and_scrolling_a_thousand_processes_beside_eight_gpus():
    figures = {"memory.total_bytes": 80 * GIB, "memory.used_bytes": 20 * GIB}
    cards = [
        Card(id=f"GPU-{n}", kind="cuda", index=n, name="宽" * 90, metrics=figures) for n in range(8)
    ]
    workers = [
        reading(100 + n, 10, name="宽" * 99, rss_bytes=GIB, private_bytes=n * 7 % 999 * MIB)
        for n in range(999)
    ]
    job = running(interval_seconds=600)
    job.samples(5, processes=[reading(rss_bytes=GIB), *workers], devices=cards)
    async with top("out") as user:
        await user.sees("Processes 1-7 of 1000")
        assert len(re.findall(r"^cuda:\d .* 20.0/80.0 GiB +- +-  busy +- ", user.screen, re.M)) == 8
        assert {cell_len(line) for line in user.screen.split("\n")} == {80}
        await user.press("pagedown", "down")
        await user.sees("9-15 of 1000")
        await user.press("M")
        await user.sees(r"PRIVATE▼.*\n.* 998 MiB .*\n.* 997 MiB")
        await user.press("R")
        await user.sees(r"PRIVATE▲.*\n.* 0 B .*\n.* 1.0 MiB")
        await user.press("end")
        await user.sees("994-1000 of 1000")
        assert pids(user.screen)[-1] == 10  # unknown is not the least
        await user.press("greater_than_sign")
        await user.sees("SHARED▼")
        await user.press("t")
        await user.sees(r"NAME *\n +10  main")
    for width, height in [(1, 1), (20, 3), (40, 10), (61, 30), (300, 90)]:
        drawn(RecordingSource("out", 1), width, height)


@asynchronous
async def test_a_node_that_joins_a_recording_later():
    first = running(node="a", rank=0, interval_seconds=600).samples(100)
    async with top("out") as user:
        await user.sees("job 100 B")
        MadeUp(node="b", rank=1, time=first.header.time, pid=20).samples(200).end(exit_code=3)
        await user.sees(r"^a +running .*\nb +failed ")
        await user.sees("exit code 3 .* on b")
        await user.press("down", "enter")
        await user.sees("job 200 B")
        await user.press("escape")
        await user.sees("Nodes 2")


def test_a_long_recording_opens_at_its_roll_up_and_no_record_is_read_twice(monkeypatch):
    seen, add = [], ShownStream.add

    def counting(stream, frame):
        seen.extend([frame.t] if frame.time else [])
        add(stream, frame)

    monkeypatch.setattr(ShownStream, "add", counting)
    job = running(500, part_bytes=8000).samples(900, *[100] * 499)
    source = RecordingSource("out", 1)
    assert "job 100 B · peak 900 B" in drawn(source)
    assert 0 < len(seen) < 100
    for count in (1, 3, 200, 1):  # the third takes it through parts that are compressed by then
        job.samples(*[100 + count] * count)
        assert f"job {100 + count} B" in drawn(source)
    assert seen == list(range(int(seen[0]), job.t))


def test_the_headline_keeps_up_while_the_rules_wait_their_turn(monkeypatch):
    monkeypatch.setattr("runvitals.views.top.recorded._PAUSE_PER_COST", 1e12)
    job = running(20).samples(5)
    source = RecordingSource("out", 1)
    source.read()
    job.samples(*[5] * 20).writer.write([Step(20, 10, 7), Phase(20, 10, "eval")])
    assert "running for 20 s, at step 7, in phase eval" in drawn(source)


def test_half_a_line_waits_for_its_other_half():
    running().samples(100, 200)
    [path] = Path("out").glob("*.jsonl")
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    source = RecordingSource("out", 1)
    assert "job 100 B" in drawn(source)
    path.write_bytes(whole)
    assert "job 200 B" in drawn(source)


@pytest.mark.parametrize(
    ("rooms", "expected"),
    [
        (range(900, 590, -10), ["runs out in 60 s"]),
        ([600] * 30, []),
        ([900] * 28 + [600] * 3, []),  # a model is loaded
        ([*range(900, 590, -10), *[600] * 30], []),
    ],
)
def test_time_left_is_given_only_while_headroom_falls_steadily(rooms, expected):
    with_room(running(len(rooms)), *rooms)
    screen = drawn(RecordingSource("out", 60))
    assert "600 B left of 1000 B" in screen
    assert re.findall(r"runs out in \d+ \w+", screen) == expected


def test_a_gap_stays_a_gap_and_unknown_is_not_zero():
    job = with_room(running(10), 1000, 1000, 1000)
    job.t += 4
    with_room(job, 0, 0, 0)
    screen = drawn(RecordingSource("out", 1))
    assert re.search(r"^Memory .* ▁▁▁    ▇▇▇$", screen, re.M)
    assert re.search(r"^CPU +\? +-  - ", screen, re.M)
    assert re.search(r"^/dev/shm +\? +-  unknown: ", screen, re.M)


def test_a_recording_that_has_fallen_silent_is_stale():
    job = with_room(running(40), *range(900, 700, -10))
    source = RecordingSource("out", 1)
    screen = drawn(source)
    assert re.search(r"STALE \n.*\nFigures from \d\d s ago", screen)
    assert "runs out" not in screen
    job.samples(5)  # by its own clock this is old too, but it has only just come
    assert " LIVE " in drawn(source)


def test_a_finished_recording_shows_the_job_before_it_let_go():
    MadeUp().samples(950, *[500] * 70, 800, 20).end()
    assert "job 800 B · peak 950 B" in drawn(RecordingSource("out", 1))


@pytest.mark.parametrize(("cause", "style"), [("SIGSEGV", "bold red"), ("SIGPIPE", "bold yellow")])
def test_a_process_is_red_only_if_a_problem_names_it(cause, style):
    MadeUp().samples(100, 100).end("signalled", signal=signal.Signals[cause].value, cause=cause)
    lines = screen_lines(Controls(), RecordingSource("out", 1).read(), 80, 24)
    assert [run for runs in lines for run in runs if run[0] == "! "] == [("! ", style)]


@asynchronous
async def test_an_agent_that_dies_and_returns(start):
    agent = start_agent(start, "alpha")
    async with top("--agent", agent.url, "--node", "beta=3GiB") as user:
        await user.sees(r"^beta +ok +\? +- +3.0 GiB .* typed")
        await user.sees(r"^alpha +ok +[■·]{8} +\S+% .* procfs")
        agent.kill()
        await user.sees(r"^alpha +unreachable cannot connect")
        start_agent(start, "alpha", port=agent.port)
        await user.sees(r"^alpha +ok ")


@asynchronous
async def test_a_thousand_nodes_whose_poll_fails_and_hangs():
    nodes = [node(f"{'long-' * 20}{n}", (n + 1) * MIB, [gpu(GIB)]) for n in range(999)]
    nodes.append({"node": HOSTILE, "status": "unreachable", "reason": HOSTILE})
    source = source_of(*saved(*nodes))
    read, may_answer, is_stuck = source.read, threading.Event(), threading.Event()
    may_answer.set()
    source.read = lambda: (may_answer.is_set() or is_stuck.set() or may_answer.wait()) and read()
    async with top(source=source) as user:
        await user.sees(r"^long.*….*long-0 +ok .* 1.0 MiB +1: 1.0 GiB")
        os.rename("state.json", "elsewhere")
        await user.sees(r"STALE \n.*\nStale: .*state.json")
        await user.sees(r"long-0 +stale ")
        os.rename("elsewhere", "state.json")
        await user.sees(r"long-0 +ok ")
        may_answer.clear()
        assert await asyncio.to_thread(is_stuck.wait, PATIENCE_SECONDS)
        await user.press("end")
        await user.sees(re.escape(f"{SPELLED}: {SPELLED}"))
        late = user.app._feed.latest.at(time.monotonic() + 3600)
        assert (late.nodes[0].status, late.trouble) == ("stale", "the next reading is late")
        await user.press("q")
    may_answer.set()


def test_an_old_saved_state_does_not_pass_for_live():
    source = source_of(*saved(node("a")))
    assert " LIVE " in drawn(source)
    os.utime("state.json", (0, time.time() - 7200))
    assert re.search(r"SAVED \n(.*\n)+state.json was saved 2 h 0 min ago", drawn(source))


def test_without_a_terminal_it_prints_once_in_any_locale_and_needs_no_textual(nvml, puppet):
    job = puppet()
    job("rename('é[b]'.encode())")
    nvml.set(0, processes=f"{job.pid} {GIB // 2}")
    nvml.set(1, memory=LOST)
    Path("textual.py").write_text("raise SystemExit('imported')")
    c_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": "."}
    result = cli("top", "--pid", job.pid, env=os.environ | c_locale)
    assert result.returncode == 0
    assert result.stdout.isascii() and "\x1b" not in result.stdout
    assert re.search(
        r"^cuda:0 +RTX 3090 .* 1.0/23.7 GiB +61 C +252 W +busy +87%", result.stdout, re.M
    )
    assert re.search(r"^cuda:1 +GTX 1080 .* unknown", result.stdout, re.M)
    assert re.search(rf"{job.pid}  main +\d+ .* 512 MiB .* \?\[b\] ", result.stdout)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["out", "--pid", "1"], "not a folder and --pid"),
        (["--pid", "1", "--node", "a=1GiB"], "not --pid and a cluster"),
        (["--pid", "0"], "no running process"),
        (["1234"], "--pid"),
        (["."], "holds no recording"),
        (["--interval", "0"], "--interval"),
        (["--state", "nowhere.json"], "nowhere.json"),
    ],
)
def test_bad_input(arguments, words):
    assert_one_clear_line(cli("top", *arguments), words)


def test_without_the_extra_a_terminal_gets_one_line():
    script = "import sys; sys.modules['textual'] = None; import runvitals.__main__"
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        result = subprocess.run(
            [sys.executable, "-c", script, "top"],
            stdin=terminal,
            stdout=terminal,
            stderr=subprocess.PIPE,
            env=os.environ | {"TERM": "xterm"},
            timeout=PATIENCE_SECONDS,
        )
    assert result.returncode == 1
    assert re.fullmatch(rb"runvitals: .* textual.* install runvitals\[ui\]\n", result.stderr)


@asynchronous
async def test_a_bare_top_lists_live_runs_beside_the_machine_and_opens_them():
    soon = time.time() + 3600  # so they cannot fall silent
    MadeUp(".runvitals/over", name="over").samples(100).end()
    older = MadeUp(".runvitals/a", time=soon, name="older").samples(100)
    MadeUp(".runvitals/b", time=soon + 1, name=HOSTILE).samples(200)
    async with top() as user:
        await user.sees(rf"Runs 2 .*\n.*\n{re.escape(SPELLED)} +running.*\nolder (.*\n)+Memory")
        await user.press("down", "enter")
        await user.sees(r"older has been running(.*\n)+.*Esc back")
        older.end(exit_code=3)
        await user.press("escape")
        await user.sees(r"^older +exit 3")
