"""A store drops some requests. Both its thread and the client print tracebacks, and all is well."""

import http.client
import http.server
import itertools
import logging
import threading
import time

import tiny

requests = itertools.count(1)


class FlakyStore(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if next(requests) % 3:
            raise TimeoutError("the backend did not answer")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(bytes(2**16))


def download(address, path):
    for attempt in range(5):
        try:
            connection = http.client.HTTPConnection(*address)
            connection.request("GET", path)
            return connection.getresponse().read()
        except ConnectionError:
            logging.exception("attempt %d at %s failed", attempt + 1, path)
            time.sleep(0.3 * 2**attempt)
    raise RuntimeError(f"gave up on {path}")


store = http.server.ThreadingHTTPServer(("127.0.0.1", 0), FlakyStore)
threading.Thread(target=store.serve_forever, daemon=True).start()
model = tiny.mlp()
for shard in range(3):
    tiny.train(model, 80)
    download(store.server_address, f"/shards/{shard}.tar")
