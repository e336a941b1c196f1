"""A Hub on loopback with one repository, org/name, which counts the bytes that it sends."""

import contextlib
import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

COMMIT = "c0ffee" + "0" * 34


class Hub(ThreadingHTTPServer):
    """Serves the folder `m`. As on the real one, files are at another host, after a redirect."""

    daemon_threads = False  # so that all is counted once it is closed

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.folder = Path("m").absolute()
        self.token = None  # gates the files
        self.heeds_ranges = True
        self.before = lambda path: None
        self.sent, self.requests = Counter(), []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.server, unquote(self.path)
        hub.requests.append((path, self.headers))
        with contextlib.suppress(ConnectionError):
            if status := hub.before(path):
                self._reply(status)
            elif found := re.fullmatch("/api/models/org/name/revision/(.+)", path):
                self._list(found[1])
            elif found := re.fullmatch(f"/org/name/resolve/{COMMIT}/(.+)", path):
                if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
                    self._reply(401, {"X-Error-Code": "GatedRepo"})
                else:
                    store = f"http://localhost:{hub.server_port}/store"
                    self._reply(302, {"Location": f"{store}/{self.path.split('/', 5)[5]}"})
            elif path.startswith("/store/"):
                self._send(path.removeprefix("/store/"))
            else:
                self._reply(401, {"X-Error-Code": "RepoNotFound"})

    def _list(self, revision):
        if revision not in ("main", "v1", "refs/pr/7", COMMIT):
            return self._reply(404, {"X-Error-Code": "RevisionNotFound"})
        folder = self.server.folder
        names = [str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file()]
        info = {"id": "org/name", "sha": COMMIT, "siblings": [{"rfilename": n} for n in names]}
        return self._reply(200, body=json.dumps(info).encode())

    def _send(self, name):
        hub = self.server
        whole = (hub.folder / name).stat().st_size
        start, end, status, headers = 0, whole, 200, {}
        if hub.heeds_ranges and (span := self.headers["Range"]):
            start, last = map(int, span.removeprefix("bytes=").split("-"))
            if start >= whole:
                return self._reply(416)
            end, status = min(last + 1, whole), 206
            headers = {"Content-Range": f"bytes {start}-{end - 1}/{whole}"}
        self._reply(status, headers | {"Content-Length": end - start})
        with open(hub.folder / name, "rb") as file:
            file.seek(start)
            while chunk := file.read(min(1 << 16, end - file.tell())):
                hub.sent[name] += len(chunk)
                self.wfile.write(chunk)
        return None

    def _reply(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
