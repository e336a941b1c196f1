"""A job's process tree, read from /proc at a cost that does not depend on the rest of the host."""

import os
import time
from collections.abc import Callable, Iterable, Iterator

from runvitals.core.codes import Reason
from runvitals.core.snapshot import ProcessId
from runvitals.sources.errors import Absent
from runvitals.sources.helper import is_helper
from runvitals.sources.linux import process
from runvitals.sources.linux.files import OUT_OF_REACH, Files
from runvitals.sources.linux.new_pids import NewPids
from runvitals.sources.linux.own_process import OWN_NAMES
from runvitals.sources.linux.process import Stat, parse_stat, parse_statm, read_stat
from runvitals.sources.processes import Job, Launch, Memory, Reading, Share

_KEPT_FILES = ("stat", "statm", "status", "io")
# Limits are costly to read. They are read this seldom, unless files or threads grow.
_LIMIT_SAMPLES, _EARLY_SAMPLES = 30, 10  # a process mostly sets its limits as it starts
# An idle process can still lose pages, or have its limits set by another. The idle take turns at
# being checked for that, so the cost is the same however many there are.
_IDLE_SAMPLES = 300  # between two full readings of one, or more if there are many
_IDLE_PER_SAMPLE = 64  # whose statm is read
_TRUST_SECONDS = 10


class _Tracked:
    def __init__(self, stat: Stat, folder: str, reads: int) -> None:
        self.pid = stat.pid
        self.id: ProcessId = stat.pid, stat.started_seconds
        self.folder = folder
        self.statm_path = folder + "/statm"
        self.name, self.is_ours, self.is_helper = stat.name, False, False
        self.found_at = time.monotonic()
        self.trusted_until = 0.0  # after that, `memory` checks its start time and name again
        self.statm = b""
        self.memory: Memory | None = None
        self.open_files = self.most_threads = 0
        # These are numbers of the tree's readings. At `full_due` it is read even if it is idle.
        self.early_until, self.limits_due, self.full_due = reads + _EARLY_SAMPLES, 0, 0
        self.limits = process.Limits()
        self.reading: Reading | None = None  # the last full one
        self.clock: int | None = None  # with `pages`, from just before that
        self.pages = b""


