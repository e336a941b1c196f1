"""Tells when a command only handed its work to a daemon or another host, where we cannot follow."""

import functools
import math
import re
import shlex
from collections.abc import Iterable

import msgspec

from runvitals.core.patterns import lazy_pattern
from runvitals.recording.rollup import Life
from runvitals.recording.stream import Stream


class Client(msgspec.Struct, frozen=True):
    name: str
    pattern: str  # matches the start of its command line, without the program's folder
    reason: str
    advice: str
    is_an_errand: bool = False  # jobs call it on the side, so it is ignored beside any program
    is_always_the_job: bool = False  # its work counts even where the job also works here
    aliases: tuple[str, ...] = ()  # other names of its program


_IN_CONTAINER = "Put `runvitals run --` inside the container."
_ON_EACH_HOST = "Put `runvitals run --` in the command that runs there."
_STARTS = r"(\S+ )*?(run|exec|start|up)( |$)"
_CLIENTS = [
    Client(
        "srun",
        "srun( |$)",
        "srun only asks Slurm to start the tasks",
        "Write `srun runvitals run -- ...` instead.",
        is_always_the_job=True,
    ),
    Client(
        "sbatch",
        "sbatch( |$)",
        "sbatch only submits the job",
        "Put `runvitals run --` inside the batch script.",
    ),
    Client("docker", f"docker {_STARTS}", "Docker's daemon runs the container", _IN_CONTAINER),
    Client(
        "podman",
        rf"podman(-remote| (\S+ )*?(-r|--remote|--url|--connection)(=\S+)?) {_STARTS}",
        "Podman's service runs the container",
        _IN_CONTAINER,
    ),
    Client(
        "ray",
        "ray job submit( |$)",
        "Ray's cluster runs the job",
        "Put `runvitals run --` in the job's entrypoint.",
    ),
    Client(
        "ssh",
        "(ssh|rsh)( |$)",
        "ssh runs the command on another host",
        _ON_EACH_HOST,
        is_an_errand=True,
        aliases=("rsh",),
    ),
    Client("kubectl", "kubectl( |$)", "Kubernetes runs the pod", _IN_CONTAINER, True),
]
# It starts the ranks of this host itself, and reaches other hosts through one of the clients above.
MPIRUN = Client(
    "mpirun",
    r"(mpirun|mpiexec|orterun|prterun|prte)([. ]|$)",
    "mpirun starts ranks on other hosts",
    "Write `mpirun ... runvitals run -- ...` instead.",
    is_always_the_job=True,
)

_SHELL = re.compile(r"(ba|da|z|k)?sh")
_PYTHON = re.compile(r"python[\d.]*")
_WRAPPER = re.compile("env|time|timeout|nice|nohup|stdbuf|setsid|sudo|exec|command")
_WRAPPERS_ARGUMENT = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)
_PLUMBING = lazy_pattern("sleep|tee|cat|tail|grep|sed|awk|xargs")
_SETUP = {"cd", "export", "set", "source", ".", "module", "echo"}
_RUNVITALS_RUN = lazy_pattern(r"\brunvitals run\b")
_LIGHT_BYTES, _LIGHT_CORES, _START_CPU_SECONDS = 40 << 20, 0.2, 5
_MOST, _SOME = 0.5, 0.1  # of the recording's time


class Handover(msgspec.Struct, frozen=True):
    client: Client
    is_partial: bool  # the job also did real work here
    is_recorded: bool  # the work has a `runvitals run` of its own
    is_the_command: bool = False  # rather than a process that it started


