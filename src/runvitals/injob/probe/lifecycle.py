"""Starts and stops the probe, and carries it across forks. Nothing here raises into the job."""

import _thread
import os
import sys

from runvitals.injob.probe import errors
from runvitals.injob.probe.folder import folders_of
from runvitals.injob.probe.server import Server

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_folder: str | None = None
_server: Server | None = None
_follows_forks = False


def update() -> None:
    """Run for the outermost recording in progress that wants a probe, and stop if none does."""
    global _folder, _follows_forks
    folder = next(iter(folders_of(os.environ.get("RUNVITALS_MARKS", ""))), None)
    if folder == _folder:
        return
    stop()
    if not folder:
        return
    _folder = folder
    if not _follows_forks:
        os.register_at_fork(before=_before_fork, after_in_parent=_resume, after_in_child=_in_child)
        _follows_forks = True
    _quietly(errors.install, _folder)
    _quietly(_serve, _folder)


start = update


def stop() -> None:
    global _folder, _server
    if not _folder:
        return
    server, _folder, _server = _server, None, None
    _quietly(errors.uninstall)
    if server:
        _quietly(server.pause)
        _quietly(server.close)


def _serve(folder: str) -> None:
    global _server
    _server = Server(folder)


def _before_fork() -> None:
    """From 3.12, Python warns when a process with threads forks. Ours must not be the reason."""
    if _server and sys.version_info >= (3, 12) and _thread._count() <= 1:
        _quietly(_server.pause)


def _resume() -> None:
    if _server:
        _quietly(_server.resume)


def _in_child() -> None:
    global _server
    parents, _server = _server, None
    if parents:
        _quietly(parents.close)
    if _folder:
        _quietly(errors.after_fork, _folder)
        _quietly(_serve, _folder)


def _quietly(action: "Callable[..., object]", *arguments: object) -> None:
    try:  # noqa: SIM105  # contextlib takes too long to import
        action(*arguments)
    except Exception:
        pass
