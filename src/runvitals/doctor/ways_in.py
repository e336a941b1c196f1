"""Which ways of looking inside a job are open, and how to open the rest."""

import msgspec

from runvitals.core.codes import Reason

_BY_YAMA_SCOPE = {
    2: "Yama's scope is 2; have root run `sysctl kernel.yama.ptrace_scope=1`",
    3: "Yama's scope is 3; have root set kernel.yama.ptrace_scope to 1, and reboot",
}


class Trial(msgspec.Struct):
    """What came of trying them on a small job."""

    python: str
    platform: str
    yama_scope: int
    stderr_is_file: bool
    has_folder: bool = False
    probe_loads: bool = False
    probe_answers: bool = False
    py_spy_failure: tuple[Reason, str] | None = None
    start_failure: str | None = None


class WayIn(msgspec.Struct, omit_defaults=True):
    name: str
    open: bool | None  # None where it could not be tried
    detail: str
    fix: str | None = None


def describe_ways_in(trial: Trial) -> list[WayIn]:
    if trial.start_failure:
        detail = f"{trial.python} could not be started: {trial.start_failure}"
        return [WayIn("probe", None, detail), WayIn("py-spy", None, detail), _stderr(trial)]
    return [_probe(trial), _py_spy(trial), _stderr(trial)]


def _probe(trial: Trial) -> WayIn:
    if not trial.has_folder:
        return WayIn("probe", False, "it has no folder", "make /dev/shm or /tmp writable")
    if not trial.probe_loads:
        fix = "install runvitals there with pip; PYTHONPATH and --target leave its .pth unread"
        return WayIn("probe", False, f"{trial.python} does not load it", fix)
    if trial.probe_answers:
        return WayIn("probe", True, f"in {trial.python}; other environments need runvitals too")
    fix = "for stacks it needs Linux, the GIL, one more thread, and `ulimit -v` of at least 8 GiB"
    return WayIn("probe", True, f"in {trial.python}, but for errors only", fix)


def _py_spy(trial: Trial) -> WayIn:
    if not trial.py_spy_failure:
        if trial.yama_scope == 1:
            detail = "under Yama's scope 1, for a job's first process and those with a probe"
            return WayIn("py-spy", True, detail)
        return WayIn("py-spy", True, "it can read a job's stacks")
    code, reason = trial.py_spy_failure
    if code == Reason.NOT_INSTALLED:
        return WayIn("py-spy", False, "it is not installed", "`pip install py-spy`")
    if code != Reason.DENIED:
        return WayIn("py-spy", False, reason, "upgrade py-spy, which may not know this Python")
    in_a_container = "allow it, as with `docker run --cap-add SYS_PTRACE`"
    fix = _BY_YAMA_SCOPE.get(trial.yama_scope, in_a_container)
    fix = "macOS allows it only under sudo" if trial.platform == "darwin" else fix
    return WayIn("py-spy", False, "ptrace is refused", fix)


def _stderr(trial: Trial) -> WayIn:
    if trial.stderr_is_file:
        return WayIn("stderr", True, "it is a file, so a job's last words can be read")
    return WayIn("stderr", False, "it is not a file", "start the job with `2>job.err`")