def find_handover(stream: Stream) -> Handover | None:
    """By the command if that is a client, or else by the processes that were seen."""
    command = stream.header.command
    if client := _matching(_unwrapped(command)):
        return Handover(client, False, _start_recorders([command]), is_the_command=True)
    lives = list(stream.rollup.lives.values())
    calls = _calls(lives)
    if not calls:
        return None
    own = _apart_from([life for each in calls.values() for life in each], lives)
    seconds = stream.duration_seconds

    def share(lives: Iterable[Life]) -> float:
        return sum((life.exit_t or seconds) - life.process.t for life in lives) / (seconds or 1)

    heavy = [life for life in own if not _is_light(life, seconds)]
    has_program = bool(heavy) or share(filter(_is_a_program, own)) > _SOME
    for client, its_lives in calls.items():
        if client is MPIRUN:
            counts = True
        elif client.is_always_the_job:
            counts = not has_program or share(its_lives) > _SOME
        else:
            is_on_the_side = has_program if client.is_an_errand else share(heavy) > _MOST
            counts = not is_on_the_side and share(its_lives) > _MOST
        if counts:
            commands = [life.process.command for life in its_lives]
            return Handover(client, bool(heavy), _start_recorders(commands))
    return None


def may_wrap_a_recorder(stream: Stream) -> bool:
    """Whether any of its commands has `runvitals run`. If not, no handover `is_recorded`."""
    commands = (life.process.command for life in stream.rollup.lives.values())
    return any(_start_recorders([each]) for each in [stream.header.command, *commands])


def _calls(lives: list[Life]) -> dict[Client, list[Life]]:
    lines = {life.process.pid: _unwrapped(life.process.command) for life in lives}
    calls: dict[Client, list[Life]] = {}
    for life in lives:
        if client := _matching(lines[life.process.pid]):
            is_for_mpi = re.match(MPIRUN.pattern, lines.get(life.process.parent_pid or 0, ""))
            calls.setdefault(MPIRUN if is_for_mpi else client, []).append(life)
    return calls


def _apart_from(clients: list[Life], lives: list[Life]) -> list[Life]:
    """The lives other than the clients and their descendants.

    A shell may exec a client, so the children that it had before that stay.
    """
    since = {life.process.pid: life.process.t for life in clients}
    for process in (life.process for life in lives):
        if process.t >= since.get(process.parent_pid or 0, math.inf):
            since.setdefault(process.pid, since[process.parent_pid or 0])
    return [life for life in lives if life.process.pid not in since]


def _is_light(life: Life, seconds: float) -> bool:
    """Whether it did no more than a shell, or a short script that builds a command line."""
    return (
        life.process.role != "rank"
        and life.highest.get("peak_rss_bytes", 0) < _LIGHT_BYTES
        and life.highest.get("cpu_seconds", 0) < _START_CPU_SECONDS + _LIGHT_CORES * seconds
    )


def _is_a_program(life: Life) -> bool:
    """Whether it is more than a shell, a wrapper, or plumbing such as `tee`."""
    program = "".join(life.process.command[:1]).rpartition("/")[2]
    return bool(program) and not any(x.fullmatch(program) for x in (_SHELL, _WRAPPER, _PLUMBING))


def _start_recorders(commands: list[list[str]]) -> bool:
    return all(_RUNVITALS_RUN.search(" ".join(command)) for command in commands)


@functools.lru_cache(256)  # a job's processes have few different lines
def _matching(line: str) -> Client | None:
    """The name is compared first, since compiling every pattern would slow each start."""
    named = (client for client in _CLIENTS if line.startswith((client.name, *client.aliases)))
    return next((client for client in named if re.match(client.pattern, line)), None)


def _unwrapped(command: list[str]) -> str:
    """The command line that is run in the end, behind such as `env`, `time` and `bash -c`."""
    words, is_in_shell = list(command), False
    while words:
        word = words.pop(0)
        program = word.rpartition("/")[2]
        if is_in_shell and re.fullmatch(r"-[a-z]*c", word) and words:
            words, is_in_shell = _only_command(words[0]), False
        elif _SHELL.fullmatch(program):
            is_in_shell = True
        elif not (
            _WRAPPER.fullmatch(program)
            or _PYTHON.fullmatch(program)
            or _WRAPPERS_ARGUMENT.fullmatch(word)
        ):
            return " ".join([program, *words])
    return ""


def _only_command(script: str) -> list[str]:
    """The words of a script's one command, ignoring set-up such as `cd`. Empty if it has more."""
    lexer = shlex.shlex(script, posix=True, punctuation_chars=";&|\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip(";&|\n"):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        return []
    working = [words for words in commands if words and words[0] not in _SETUP]
    return working[0] if len(working) == 1 else []
