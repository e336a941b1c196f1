"""What a run is called: as the user named it, or else after the script that its command runs."""

import re
import shlex

import msgspec

from runvitals.recording.command import title


class _Wrapper(msgspec.Struct, frozen=True):
    """A program that runs another. Its options are given as patterns.

    Unless one matches, `-x` and `--long` take the next word, and `-xy` and `--long=1` take none.
    """

    switches: str = ""  # these take no value
    valued: str = ""  # these take one
    paired: str = ""  # these take two
    operands: int = 0  # words before the command, such as an image; numbers need not be counted
    script: str = ""  # the option that makes the command a shell's script
    inline: str = ""  # the option after which nothing has a name


# By their plain names, since compiling a pattern for each would slow every start.
_WRAPPERS = {
    "python|pypy|ipython": _Wrapper("-[^WX]", inline="-[A-Za-z]?c|-"),
    "sh|bash|dash|ksh|zsh": _Wrapper("-[^oO]|--.*", r"[-+]\w*[oO]", script=r"-[A-Za-z]*c[A-Za-z]*"),
    "env": _Wrapper("-[i0v]?|--(ignore-environment|debug)"),
    "timeout": _Wrapper("-[fpv]|--(foreground|preserve-status|verbose)"),
    "nice|ionice|stdbuf": _Wrapper("-t"),
    "nohup|setsid|exec|taskset|chrt|prlimit|unbuffer|caffeinate|tini|dumb-init": _Wrapper("-.*"),
    "time": _Wrapper("-[^fo]|--(verbose|portability|append|quiet)"),
    "sudo": _Wrapper("-[EHbikns]|--(preserve-env|login)"),
    "numactl": _Wrapper("-[al]|--(all|localalloc)"),
    "xvfb-run": _Wrapper("-[al]|--auto-servernum"),
    "flock": _Wrapper("-[^wE]|--(shared|exclusive|nonblock)", operands=1),
    "uv run|uvx": _Wrapper(
        "-[mnqsUv]|--(module|script|frozen|locked|isolated|active|offline|exact|quiet|verbose|dev"
        "|refresh|upgrade|all-.*)"
    ),
    "poetry run|pdm run|pipenv run|pipx run|hatch run|rye run": _Wrapper("-[qv]"),
    "conda run|mamba run|micromamba run": _Wrapper("-v|--(live-stream|dev|verbose|clean-env)"),
    "pixi run|pixi exec": _Wrapper("-[qvx]|--(frozen|locked|clean-env|as-is)"),
    "srun": _Wrapper(
        "-[EHkKlOQsuvXZ]|--(pty|label|unbuffered|exclusive|exact|overlap|overcommit|oversubscribe"
        "|kill-on-bad-exit|verbose|quiet|preserve-env|whole|container-remap-root)"
    ),
    "mpirun|mpiexec|horovodrun": _Wrapper(
        "-[lqv]|--?(allow-run-as-root|oversubscribe|use-hwthread-cpus|tag-output|report-bindings"
        "|verbose|gloo|mpi|genvall)",
        valued="-[a-z-]+",
        paired="--?(g|prte|pmix)?mca|-g?env",
    ),
    "torchrun|torch.distributed.run|torch.distributed.launch": _Wrapper(
        "-m|--(module|standalone|run[-_]path|use[-_]env)"
    ),
    "accelerate launch|accelerate-launch|accelerate.commands.launch": _Wrapper(
        "-[mq]|--(module|cpu|tpu|multi[-_]gpu|debug|quiet|same_network|use[-_].*)"
    ),
    "deepspeed": _Wrapper("--(module|force_multi|save_pid|bind_cores_to_rank)"),
    "cProfile|pdb|coverage run|memray run": _Wrapper("-[^ors]|--(native|branch)"),
    "apptainer exec|apptainer run|singularity exec|singularity run": _Wrapper(
        "-[cCefiuw]|--(nv|nvccli|rocm|cleanenv|contain|containall|compat|fakeroot|userns"
        "|writable|writable-tmpfs)",
        operands=1,
    ),
    "runvitals run": _Wrapper("--quiet"),
}
_BY_NAME = {name: wrapper for names, wrapper in _WRAPPERS.items() for name in names.split("|")}
_VARIANT = r"^(python|pypy)[\d.]*t?$|^(mpiexec)\.\w+$"
_SCRIPT = r"[^\s=]+\.(py|sh|bash|ipynb|R|jl)"
_NO_PROGRAM = r"\w+=.*|[\d,.-]+[smhd]?|0x\w+|if|then|elif|else|while|until|do|[!{]"
# What a shell's script does around its work.
_CHORES = frozenset(
    """. : } [ [[ cd pushd popd source export unset set ulimit umask trap eval exit wait kill sleep
    for done fi case esac test true false read echo printf date hostname pwd ls cat tee head tail
    grep sed awk ts mkdir rm cp mv ln touch chmod tar rsync git module ml conda mamba micromamba
    exec env uv pip pip3 nvidia-smi id whoami uname which seq df free nproc""".split()  # noqa: SIM905
)
_TAKES_SCRIPTS_AS_DATA = {"pytest", *_CHORES}
_MOST_JOINED = 3


