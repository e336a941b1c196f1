"""OpenTelemetry: figures as metrics, and findings as events.

The SDK's meters stamp a figure with the time at which it is collected, and ours are read from a
recording. So they go straight to its exporters, which read the usual variables themselves.
"""

import logging
import os
import re
import time
from importlib import import_module
from logging.handlers import BufferingHandler
from typing import Any

from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from runvitals.analysis.findings import Finding
from runvitals.core.errors import CannotDo, InputError
from runvitals.core.warn import warn_once
from runvitals.export import conventions
from runvitals.export.sinks import DataPoint, JobDescription, Sink

_PREFIX = "OTEL_EXPORTER_OTLP_"
_CLASSES = {
    "METRICS": ("metric_exporter", "OTLPMetricExporter"),
    "LOGS": ("log_exporter", "OTLPLogExporter"),
}
# Every receiver of OTLP over HTTP takes protobuf, and these exporters write no JSON.
_PACKAGES = {"http/protobuf": "http", "http/json": "http", "grpc": "grpc"}
_CAUSES = (
    r"\[Errno -?\d+\] ([\w ]+)",
    r"remote host: ([\w ]+)",
    r"\[(SSL: \w+)\]",
    r"code: (\d+), reason: (.*)",
    r"code: None, reason: (.*?)(?:: '|$)",  # what is quoted may be a header with a key
    r"StatusCode\.(\w+)",
    r"Transient error ([\w ]+) encountered",
    r"due to (timeout)",
)
# Final refusals, as of readings that are too old. Sending those again would hold up later ones.
_NEVER_TAKEN = ("400", "413", "INVALID_ARGUMENT")
_TIMEOUT_SECONDS = 5  # an endpoint that is silent delays the end of `run` by this


class OtlpLoopSink(Sink):
    def __init__(self, url: str | None, rank: int) -> None:
        raise InputError("a loop cannot export to OTLP; use `runvitals run --export otlp`")


class OtlpJobSink(Sink):
    tries_again = takes_findings = True

    def __init__(self, url: str | None, job: JobDescription) -> None:
        os.environ.setdefault(_PREFIX + "TIMEOUT", str(_TIMEOUT_SECONDS))
        if url:
            base, mark, query = url.partition("?")
            base = base.rstrip("/").removesuffix("/v1/metrics")
            for signal in _CLASSES:
                endpoint = f"{base}/v1/{signal.lower()}{mark}{query}"
                os.environ[f"{_PREFIX}{signal}_ENDPOINT"] = endpoint
        self._metrics, self._logs = _exporter("METRICS"), _exporter("LOGS")
        self._scope = InstrumentationScope("runvitals", job.header.version)
        self._started = job.header.time
        ours = Resource.create(conventions.of_the_job(job))
        self._resource = ours.merge(OTELResourceDetector().detect())  # the user's variables win
        # An exporter returns only that it has failed, and logs why.
        self._log = BufferingHandler(capacity=100)
        logging.getLogger("opentelemetry.exporter").addHandler(self._log)

    def write(self, points: list[DataPoint]) -> None:
        if self._metrics and (metrics := self._as_metrics(points)):
            scoped = [sdk.ScopeMetrics(self._scope, metrics, "")]
            batch = sdk.MetricsData([sdk.ResourceMetrics(self._resource, scoped, "")])
            try:
                self._send(self._metrics, batch)
                where = _setting("METRICS", "ENDPOINT") or "localhost"
                self.address = _without_credentials(where).removesuffix("/v1/metrics")
            except CannotDo as error:
                if not str(error).startswith(_NEVER_TAKEN):
                    raise
                warn_once(self, f"the OTLP endpoint refused some readings ({error})")
        events = [self._as_event(point, each) for point in points for each in point.findings]
        if self._logs and events:
            try:
                self._send(self._logs, events)
            except CannotDo as error:  # trying again would hold up the metrics
                remedy = "if it takes only metrics, set OTEL_LOGS_EXPORTER=none"
                warn_once(self, f"the OTLP endpoint did not take the findings ({error}); {remedy}")

    def _send(self, exporter: Any, batch: object) -> None:
        self._log.flush()
        if exporter.export(batch).name != "SUCCESS":
            said = next((record.getMessage() for record in self._log.buffer), "no answer")
            raise CannotDo(_without_credentials(_cause(said)))

    def _as_metrics(self, points: list[DataPoint]) -> list[sdk.Metric]:
        series: dict[str, tuple[conventions.Instrument, list[sdk.NumberDataPoint]]] = {}
        for point in points:
            gpus = {gpu.index: {"hw.id": gpu.uuid, "hw.model": gpu.name} for gpu in point.devices}
            for figure, value in point.figures.items():
                instrument, index = conventions.instrument(figure)
                attributes = instrument.attributes
                if index is not None:
                    attributes = attributes | gpus[index] | {"hw.name": f"gpu{index}"}
                # A cgroup's count began at a time that we do not know, which is written as 0.
                start = 0 if figure.startswith("cgroup.") else _nanoseconds(self._started)
                number = sdk.NumberDataPoint(attributes, start, _nanoseconds(point.time), value)
                series.setdefault(instrument.name, (instrument, []))[1].append(number)
        return [_metric(*each) for each in series.values()]

    def _as_event(self, point: DataPoint, finding: Finding) -> ReadableLogRecord:
        severity = SeverityNumber.ERROR if finding.severity == "problem" else SeverityNumber.INFO
        record = LogRecord(
            event_name="runvitals.finding",
            timestamp=_nanoseconds(finding.end_time or point.time),
            observed_timestamp=time.time_ns(),
            severity_number=severity,
            severity_text=finding.severity,
            body=finding.summary,
            attributes=conventions.of_a_finding(finding, is_final=point.is_final),
        )
        return ReadableLogRecord(record, self._resource, self._scope)


def _setting(signal: str, name: str) -> str | None:
    return os.environ.get(f"{_PREFIX}{signal}_{name}") or os.environ.get(_PREFIX + name)


def _exporter(signal: str) -> Any:
    """None if it is switched off."""
    switches = {"OTEL_SDK_DISABLED": "true", f"OTEL_{signal}_EXPORTER": "none"}
    if any(os.environ.get(name, "").strip().lower() == off for name, off in switches.items()):
        return None
    protocol = (_setting(signal, "PROTOCOL") or "http/protobuf").strip().lower()
    if protocol not in _PACKAGES:
        raise InputError(f"{_PREFIX}PROTOCOL must be http/protobuf or grpc, not {protocol!r}")
    module, name = _CLASSES[signal]
    package = f"opentelemetry.exporter.otlp.proto.{_PACKAGES[protocol]}"
    return getattr(import_module(f"{package}.{module}"), name)()


def _metric(instrument: conventions.Instrument, numbers: list[sdk.NumberDataPoint]) -> sdk.Metric:
    name, unit, kind, _, description = instrument
    if kind == "gauge":
        return sdk.Metric(name, description, unit, sdk.Gauge(numbers))
    total = sdk.Sum(numbers, sdk.AggregationTemporality.CUMULATIVE, kind == "counter")
    return sdk.Metric(name, description, unit, total)


def _cause(logged: str) -> str:
    """The root cause, without the text that three libraries wrap around it."""
    found = (re.search(pattern, logged) for pattern in _CAUSES)
    return next((" ".join(each.groups()) for each in found if each), logged)


def _without_credentials(text: str) -> str:
    """A URL may have a password or a key, and our warnings go to the job's log."""
    return re.sub(r"(?<=//)[^/]*@|\?\S*", "", text)


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000
