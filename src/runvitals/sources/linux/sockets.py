"""Which of a process's sockets accept connections, and the paths that they are bound to."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from runvitals.sources.linux.files import Files, read_link

_LISTENING_TCP = re.compile(rb"(?m)^ *\d+: \S+ \S+ 0A (?:\S+ +){5}(\d+) ")
_UNIX = re.compile(rb"(?m)^\w+: \w+ \w+ (\w+) \w+ \w+ +(\d+) (.+)$")
_ACCEPTS_CONNECTIONS = b"00010000"
_OF_MULTIPROCESSING = b"/pymp-"  # its processes pass descriptors to each other through these


class Sockets(NamedTuple):
    is_listening: bool
    paths: list[str]


class SocketTables:
    """For one look at a job. The kernel's tables are long, so each is read once."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._by_namespace: dict[str, tuple[set[str], dict[str, str]]] = {}

    def of(self, pid: int, descriptors: Iterable[str]) -> Sockets:
        """`descriptors` are the targets of the links in the process's `fd` folder."""
        inodes = {each[8:-1] for each in descriptors if each.startswith("socket:[")}
        namespace = read_link(f"/proc/{pid}/ns/net") if inodes else ""
        if not namespace:
            return Sockets(False, [])
        if namespace not in self._by_namespace:
            self._by_namespace[namespace] = self._read(f"/proc/{pid}/net")
        listening, paths = self._by_namespace[namespace]
        return Sockets(bool(inodes & listening), [paths[each] for each in inodes & paths.keys()])

    def _read(self, folder: str) -> tuple[set[str], dict[str, str]]:
        tcp = self._files.optional(folder + "/tcp") + self._files.optional(folder + "/tcp6")
        listening, paths = {inode.decode() for inode in _LISTENING_TCP.findall(tcp)}, {}
        for flags, inode, path in _UNIX.findall(self._files.optional(folder + "/unix")):
            paths[inode.decode()] = os.fsdecode(path)
            if flags == _ACCEPTS_CONNECTIONS and _OF_MULTIPROCESSING not in path:
                listening.add(inode.decode())
        return listening, paths
