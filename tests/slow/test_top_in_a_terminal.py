"""`runvitals top` in a real terminal: tmux, on a socket of its own."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import RUNVITALS, cannot_start, wait_for

COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3[0-8]|4[0-8]|9[0-7]|10[0-7])[;m]")


class Terminal:
    def __call__(self, *command):
        whole = ["tmux", "-u", "-S", "socket", "-f", os.devnull, *map(str, command)]
        return subprocess.run(whole, capture_output=True, text=True, check=True).stdout

    def run(self, *arguments, variables="", redirection=""):
        """Afterwards the shell says how it ended, and whether the terminal is as it was."""
        top = f"env {variables} {shlex.join(map(str, [RUNVITALS, 'top', *arguments]))}"
        script = (
            "unset NO_COLOR; export LC_ALL=C.UTF-8; before=$(stty -g); "
            f"sh -c {shlex.quote(f'echo $$ >pid; exec {top} {redirection}')}; code=$?; "
            '[ "$before" = "$(stty -g)" ] && echo "restored after $code"; cat'
        )
        self("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", script)

    def shows(self, pattern):
        return wait_for(lambda: re.search(pattern, self("capture-pane", "-p"), re.M)).string


@pytest.fixture
def terminal():
    if shutil.which("tmux") is None:
        cannot_start("tmux is not installed")
    terminal = Terminal()
    yield terminal
    print(terminal("capture-pane", "-p"))
    terminal("kill-server")


def test_a_job_with_keys_and_a_resize(terminal, puppet):
    job = puppet()
    worker = job("fork(lambda: hold(50))")
    job(r"rename(b'\x1b]2;taken\x07')")
    terminal.run("--pid", job.pid, variables="COLUMNS=80 LINES=24", redirection="2>log")
    assert r"\x1b]2;taken\x07" in terminal.shows(rf"{worker}  worker .* └ python")
    assert "taken" not in terminal("display", "-p", "#{pane_title}")
    assert COLOUR.search(terminal("capture-pane", "-p", "-e"))
    terminal("send-keys", "M")
    terminal.shows(rf"PRIVATE▼.*\n +{worker} ")
    terminal("resize-window", "-x", 150, "-y", 40)
    terminal.shows(r"\A.{144} LIVE\n(.*\n){38}q quit")
    terminal("send-keys", "Space")
    terminal.shows("PAUSED")
    terminal("send-keys", "q")
    assert "PAUSED" not in terminal.shows("restored after 0")
    assert Path("log").read_text() == ""


def test_no_colour_and_no_unicode(terminal):
    terminal.run(variables="NO_COLOR=1 LC_ALL=C PYTHONUTF8=0")
    assert terminal.shows(r"^Memory +[#.]{16} .* left of (.*\n)+q quit").isascii()
    assert not COLOUR.search(terminal("capture-pane", "-p", "-e"))
    os.kill(int(Path("pid").read_text()), signal.SIGTERM)
    terminal.shows("restored after 143")


def test_ctrl_z_and_fg_bring_the_whole_screen_back(terminal):
    terminal("new-session", "-d", "-x", 80, "-y", 24, "env HISTFILE= bash --norc")
    terminal("send-keys", f"{shlex.quote(str(RUNVITALS))} top", "Enter")
    terminal.shows("LIVE")
    terminal("send-keys", "C-z")
    assert "LIVE" not in terminal.shows("Stopped")
    terminal("send-keys", "fg", "Enter")
    terminal.shows(r"\Arunvitals .* LIVE\n(.*\n){22}q quit")


def test_a_warning_has_its_line_and_is_said_again_afterwards(terminal):
    Path("state.json").write_text('{"node": "a", "metrics": {}}')
    terminal.run("--node", "a=1GiB", "--state", "state.json")
    terminal.shows(r"\Arunvitals cluster +LIVE\n(.*\n){22}a is listed twice")
    terminal("send-keys", "C-c")
    terminal.shows(r"\Arunvitals: a is listed twice.*\nrestored after 0")


def test_a_first_reading_that_fails_leaves_one_line(terminal):
    terminal.run("--state", "nowhere.json")
    terminal.shows(r"\Arunvitals: .*nowhere.json.*\nrestored after 2")
