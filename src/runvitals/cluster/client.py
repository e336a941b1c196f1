"""HTTP requests of bounded time and size, to addresses as people type them."""

import asyncio
import contextlib
import ipaddress
import math
import os
import ssl
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import aiohttp
from yarl import URL

from runvitals.core.errors import CannotDo, InputError
from runvitals.core.threads import start_thread
from runvitals.core.units import decimal, size

T = TypeVar("T")
Reply = tuple[bytes, Mapping[str, str]]  # its content and its headers

_WANTS_A_TOKEN = "it wants a token (for --agent) or a password"


class Address(NamedTuple):
    base: URL
    path: str
    query: str

    @classmethod
    def parse(cls, text: str, usual_port: int) -> "Address":
        """An address without a scheme is HTTP, on `usual_port` unless it names another."""
        tidy = text.strip().strip("\"'<>")
        has_scheme = "://" in tidy
        with contextlib.suppress(ValueError):
            tidy = f"[{ipaddress.IPv6Address(tidy)}]"
        try:
            url = URL(tidy if has_scheme else f"http://{tidy}")
            is_http = url.scheme in ("http", "https") and url.host and " " not in url.host
            # An `@` after the host means that part of a password was taken for the host.
            if not is_http or "@" in url.raw_path_qs + url.raw_fragment:
                raise ValueError
            if url.explicit_port is None and not has_scheme:
                url = url.with_port(usual_port)
        except ValueError:
            _, at, shown = text.rpartition("@")
            advice = "write HOST, HOST:PORT or a URL"
            advice += ", with a password percent-encoded" if at else ""
            raise InputError(f"{shown!r} is not an address; {advice}") from None
        return cls(url.with_path(""), url.path.rstrip("/"), url.raw_query_string)

    def url(self, path: str) -> URL:
        url = self.base.with_path(path)
        return URL(f"{url}?{self.query}", encoded=True) if self.query else url

    def __str__(self) -> str:
        """Leaves out the user, the password and the query, which may hold a secret too."""
        return str(self.base.with_user(None)).removeprefix("http://").rstrip("/") + self.path


def fetch_one(url: URL, name: str, seconds: float, limit: int) -> bytes:
    try:
        content, _ = fetch_all([url], seconds, limit)[0].result()
        return content
    except (CannotDo, InputError) as error:
        raise CannotDo(f"cannot read {name}: {error}") from None


def fetch_all(
    urls: list[URL], seconds: float, limit: int, token: str | None = None, at_once: int = 1
) -> list[asyncio.Task[Reply]]:
    """Finished tasks. One that got no reply raises CannotDo, and one over `limit` InputError."""

    async def run() -> list[asyncio.Task[Reply]]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(seconds, ceil_threshold=math.inf),  # never rounded up
        ) as session:
            slots = asyncio.Semaphore(at_once)
            tasks = [asyncio.create_task(_fetch(session, slots, url, limit, token)) for url in urls]
            await asyncio.wait(tasks)
            return tasks

    # `asyncio.run` would wait for a name server that does not answer.
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.set_default_executor(_ThreadPerCall())
        return loop.run_until_complete(run())


async def _fetch(
    session: aiohttp.ClientSession, slot: asyncio.Semaphore, url: URL, limit: int, token: str | None
) -> Reply:
    has_password = "@" in url.raw_authority
    headers = {"Authorization": f"Bearer {token}"} if token and not has_password else {}
    try:
        async with slot, session.get(url, headers=headers, allow_redirects=False) as response:
            if response.status == 401:
                raise CannotDo("it refuses the token" if token else _WANTS_A_TOKEN)
            if response.status != 200:
                raise CannotDo(f"it answers with HTTP status {response.status}")
            content = bytearray()
            while (response.content_length or 0) <= limit and len(content) <= limit:
                if not (chunk := await response.content.read(1 << 16)):
                    return bytes(content), response.headers
                content += chunk
    except asyncio.TimeoutError:
        raise CannotDo(f"no answer within {decimal(session.timeout.total or 0)} s") from None
    except aiohttp.ClientConnectorError as error:
        raise CannotDo(_cannot_connect(error.os_error)) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise CannotDo(f"its reply is cut short, or is not HTTP ({type(error).__name__})") from None
    raise InputError(f"its reply is over the limit of {size(limit)}")


class _ThreadPerCall(ThreadPoolExecutor):
    """Runs each name lookup on a daemon thread, so that a slow one delays no other."""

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


def _cannot_connect(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason or error})"
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return f"cannot connect ({cause or error})"
