"""Finds the other recorders of this job on this node, where each rank has one of its own.

Each leaves an empty file beside its socket, named for the job. Nothing more is done until a rank
fails, and no other job's recorder is ever told.
"""

import contextlib
import glob
import os
import socket
import zlib

from runvitals.injob.probe.folder import SUFFIX, is_private
from runvitals.sources import launcher

PEER_FAILED = b"peer failed"


class Peers:
    def __init__(self, socket_path: str, environment: launcher.Environment) -> None:
        self._path, self._suffix = socket_path, _suffix(environment)
        if self._suffix:
            with contextlib.suppress(OSError):
                open(self._path + self._suffix, "x").close()

    def tell_of_failure(self, connection: socket.socket) -> None:
        if not self._suffix:
            return
        shared = glob.escape(os.path.dirname(os.path.dirname(self._path)))
        for sign in glob.glob(f"{shared}/*{SUFFIX}/*{self._suffix}"):
            path = sign.removesuffix(self._suffix)
            if path != self._path and is_private(os.path.dirname(path)):
                with contextlib.suppress(OSError):
                    connection.sendto(PEER_FAILED, socket.MSG_DONTWAIT, path)

    def leave(self) -> None:
        if self._suffix:
            with contextlib.suppress(OSError):
                os.unlink(self._path + self._suffix)


def _suffix(environment: launcher.Environment) -> str | None:
    """Ranks that are started by hand have only their rendezvous in common."""
    job = launcher.job_name(environment) or environment.get("MASTER_PORT")
    if job and launcher.job_id(environment):  # an allocation may hold other commands
        job += f"/{launcher.run_ids(environment)[1]}"
    is_a_rank = launcher.rank(environment) is not None
    return f".job-{zlib.crc32(os.fsencode(job)):08x}" if job and is_a_rank else None
