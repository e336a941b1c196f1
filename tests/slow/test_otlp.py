"""`--export otlp`, through the real SDK. Every endpoint is one that the test has opened."""

import importlib.util
import os
import shutil
import socket
import subprocess
import threading
from unittest import mock

import pytest

import runvitals
from runvitals.export import recorded
from runvitals.export.targets import Target
from runvitals.recorder import exporters
from runvitals.sources.devices import Card

from support import cannot_start, run_python, wait_for, warnings_in
from support.clusters import free_port
from support.otlp import Receiver, attributes
from support.streams import START, MadeUp

PREFIX = "OTEL_EXPORTER_OTLP_"
KILLED = {"how": "signalled", "signal": 9, "cause": "SIGKILL"}


@pytest.fixture(autouse=True)
def receiver(clean_surroundings):
    if importlib.util.find_spec("opentelemetry") is None:
        cannot_start("the OpenTelemetry SDK is not installed; `make test-slow` installs it")
    with Receiver() as receiver:
        settings = {PREFIX + "ENDPOINT": receiver.url, PREFIX + "TIMEOUT": "60", "no_proxy": "*"}
        with mock.patch.dict(os.environ, settings):
            yield receiver
        receiver.shutdown()


def export(job, url=None, **variables):
    os.environ.update(variables)
    (is_over := threading.Event()).set()
    exporters._export(Target("otlp", url), "out", job.header.stream, is_over, quiet=True)


def test_samples_keep_their_times_and_an_unknown_value_is_absent(receiver):
    about = {"name": "sweep 1", "labels": {"lr": "3e-4", "team": "a"}, "commit": "abc"}
    job = MadeUp(**about).samples(100, None, 300).end()
    export(job, OTEL_RESOURCE_ATTRIBUTES="runvitals.label.team=b,k8s.pod.name=p")
    assert receiver.points("runvitals.job.memory.used") == [(START, 100, {}), (START + 2, 300, {})]
    assert {key: value for key, value in receiver.resource.items() if "telemetry" not in key} == {
        "service.name": "sweep 1",
        "service.instance.id": job.header.stream,
        "host.name": "a",
        "process.pid": 10,
        "vcs.ref.head.revision": "abc",
        "k8s.pod.name": "p",
        "runvitals.run.name": "sweep 1",
        "runvitals.run.folder": "out",
        "runvitals.label.lr": "3e-4",
        "runvitals.label.team": "b",
    }
    assert receiver.events == []


def test_every_figure_is_sent_and_a_conventional_name_is_used_as_specified(receiver):
    from opentelemetry.semconv._incubating.metrics import hw_metrics, system_metrics

    shares = [*recorded._SHARES.values(), recorded._CHARTED, recorded._SINCE_THE_START]
    figures = {name: 8 for names in shares for name in names}
    on_card = dict.fromkeys([*recorded._OF_A_DEVICE, "memory.total_bytes"], 5)
    card = Card(id="GPU-1", kind="cuda", name="H100", unified=False, metrics=on_card)
    card.index = 3
    export(MadeUp().samples(8, metrics=figures, devices=[card]).end())

    named = {"hw.id": "GPU-1", "hw.model": "H100", "hw.name": "gpu3"}
    assert receiver.points("hw.power") == [(START, 5, named | {"hw.type": "gpu"})]
    assert receiver.points("runvitals.gpu.allocator.active") == [(START, 5, named)]
    series = [(m.name, str(each)) for m in receiver.metrics for *_, each in receiver.points(m.name)]
    assert len(series) == len(set(series)) == 31

    conventional = [each for each in receiver.metrics if not each.name.startswith("runvitals.")]
    assert len(conventional) == 11
    for metric in conventional:
        module = hw_metrics if metric.name.startswith("hw.") else system_metrics
        meter = mock.Mock()
        getattr(module, "create_" + metric.name.replace(".", "_"))(meter, *[()] * _is_gauge(metric))
        [(instrument, _, specified)] = meter.method_calls
        kind = "counter" if metric.sum.is_monotonic else "up_down_counter"
        assert instrument == "create_" + ("observable_gauge" if _is_gauge(metric) else kind)
        assert (specified["name"], specified["unit"]) == (metric.name, metric.unit)


def _is_gauge(metric):
    return metric.HasField("gauge")


def test_a_finding_is_told_once_while_the_job_runs_and_again_if_it_stands_at_the_end(receiver):
    export(MadeUp().samples(*[990] * 200, metrics={"job.memory.headroom_bytes": 10}).end())
    [finding] = runvitals.load("out").findings
    told = [attributes(event.attributes) for event in receiver.events]
    assert [(each["runvitals.finding.kind"], each["runvitals.finding.final"]) for each in told] == [
        (finding.kind, False),
        (finding.kind, True),
    ]
    last = receiver.events[-1]
    assert (last.event_name, last.body.string_value) == ("runvitals.finding", finding.summary)
    assert told[-1]["runvitals.finding.evidence"] == finding.evidence


def test_ranks_with_a_recorder_each_tell_only_their_own_findings(receiver):
    jobs = [MadeUp(pid=10 + n, rank=n, run="one").samples(100, 100) for n in range(2)]
    jobs[1].end(**KILLED), jobs[0].samples(100, 100).end(exit_code=1)
    export(jobs[0], RANK="0", LOCAL_RANK="0", WORLD_SIZE="2")
    assert receiver.events == []
    export(jobs[1], RANK="1", LOCAL_RANK="1")
    assert [attributes(each.attributes)["runvitals.finding.pids"] for each in receiver.events] == [
        [11]
    ]


