"""Sends an `Error` event to each recording, and tells its recorder that a process has failed.

It imports nothing when an error comes. That would need a descriptor, could load a module of the
job's, and makes Python forget that a KeyboardInterrupt should end it by SIGINT.
"""

import _socket
import _thread
import stat
import sys

from runvitals.injob.probe.descriptors import Descriptor
from runvitals.injob.probe.exceptions import FULL, describe_chain
from runvitals.injob.probe.folder import SUFFIX
from runvitals.injob.probe.originals import os, time
from runvitals.injob.probe.rank import rank_field

FAILED, ENDING = b"failed", b"ending"  # the first is followed by the PID and the error's `how`
WAIT_SECONDS = 0.5

_EVENT_BYTES = 32 << 10
_PIECE_BYTES = (4096 if sys.platform == "linux" else 512) - 112  # as in `injob.sender`
# Opened for reading too, so that a recorder that has gone cannot bring SIGPIPE on the job.
_FLAGS = os.O_RDWR | os.O_NONBLOCK
_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(32), ord('"'), ord("\\"))}

_folder = ""
_held: dict[str, Descriptor] = {}  # by channel, since the error may be that no descriptor is left
_has_failed = False
_is_explained = False  # an error that ends the process has been sent


def failures_path(folder: str, channel: str) -> str:
    """The socket on which that channel's recorder hears of failures."""
    return f"{folder}/{os.path.basename(channel)}"


def start(folder: str) -> None:
    global _folder
    _folder = folder
    for channel in _channels():
        try:  # noqa: SIM105  # contextlib takes too long to import
            _held[channel] = Descriptor(os.open(channel, _FLAGS))
        except OSError:
            pass


def after_fork() -> None:
    global _has_failed, _is_explained
    _has_failed = _is_explained = False


def stop() -> None:
    global _folder, _has_failed, _is_explained
    _folder, _has_failed, _is_explained = "", False, False
    while _held:
        _held.popitem()[1].close()


def report(how: str, error: BaseException, channels: list[str] | None = None) -> None:
    """Send an error to each recording. It never raises or blocks."""
    global _has_failed, _is_explained
    try:
        if not _folder:
            return
        _is_explained |= how in ("unhandled", "exit") and not channels
        now, channels = time.monotonic(), channels or _channels()
        if not isinstance(error, KeyboardInterrupt):  # then no process is to blame
            _has_failed = True
            _tell_failure(how, channels)
        body = _encode_event(how, error)
        for channel in channels:
            _send(channel, now, body)
    except Exception:
        pass


def report_logged(chain: list[dict[str, object]], seconds: float, exit_code: int | None) -> None:
    """What was logged `seconds` before an exit, unless a better reason for that has been sent."""
    global _has_failed
    if not _folder or _is_explained:
        return
    event = {"how": "logged", "chain": chain, "seconds_before": round(seconds, 3), **rank_field()}
    now, channels = time.monotonic(), _channels()
    if exit_code:
        event["exit_code"], _has_failed = exit_code, True
        _tell_failure("logged", channels)
    if len(body := _to_json(event).encode()) <= _EVENT_BYTES:
        for channel in channels:
            _send(channel, now, body)


def wait_for_stacks(channels: list[str] | None = None) -> None:
    """Once a failed process is gone its launcher ends the others, so they must be asked before.

    A recorder answers when it has dealt with all that it was told. It is usually done by now.
    """
    global _has_failed
    if not _has_failed:
        return
    _has_failed, deadline = False, time.monotonic() + WAIT_SECONDS
    path = f"{_folder}/{os.getpid()}.ending"
    try:
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
        try:
            connection.bind(path)
            for _ in range(_tell(connection, ENDING, channels or _channels())):
                connection.settimeout(max(0, deadline - time.monotonic()))
                connection.recv(1)
        finally:
            connection.close()
            os.unlink(path)
    except Exception:
        pass


def _channels() -> list[str]:
    """The FIFOs to report to. The probe's own is kept even if the job empties its environment."""
    announced = os.environ.get("RUNVITALS_MARKS", "").split(os.pathsep)
    return [*filter(None, dict.fromkeys([_folder.removesuffix(SUFFIX), *announced]))]


def _tell_failure(how: str, channels: list[str]) -> None:
    try:
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
    except OSError:
        return
    _tell(connection, b"%s %d %s" % (FAILED, os.getpid(), how.encode()), channels)
    connection.close()


def _tell(connection: _socket.socket, message: bytes, channels: list[str]) -> int:
    """Send a message to each channel's recorder, and return how many got it."""
    told = 0
    connection.setblocking(False)
    for channel in channels:
        try:
            connection.sendto(message, failures_path(_folder, channel))
            told += 1
        except OSError:
            pass
    return told


def _encode_event(how: str, error: BaseException) -> bytes:
    """With less detail each time that it does not fit the channel, or the memory that is left."""
    event: dict[str, object] = {"how": how, **rank_field()}
    if how == "thread":
        thread = getattr(sys.modules.get("threading"), "_active", {}).get(_thread.get_ident())
        event["thread_name"] = str(getattr(thread, "_name", "Thread"))[:200]
    detail = FULL
    while detail:
        try:
            event["chain"] = describe_chain(error, detail)
            if len(body := _to_json(event).encode()) <= _EVENT_BYTES:
                return body
        except MemoryError:
            pass
        detail //= 2
    raise ValueError("the error cannot be described")


def _to_json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f'"{name}":{_to_json(each)}' for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_to_json, value)) + "]"
    if isinstance(value, str):
        return '"' + value.encode(errors="backslashreplace").decode().translate(_ESCAPES) + '"'
    return str(value)


def _send(channel: str, now: float, body: bytes) -> None:
    held = _held.get(channel)
    try:
        if held and held.is_ours():
            _write(held.number, now, body)
            return
        descriptor = os.open(channel, _FLAGS)
        try:
            _write(descriptor, now, body)
        finally:
            os.close(descriptor)
    except OSError:
        pass


def _write(descriptor: int, now: float, body: bytes) -> None:
    """Write an error's event, in the messages that `injob.channel` describes."""
    if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        return
    starts, serial = range(0, len(body), _PIECE_BYTES), _thread.get_ident()
    for index, start in enumerate(starts):
        header = b"error:%d:%d:%d %d %.6f 0" % (serial, index, len(starts), os.getpid(), now)
        os.write(descriptor, b"%s %s\0" % (header, body[start : start + _PIECE_BYTES]))