class ProcTree:
    def __init__(self, files: Files, job: Job, root_folder: str) -> None:
        self._files = files
        # smaps can take seconds, so it must never be read while holding the GIL.
        self._slow_files = Files() if files.live else files
        self._job, self._own_pid = job, os.getpid() if files.live else None
        self._root_folder = root_folder
        self._new_pids = NewPids(files)
        self._members: dict[int, _Tracked] = {}
        self._seen: set[int] = set()  # the recent PIDs that were examined at the last look
        self._lists_children: bool | None = None  # unknown until the first reading
        self.is_near_limit = False  # then the kernel may take any process's pages at any moment
        self._reads = self._turn = 0

    def read(self) -> list[Reading]:
        """A process that has not run, and has lost no page, gives the same object as before."""
        self._reads += 1
        # Known members are read first. That drops the dead, whose PIDs may have been reused.
        due = self._due(self._known())
        self._read_each(due, self._read_process)
        self._read_each(self._orphans(but=due), self._read_process)
        self._read_each(self._discover(self._recent_pids()), self._read_process)
        return [m.reading for m in self._members.values() if m.reading and not m.is_ours]

    def renew(self) -> None:
        """Have the next reading take every process in full, and so give new objects."""
        for member in self._members.values():
            member.clock = None

    def memory(self) -> dict[ProcessId, Memory]:
        members, to_check = self._known(), []
        texts = self._files.reread_each([member.statm_path for member in members])
        recent, now = self._recent_pids(), time.monotonic()
        for member, statm in zip(members, texts, strict=True):
            if not statm or now >= member.trusted_until:
                to_check.append(member)
            elif statm != member.statm:
                member.memory, member.statm = parse_statm(statm), statm
        self._read_each(to_check, self._read_memory)
        self._read_each(self._discover(recent), self._read_memory)
        return {m.id: m.memory for m in self._members.values() if m.memory and not m.is_ours}

    def newcomers(self) -> list[Reading]:
        """The processes that have joined the job since the tree was last read in any way."""
        if self._new_pids.are_none():
            return []
        found = self._discover(self._recent_pids()).values()
        return [process.reading_of(stat) for stat in found if stat.name not in OWN_NAMES]

    def share(self, pid: int) -> Share | None:
        return process.read_share(self._slow_files, self._folder(pid))

    def launch(self, pid: int) -> Launch:
        return process.read_launch(self._slow_files, self._folder(pid))

    def _known(self) -> list[_Tracked]:
        if self._lists_children is None:
            self._start()
        return list(self._members.values())

    def _start(self) -> None:
        files, job = self._files, self._job
        if files.live and os.readlink("/proc/self") != str(self._own_pid):
            raise Absent("/proc belongs to another PID namespace", Reason.OTHER_NAMESPACE)
        if stat := read_stat(files, self._root_folder):  # if it has ended, orphans may be left
            self._members[job.pid] = _Tracked(stat, self._root_folder, self._reads)
        known = self._own_pid or job.pid
        self._lists_children = files.exists(f"{self._folder(known)}/task/{known}/children")

    def _read_each(self, members: Iterable[_Tracked], read: Callable[[_Tracked], None]) -> None:
        """Those that are gone are forgotten."""
        for member in members:
            try:
                read(member)
            except OUT_OF_REACH:
                self._files.release(*(f"{member.folder}/{name}" for name in _KEPT_FILES))
                del self._members[member.pid]
                if self._files.exists(member.folder):  # a new process has its PID, and was missed
                    self._new_pids.call_for_walk()

    def _due(self, members: list[_Tracked]) -> list[_Tracked]:
        """Those that may have changed."""
        if not self._files.live:
            return members
        clocks = process.read_cpu_clocks([member.pid for member in members])
        idle = [
            member
            for member, clock in zip(members, clocks, strict=True)
            if clock and clock == member.clock and self._reads < member.full_due
        ]
        asked = idle if self.is_near_limit else self._in_turn(members, idle)
        pages = self._files.reread_each([member.statm_path for member in asked])
        shrunk = (member for member, now in zip(asked, pages, strict=True) if now != member.pages)
        unchanged = set(idle).difference(shrunk)
        return [member for member in members if member not in unchanged]

    def _in_turn(self, members: list[_Tracked], idle: list[_Tracked]) -> list[_Tracked]:
        if len(members) <= _IDLE_PER_SAMPLE:
            return idle
        start = self._turn if self._turn < len(members) else 0
        self._turn = start + _IDLE_PER_SAMPLE
        return members[start : self._turn]

    def _orphans(self, but: list[_Tracked]) -> list[_Tracked]:
        """These may have been given another parent without running."""
        members = self._members.values()
        parents = {member.reading.parent_pid for member in members if member.reading}
        lost = {pid for pid in parents if pid != self._job.reaper and not self._lives(pid)}
        if not lost:
            return []
        done = set(but)
        return [m for m in members if m.reading and m.reading.parent_pid in lost and m not in done]

    def _lives(self, pid: int) -> bool:
        member = self._members.get(pid)
        return bool(member and member.reading and not member.reading.ended)

    def _read_process(self, member: _Tracked) -> None:
        clock = process.read_cpu_clock(member.pid) if member.reading and self._files.live else None
        pages = self._files.reread(member.statm_path) if clock else b""
        member.reading = self._read_in_full(member)
        member.clock, member.pages = clock, pages

    def _read_in_full(self, member: _Tracked) -> Reading:
        stat = self._confirm(member, self._files.reread(member.folder + "/stat"))
        reading = process.read_process(self._files, member.folder, stat)
        if not reading.ended:
            open_files, threads = reading.open_files or 0, reading.threads or 0
            reads = self._reads
            is_due = reads < member.early_until or reads >= member.limits_due
            if is_due or open_files > member.open_files or threads > member.most_threads:
                member.most_threads = max(member.most_threads, threads)
                member.limits = process.read_limits(self._files, member.folder)
                member.limits_due = reads + _LIMIT_SAMPLES - reads % _LIMIT_SAMPLES
                spacing = max(_IDLE_SAMPLES, len(self._members))
                member.full_due = reads + spacing - (reads + stat.pid) % spacing
            else:  # it may have just set a limit, and never run again
                member.full_due = member.limits_due
            member.open_files = open_files
            reading.open_files_limit, *sizes, reading.tasks_limit = member.limits
            reading.file_size_limit_bytes, reading.vms_limit_bytes = sizes
        return reading

    def _read_memory(self, member: _Tracked) -> None:
        statm = self._files.reread(member.statm_path)
        self._confirm(member, self._files.read(member.folder + "/stat"))
        # A young process is checked again sooner: it may be ours, and not have set its name yet.
        now = time.monotonic()
        member.trusted_until = now + min(now - member.found_at, _TRUST_SECONDS)
        member.memory, member.statm = parse_statm(statm), statm

    def _confirm(self, member: _Tracked, text: bytes) -> Stat:
        stat = parse_stat(text)
        if stat.started_seconds != member.id[1]:
            raise ProcessLookupError
        if stat.name != member.name and self._files.live:  # a helper shows only after its exec
            member.name = stat.name
            member.is_helper |= is_helper(stat.pid, stat.parent_pid, self.launch)
        is_us = stat.name in OWN_NAMES or stat.pid == self._own_pid or member.is_helper
        member.is_ours = is_us and stat.pid != self._job.pid
        return stat

    def _recent_pids(self) -> range | None:
        """The PIDs handed out lately, or None if any may be new. Such members are checked again."""
        recent = self._new_pids.recent(len(self._members))
        for pid in self._members if recent is None else recent:
            # A file that is kept open stays with its process, even if the PID is reused.
            if (member := self._members.get(pid)) and not self._files.keeps(member.statm_path):
                member.trusted_until = 0.0
        return recent

    def _discover(self, recent: range | None) -> dict[_Tracked, Stat]:
        # A PID stays recent for two looks, in case its process did not exist yet at the first.
        seen, self._seen = self._seen, set(filter(process.exists, recent or ()))
        living = self._seen - seen
        if recent is None or len(living) > 2 * len(self._members) + 8:
            found, self._seen = self._walk(), set()  # it can miss a child while a sibling exits
        else:
            found = self._admit(living) if living else {}
        self._new_pids.examined()
        return found

    def _walk(self) -> dict[_Tracked, Stat]:
        if not self._lists_children:
            return self._admit(self._files.numbered("/proc"))
        found: dict[_Tracked, Stat] = {}
        parents = [*self._members, *filter(None, [self._job.reaper])]
        while generation := self._admit(self._children(parents)):
            found |= generation
            parents = [member.pid for member in generation]
        return found

    def _admit(self, pids: Iterable[int]) -> dict[_Tracked, Stat]:
        """Make members of those of `pids` that descend from the job."""
        children: dict[int, list[Stat]] = {}
        # Parents first: if one is gone by then, its child already names the parent that adopted it.
        for pid in sorted(set(pids) - self._members.keys()):
            if (stat := read_stat(self._files, f"/proc/{pid}")) is None:
                continue
            is_outsider = stat.parent_pid == self._job.reaper and pid in self._job.outsiders
            if not stat.is_thread and not is_outsider:
                children.setdefault(stat.parent_pid, []).append(stat)
        found = {}
        parents = [pid for pid in children if pid == self._job.reaper or self._is_member(pid)]
        for parent in parents:
            for stat in sorted(children.pop(parent, []), key=lambda s: (s.started_seconds, s.pid)):
                if self._files.live and is_helper(stat.pid, parent, self.launch):
                    continue
                member = _Tracked(stat, f"/proc/{stat.pid}", self._reads)
                self._members[stat.pid], found[member] = member, stat
                parents.append(stat.pid)
        return found

    def _is_member(self, pid: int) -> bool:
        """A member that has just ended still counts. A new process with its PID does not."""
        if (member := self._members.get(pid)) is None:
            return False
        stat = read_stat(self._files, member.folder)
        return stat is None or stat.started_seconds == member.id[1]

    def _children(self, parents: list[int]) -> Iterator[int]:
        for parent in parents:
            tasks = self._folder(parent) + "/task"
            for thread in self._files.numbered(tasks):  # each lists only those that it started
                yield from map(int, self._files.optional(f"{tasks}/{thread}/children").split())

    def _folder(self, pid: int) -> str:
        return self._root_folder if pid == self._job.pid else f"/proc/{pid}"
