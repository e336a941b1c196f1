"""A repository on the Hugging Face Hub, whose files are fetched only as far as they are read."""

import contextlib
import errno
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from huggingface_hub import HfApi, constants, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

from runvitals.core.errors import InputError, reason_for
from runvitals.core.warn import warn_once
from runvitals.placement.hub_names import HubName
from runvitals.placement.shape import HEADER_BYTES

_AHEAD_BYTES = 1 << 17  # holds most safetensors headers whole
_LOG_IN = "set HF_TOKEN or run `hf auth login`"
_REFUSALS = {
    "GatedRepoError": f"it is gated; ask for access on its page, and {_LOG_IN}",
    "RepositoryNotFoundError": f"the Hub has no such model; for a private one, {_LOG_IN}",
    "RevisionNotFoundError": "the Hub has no such branch, tag or commit",
}


class Repository:
    """The files of one commit. Their paths start with ORG/NAME."""

    def __init__(self, name: HubName, seconds: float | None) -> None:
        constants.HF_HUB_DISABLE_TELEMETRY = True
        openers = _list_files(name, seconds or constants.HF_HUB_DOWNLOAD_TIMEOUT)
        self._openers = {f"{name.repository}/{path}": each for path, each in openers.items()}

    def names(self, folder: str) -> list[str]:
        """With those in subfolders, since large GGUF files have one for each quantisation."""
        return [path[len(folder) + 1 :] for path in self._openers if path.startswith(f"{folder}/")]

    def exists(self, path: str) -> bool:
        return path in self._openers or self.is_folder(path)

    def is_folder(self, path: str) -> bool:
        return path.count("/") == 1 or bool(self.names(path))

    def open(self, path: str) -> IO[bytes]:
        if path not in self._openers:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        return self._openers[path]()


def _list_files(name: HubName, seconds: float) -> dict[str, Callable[[], IO[bytes]]]:
    if constants.HF_HUB_OFFLINE:
        if cached := _cached_files(name):
            return cached
        where = "no file or folder, nor in the Hub's local cache"
        raise InputError(f"{name.path!r} is {where}, and HF_HUB_OFFLINE is set")
    try:
        info = HfApi().model_info(name.repository, revision=name.revision, timeout=seconds)
    except Exception as error:
        why = _why(error, seconds)
        if 400 <= _status(error) < 429 or not (cached := _cached_files(name)):
            raise InputError(f"{name.path!r} is no file or folder, and {why}") from None
        warn_once("hub", f"{why}, so the local cache's copy of {name.repository} is used")
        return cached

    def open_file(path: str) -> IO[bytes]:
        url = hf_hub_url(name.repository, path, revision=info.sha or name.revision)
        return io.BufferedReader(_RemoteFile(url, f"{name.repository}/{path}", seconds))

    return {each.rfilename: partial(open_file, each.rfilename) for each in info.siblings or []}


def _cached_files(name: HubName) -> dict[str, Callable[[], IO[bytes]]]:
    """By the cache's documented layout, since the client refuses a partial download."""
    folder = Path(constants.HF_HUB_CACHE, f"models--{name.repository.replace('/', '--')}")
    reference = folder / "refs" / name.revision
    commit = reference.read_text().strip() if reference.is_file() else name.revision
    snapshot = folder / "snapshots" / commit
    files = filter(Path.is_file, snapshot.rglob("*"))
    return {str(file.relative_to(snapshot)): partial(_open_cached, file) for file in files}


def _open_cached(file: Path) -> IO[bytes]:
    return file.open("rb")


class _RemoteFile(io.RawIOBase):
    """Holds the file's start, and at least doubles it when more is read: GGUF does not say how
    long its header is.

    The client's own file retries for half a minute, and takes all the weights from a server that
    ignores ranges.
    """

    def __init__(self, url: str, path: str, seconds: float) -> None:
        self._url, self._path, self._seconds = url, path, seconds
        self._held, self._position, self._size = bytearray(), 0, 0
        self._fetch(_AHEAD_BYTES)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if end > len(self._held):
            self._fetch(min(max(end + _AHEAD_BYTES, 2 * len(self._held)), self._size))
        data = self._held[self._position : end]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self, end: int) -> None:
        is_document = self._path.endswith(".json")  # needed whole, so it may as well be compressed
        part = {"Range": f"bytes={len(self._held)}-{end - 1}", "Accept-Encoding": "identity"}
        try:
            with _get(self._url, {} if is_document else part, self._seconds) as (reply, chunks):
                if reply.status_code == 416 and not self._held:  # it is empty
                    return
                hf_raise_for_status(reply)
                if is_document:
                    self._take(chunks, HEADER_BYTES)
                    self._size = len(self._held)
                else:
                    self._size = self._whole_size(reply, end)
                    self._take(chunks, end)
        except Exception as error:
            raise OSError(errno.EIO, _why(error, self._seconds), self._path) from None

    def _whole_size(self, reply: Any, end: int) -> int:
        span = reply.headers.get("Content-Range", "")
        if found := re.fullmatch(f"bytes {len(self._held)}-[0-9]+/([0-9]{{1,18}})", span):
            return int(found[1])
        length = int(reply.headers.get("Content-Length", end + 1))
        if reply.status_code == 200 and not self._held and 0 <= length <= end:
            return length
        raise InputError("the server ignores ranges, so the header cannot be had without weights")

    def _take(self, chunks: Iterator[bytes], most: int) -> None:
        for chunk in chunks:
            self._held += chunk
            if len(self._held) > most:
                break


@contextlib.contextmanager
def _get(url: str, headers: dict[str, str], seconds: float) -> Iterator[tuple[Any, Any]]:
    """A reply and its body, still unread. The client used `requests` before version 1."""
    session, options = get_session(), {"headers": build_hf_headers() | headers, "timeout": seconds}
    if callable(session.stream):
        with session.stream("GET", url, **options) as reply:
            yield reply, reply.iter_bytes()
    else:
        with session.get(url, stream=True, **options) as reply:
            yield reply, reply.iter_content(1 << 16)


def _status(error: Exception) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


def _why(error: Exception, seconds: float) -> str:
    """By the error's name, since each version of the client has another HTTP library."""
    kind, server = type(error).__name__, re.sub("//.*@", "//", constants.ENDPOINT)
    if kind in _REFUSALS:
        return _REFUSALS[kind]
    if isinstance(error, InputError):
        return str(error)
    if "Timeout" in kind:
        return f"{server} did not answer within {seconds:g} s (--timeout)"
    if status := _status(error):
        said = getattr(error, "server_message", None)
        advice = {401: f"; {_LOG_IN}", 429: "; try again later"}.get(status, "")
        return f"{server} answered {status}{f' ({said:.200})' if said else ''}{advice}"
    if "header value" in str(error):
        return "the token has characters that cannot be sent"  # the message would show it
    return f"{server} cannot be asked ({' '.join(reason_for(error).split()):.200})"
