"""A receiver of OTLP over HTTP, which decodes with OpenTelemetry's own definitions."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(plain, value.array_value.values))
    if kind == "kvlist_value":
        return attributes(value.kvlist_value.values)
    return kind and getattr(value, kind)


def attributes(pairs):
    return {pair.key: plain(pair.value) for pair in pairs}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(status := self.server.status(self.path))
        if status == 200:
            self.server.taken.append((self.path, self.headers, body))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.taken, self.status = [], lambda path: 200
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def _requests(self, signal, kind):
        return [kind.FromString(body) for path, _, body in self.taken if path.endswith(signal)]

    def _resource_metrics(self):
        from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

        return [x for each in self._requests("metrics", MetricsData) for x in each.resource_metrics]

    @property
    def resource(self):
        return attributes(self._resource_metrics()[0].resource.attributes)

    @property
    def metrics(self):
        return [m for each in self._resource_metrics() for m in each.scope_metrics[0].metrics]

    def points(self, name):
        found = (getattr(m, m.WhichOneof("data")) for m in self.metrics if m.name == name)
        return [
            (p.time_unix_nano / 1e9, getattr(p, p.WhichOneof("value")), attributes(p.attributes))
            for data in found
            for p in data.data_points
        ]

    @property
    def events(self):
        from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

        logs = (x for each in self._requests("logs", LogsData) for x in each.resource_logs)
        return [record for each in logs for record in each.scope_logs[0].log_records]
