"""How two runs were set up differently: their commands, commits, labels and machines."""

import difflib
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from runvitals.analysis.comparison.history import RunHistory
from runvitals.core.units import counted, size

_NODES_NAMED = 3
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")


class Difference(msgspec.Struct, omit_defaults=True):
    what: str
    before: str | None = None  # None is unknown, and empty is known to be absent
    after: str | None = None


def differences(before: RunHistory, after: RunHistory) -> list[Difference]:
    old, new = _settings(before), _settings(after)
    found = list(_words(before.report.command or [], after.report.command or []))
    for what in old | new:
        absent = "" if what.startswith("label ") else None
        found.append(Difference(what, old.get(what, absent), new.get(what, absent)))
    return [each for each in found if each.before != each.after]


def _words(before: list[str], after: list[str]) -> Iterator[Difference]:
    """A flag counts as one word with its value, so that "64" is shown as "--batch 64"."""
    old, new = _with_values(before), _with_values(after)
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal" and old and new:
            yield Difference("command", " ".join(old[a:b]), " ".join(new[c:d]))


def _with_values(command: list[str]) -> list[str]:
    words: list[str] = []
    if command[1:2] == ["-c"] and command[0].endswith("sh") and command[2:]:
        command = [*command[:2], *command[2].split(), *command[3:]]  # a line for a shell
    for previous, word in zip(["", *command], command, strict=False):
        if _FLAG.fullmatch(previous) and not _FLAG.match(word):
            words[-1] += f" {shlex.quote(word)}"
        else:
            words.append(shlex.quote(word))
    return words


def _settings(run: RunHistory) -> dict[str, str | None]:
    report = run.report
    nodes, headers = report.nodes, [stream.header for stream in run.streams]
    names = [node.node for node in nodes]
    more = len(names) - _NODES_NAMED
    devices = Counter(device.name for node in nodes for device in node.devices)
    ranks = sum(len(node.ranks) for node in nodes)
    limits = filter(None, (node.memory_limit_bytes for node in nodes))
    cores = filter(None, (node.cpu_limit_cores for node in nodes))
    return {
        "commit": report.commit,
        **{f"label {key}": value for key, value in report.labels.items()},
        "working folder": report.working_folder,
        "nodes": ", ".join(names[:_NODES_NAMED]) + f" and {more} more" * (more > 0) or None,
        "ranks": str(ranks) if ranks else None,
        "system": _listed(header.machine.system for header in headers if header.machine),
        "memory limit": _listed(map(size, limits)),
        "CPU limit": _listed(counted(each, "core") for each in cores),
        "GPUs": _listed(f"{count} x {name}" for name, count in devices.items()),
    }


def _listed(texts: Iterable[str]) -> str | None:
    return ", ".join(sorted(set(texts))) or None
