"""How much memory a job holds twice because pages that forks inherited were written to.

That is its anonymous memory counted once, less what the processes' own RSS accounts for.
"""

from runvitals.sources.processes import Reading


class Copies:
    def __init__(self, *, from_start: bool) -> None:
        self._inherited: dict[int, int] = {}  # by PID
        self._old: set[int] | None = set() if from_start else None  # forked before we watched

    def note_birth(self, pid: int, inherited_bytes: int) -> None:
        self._inherited[pid] = inherited_bytes

    def update(self, processes: list[Reading], anonymous_bytes: int) -> int:
        held = {p.pid: p.anonymous_bytes for p in processes if p.anonymous_bytes is not None}
        forks = [p for p in processes if p.forked and p.pid in held and p.role != "main"]
        if self._old is None:
            self._old = {fork.pid for fork in forks}
        inherited = {}
        for fork in forks:
            own = held[fork.pid]
            at_first_sight = min(own, held.get(fork.parent_pid, own))
            inherited[fork.pid] = self._inherited.get(fork.pid, at_first_sight)
            if fork.pid in self._old and fork.private_bytes is not None:
                self._old.remove(fork.pid)  # what it has copied so far cannot be told from its own
                inherited[fork.pid] = max(0, own - fork.private_bytes)
        self._inherited = inherited
        explained = sum(max(0, own - inherited.get(pid, 0)) for pid, own in held.items())
        # What a dead parent left is held once, by its orphans together.
        explained += max((inherited[f.pid] for f in forks if f.parent_pid not in held), default=0)
        return max(0, anonymous_bytes - explained) if forks else 0