def run_name(given: str | None, command: list[str]) -> str:
    return given or _name_in(command) or title(command)


def _name_in(words: list[str]) -> str | None:
    """The program behind any wrappers, or else the innermost wrapper.

    None if its name has a shell's variable or wildcard in it.
    """
    at, is_module, program = 0, False, None
    while at < len(words):
        if re.fullmatch(_NO_PROGRAM, words[at], re.DOTALL):
            at += 1
        elif found := _wrapper_at(words, at):
            (wrapper, start), program = found, words[at].rpartition("/")[2]
            at, options = _skip_options(wrapper, words, start)
            if _any_matches(wrapper.inline, options):
                return program
            if _any_matches(wrapper.script, options):
                script, *arguments = words[at:] or [""]
                return _name_in_script(script) or title([program, *arguments])
            is_module = _any_matches("-[A-Za-z]?m|--module", options)
        else:
            program = words[at].rpartition("/")[2]
            is_final = program in _TAKES_SCRIPTS_AS_DATA or re.fullmatch(_SCRIPT, program)
            # Any other program may be a wrapper that the table lacks.
            name = program if is_module or is_final else title(words[at:])
            return None if re.search(r"[$*]", name) else name
    return program


def _wrapper_at(words: list[str], at: int) -> tuple[_Wrapper, int] | None:
    """The wrapper that begins at that word, and the index at which its options begin."""
    program = re.sub(_VARIANT, lambda found: found[1] or found[2], words[at].rpartition("/")[2])
    for count, spelled in enumerate([program, " ".join([program, *words[at + 1 : at + 2]])], 1):
        if wrapper := _BY_NAME.get(spelled):
            return wrapper, at + count
    return None


def _skip_options(wrapper: _Wrapper, words: list[str], at: int) -> tuple[int, list[str]]:
    """Where the wrapped command begins, and the options before it."""
    options = []
    while at < len(words) and words[at].startswith(("-", "+")):
        options.append(option := words[at])
        at += 1
        if re.fullmatch(f"--|--no[-_].*|.*=.*|{wrapper.switches}", option):
            continue
        if re.fullmatch(wrapper.paired, option):
            at += 2
        elif re.fullmatch(f"-[A-Za-z]|--.*|{wrapper.valued}", option) and at + 1 < len(words):
            # The table may lack this switch, and then the next word is the command.
            at += not (re.fullmatch(f"-.*|{_SCRIPT}", words[at]) or _wrapper_at(words, at))
    return at + wrapper.operands, options


def _name_in_script(script: str) -> str | None:
    """Joins the names of its Python scripts, or else of its commands, as in "prep.py+train.py"."""
    names = dict.fromkeys(filter(None, map(_name_in, _commands(script))))
    work = [name for name in names if name not in _CHORES]
    work = [name for name in work if name.endswith(".py")] or work
    return "+".join(work) if 0 < len(work) <= _MOST_JOINED else None


def _commands(script: str) -> list[list[str]]:
    """The simple commands of a shell's script, up to any part that cannot be read."""
    script = re.sub(r"\$\([^()]*\)+|`[^`]*`", "$_", script.replace("\\\n", " "))
    script = re.sub(r"(?m)(?<!\S)#[^'\"\n]*$|^\s*#.*|<<(?s:.*)", "", script)
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if re.fullmatch("&?[<>]+[&|]?", word):
                lexer.get_token()  # where it is redirected to
            elif re.fullmatch("[();<>|&\n]+", word):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:  # a quote is left open, as where a long command was shortened
        pass
    return commands


def _any_matches(pattern: str, options: list[str]) -> bool:
    return any(re.fullmatch(pattern, option) for option in options)