@pytest.mark.parametrize(
    ("url", "variables", "paths"),
    [
        (None, {PREFIX + "LOGS_ENDPOINT": "URL/own/logs"}, {"/v1/metrics", "/own/logs"}),
        ("URL/a", {PREFIX + "LOGS_ENDPOINT": "URL/own/logs"}, {"/a/v1/metrics", "/a/v1/logs"}),
        ("URL/a/v1/metrics", {"OTEL_LOGS_EXPORTER": "none"}, {"/a/v1/metrics"}),
        ("URL/?key=k", {}, {"/v1/metrics?key=k", "/v1/logs?key=k"}),
        (None, {"OTEL_METRICS_EXPORTER": "none"}, {"/v1/logs"}),
        ("URL", {"OTEL_SDK_DISABLED": "True"}, set()),
    ],
)
def test_where_each_signal_goes(receiver, url, variables, paths):
    variables = {name: value.replace("URL", receiver.url) for name, value in variables.items()}
    export(
        MadeUp().samples(1, 2).end(**KILLED), url and url.replace("URL", receiver.url), **variables
    )
    assert {path for path, _, _ in receiver.taken} == paths


def test_a_receiver_of_metrics_alone_gets_them(receiver, caplog):
    receiver.status = lambda path: 404 if path.endswith("logs") else 200
    export(MadeUp().samples(1, 2).end(**KILLED))
    assert len(receiver.points("runvitals.job.memory.used")) == 2
    [warning] = warnings_in("\n".join(caplog.messages))
    assert "did not take the findings (404 Not Found)" in warning


def test_readings_that_are_refused_do_not_hold_up_later_ones(receiver, caplog):
    statuses = iter([400])
    receiver.status = lambda path: next(statuses, 200)
    export(MadeUp().samples(*range(60)).end())
    totals = [total for _, total, _ in receiver.points("runvitals.job.memory.used")]
    assert (totals[0] > 0, totals[-1]) == (True, 59)
    [warning] = warnings_in("\n".join(caplog.messages))
    assert "refused some readings (400 Bad Request)" in warning


def test_a_real_job_sends_its_error_before_run_ends(receiver, monkeypatch):
    monkeypatch.setenv(PREFIX + "HEADERS", "authorization=Bearer%20x")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "trainer")
    result = run_python("{}['fox']", "--export=otlp")
    assert result.returncode == 1
    assert f"runvitals: exporting to OTLP: {receiver.url}" in result.stderr
    told = [attributes(event.attributes) for event in receiver.events]
    assert [each["exception.type"] for each in told if "exception.type" in each] == ["KeyError"]
    assert {headers["authorization"] for _, headers, _ in receiver.taken} == {"Bearer x"}
    assert receiver.resource["service.name"] == "trainer"


@pytest.mark.parametrize("listens", [False, True])
def test_a_dead_or_silent_endpoint_costs_one_warning(listens, caplog):
    with socket.socket() as endpoint:
        endpoint.bind(("127.0.0.1", 0))
        if listens:
            endpoint.listen()
        url = f"http://127.0.0.1:{endpoint.getsockname()[1]}"
        export(MadeUp().samples(1, 2).end(**KILLED), url, **{PREFIX + "TIMEOUT": "0.5"})
    [warning] = warnings_in("\n".join(caplog.messages))
    assert "cannot write to OTLP" in warning


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("http://u:hunter2@127.0.0.1:99999?key=hunter2", ""),  # no such port
        (None, "authorization=Bearer%0Ahunter2"),
    ],
)
def test_a_warning_has_no_password_or_key(url, headers, caplog):
    export(MadeUp().samples(1).end(), url, **{PREFIX + "HEADERS": headers})
    [warning] = warnings_in("\n".join(caplog.messages))
    assert ("cannot write" in warning, "hunter2" in warning) == (True, False)


def test_what_cannot_be_exported_is_said():
    with pytest.raises(runvitals.InputError, match="runvitals run --export otlp"):
        runvitals.monitor(export="otlp")
    with pytest.raises(runvitals.InputError, match="PROTOCOL must be"):
        export(MadeUp().samples(1).end(), **{PREFIX + "PROTOCOL": "udp"})


def test_a_real_collector_takes_both_protocols():
    """otel-tui is a build of the OpenTelemetry Collector, which lists what it is sent."""
    if not (shutil.which("otel-tui") and shutil.which("tmux")):
        cannot_start("otel-tui or tmux is not installed")
    ports = {"http/protobuf": free_port()}
    ports["grpc"] = wait_for(lambda: {free_port()} - {*ports.values()}).pop()

    def tmux(*arguments):
        return subprocess.check_output(["tmux", "-S", "tmux", *map(str, arguments)], text=True)

    def listens(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def shows(*words):
        lines = tmux("capture-pane", "-p").splitlines()
        return all(any(all(w in line for w in (each, *words)) for line in lines) for each in ports)

    collector = ["otel-tui", "--disable-internal-metrics", "--host=127.0.0.1"]
    collector += [f"--http={ports['http/protobuf']}", f"--grpc={ports['grpc']}"]
    pid = int(tmux("new", "-dP", "-F", "#{pane_pid}", "-x", 250, "-y", 200, *collector))
    try:
        job = MadeUp().samples(100).end(**KILLED)
        for protocol, port in ports.items():
            wait_for(lambda port=port: listens(port))
            variables = {PREFIX + "PROTOCOL": protocol, "OTEL_SERVICE_NAME": protocol}
            export(job, f"http://127.0.0.1:{port}", **variables)
        wait_for(lambda: "Traces" in tmux("capture-pane", "-p"))
        tmux("send-keys", "Tab")
        wait_for(lambda: shows("runvitals.job.memory.used", "Gauge"))
        tmux("send-keys", "Tab")
        wait_for(lambda: shows("problem", "SIGKILL"))
    finally:
        os.kill(pid, 9)  # a hang-up would only make it read its settings again
