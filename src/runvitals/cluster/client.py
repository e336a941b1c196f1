"""HTTP requests of bounded time and size, to addresses as people type them."""

import asyncio
import ipaddress
import os
import ssl
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import aiohttp
from yarl import URL

from runvitals.core.errors import CannotDo, InputError
from runvitals.core.threads import start_thread
from runvitals.core.units import decimal, size

T = TypeVar("T")


class Address(NamedTuple):
    base: URL
    path: str
    query: str

    @classmethod
    def parse(cls, text: str, usual_port: int) -> "Address":
        """The scheme may be left out, and then the port too."""
        tidy = text.strip().strip("\"'<>")
        has_scheme = "://" in tidy
        try:
            url = URL(tidy if has_scheme else f"http://{_bracketed(tidy)}")
            if url.scheme not in ("http", "https") or not url.host or " " in url.host:
                raise ValueError
            if (
                "@" in url.raw_path_qs + url.raw_fragment
            ):  # part of a password was taken for the host
                raise ValueError
            if url.explicit_port is None and not has_scheme:
                url = url.with_port(usual_port)
        except ValueError:
            _, at, shown = text.rpartition("@")
            advice = "write HOST, HOST:PORT or a URL" + ", with a password percent-encoded" * bool(
                at
            )
            raise InputError(f"{shown!r} is not an address; {advice}") from None
        return cls(url.with_path(""), url.path.rstrip("/"), url.raw_query_string)

    def url(self, path: str) -> URL:
        url = self.base.with_path(path)
        return URL(f"{url}?{self.query}", encoded=True) if self.query else url

    def __str__(self) -> str:
        """Without a password or a query, which may hold one."""
        return str(self.base.with_user(None)).removeprefix("http://").rstrip("/") + self.path


class NoReply(Exception):
    """Its text says why."""


class Reply(NamedTuple):
    content: bytes
    headers: Mapping[str, str]


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),  # ours is exact; its own rounds up to a second
    )


async def fetch(
    session: aiohttp.ClientSession, url: URL, seconds: float, limit: int, token: str | None = None
) -> Reply:
    """Raises NoReply, or InputError for one that is too large. No redirect is followed."""

    async def get() -> Reply:
        headers = (
            {"Authorization": f"Bearer {token}"} if token and "@" not in url.raw_authority else {}
        )
        async with session.get(url, headers=headers, allow_redirects=False) as response:
            if response.status != 200:
                raise NoReply(_refusal(response.status, has_token=bool(token)))
            content = bytearray()
            while (response.content_length or 0) <= limit and len(content) <= limit:
                if not (chunk := await response.content.read(1 << 16)):
                    return Reply(bytes(content), response.headers)
                content += chunk
            raise InputError(f"its reply is over the limit of {size(limit)}")

    try:
        return await asyncio.wait_for(get(), seconds)
    except asyncio.TimeoutError:
        raise NoReply(f"no answer within {decimal(seconds)} s") from None
    except aiohttp.ClientConnectorError as error:
        raise NoReply(_cannot_connect(error.os_error)) from None
    except InputError:
        raise
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise NoReply(f"its reply is cut short, or is not HTTP ({type(error).__name__})") from None


def fetch_one(url: URL, name: str, seconds: float, limit: int) -> bytes:
    async def get() -> bytes:
        async with new_session() as session:
            return (await fetch(session, url, seconds, limit)).content

    try:
        return run(get())
    except (NoReply, InputError) as error:
        raise CannotDo(f"cannot read {name}: {error}") from None


def run(work: Coroutine[Any, Any, T]) -> T:
    """Unlike `asyncio.run`, it does not wait for a name server that has not answered."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_Daemons())
    try:
        return loop.run_until_complete(work)
    finally:
        loop.close()


class _Daemons(ThreadPoolExecutor):
    """A thread for each lookup, so that slow names keep no others waiting."""

    def submit(self, call: Callable[..., T], /, *arguments: Any, **options: Any) -> "Future[T]":
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(call(*arguments, **options))
            except Exception as error:
                future.set_exception(error)

        start_thread("runvitals-client", work)
        return future


def _refusal(status: int, *, has_token: bool) -> str:
    if status == 401:
        return (
            "it refuses the token" if has_token else "it wants a token (for --agent) or a password"
        )
    return f"it answers with HTTP status {status}"


def _cannot_connect(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason or error})"
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return f"cannot connect ({cause or error})"


def _bracketed(host: str) -> str:
    try:
        return f"[{ipaddress.IPv6Address(host)}]"
    except ValueError:
        return host
