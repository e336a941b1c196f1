"""MLflow. Each of its metrics has steps of its own, so ours cannot disturb the user's."""

import contextlib
import functools
import itertools
import os
import re
import sqlite3
import tempfile
import time
from typing import Any

import mlflow
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException

from runvitals.core.errors import InputError
from runvitals.export.names import for_mlflow
from runvitals.export.sinks import DataPoint, JobDescription, Sink

_METRICS_PER_REQUEST = 1000  # a server refuses more
_SQLITE = "sqlite:///"
_SETTING_UP_SECONDS = 20
_HEAD_START_SECONDS = 2


class MlflowLoopSink(Sink):
    def __init__(self, uri: str | None, rank: int) -> None:
        if uri:
            raise InputError("a loop exports to the active run; use mlflow.set_tracking_uri()")
        self._prefix = f"system/rank_{rank}/" if rank else "system/"
        self._run: tuple[str, str] | None = None
        self._client_for = functools.cache(mlflow.MlflowClient)

    def active_run(self) -> object:
        """MLflow keeps an active run for each thread. A run that has ended still takes metrics."""
        if run := mlflow.active_run():
            self._run = mlflow.get_tracking_uri(), run.info.run_id
        return self._run

    def write(self, points: list[DataPoint]) -> None:
        for (uri, run_id), group in itertools.groupby(points, lambda point: point.run):
            _log(self._client_for(uri), run_id, self._prefix, list(group))


class MlflowJobSink(Sink):
    """Joins the job's run if MLFLOW_RUN_ID names one, and each node then has its own prefix."""

    def __init__(self, uri: str | None, job: JobDescription) -> None:
        self._uri, self._job = uri, job
        self._client: Any = None
        self._run_id = os.environ.get("MLFLOW_RUN_ID")
        self._experiment_name = os.environ.get("MLFLOW_EXPERIMENT_NAME")
        self._is_ours = not self._run_id
        label = re.sub(r"[^\w-]+", "_", job.label)
        self._prefix = "system/" if self._is_ours else f"system/{label}/"

    def write(self, points: list[DataPoint]) -> None:
        if self._client is None:
            uri = self._uri or mlflow.get_tracking_uri()
            if uri.startswith(_SQLITE):
                _prepare_database(os.path.abspath(uri.removeprefix(_SQLITE)), self._experiment_name)
            self._client = mlflow.MlflowClient(uri)
        self._run_id = self._run_id or self._start(points[0].time)
        _log(self._client, self._run_id, self._prefix, points)
        self.address = f"run {self._run_id}"

    def finish(self, *, has_failed: bool) -> None:
        if self._is_ours and self._run_id:
            self._client.set_terminated(self._run_id, "FAILED" if has_failed else "FINISHED")

    def _start(self, started: float) -> str:
        experiment = os.environ.get("MLFLOW_EXPERIMENT_ID") or "0"
        if self._experiment_name:
            experiment = _experiment_id(self._client, self._experiment_name)
        run = self._client.create_run(experiment, round(started * 1000), run_name=self._job.title)
        return str(run.info.run_id)


def _experiment_id(client: Any, name: str) -> str:
    """Creates the experiment, unless the job or another node does so first.

    The job's `start_run()` raises if the experiment appears between its look and its own attempt
    to create it. The job often gets there just when we do, so it is given a head start.
    """
    if not client.get_experiment_by_name(name):
        time.sleep(_HEAD_START_SECONDS)
        try:
            client.create_experiment(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
    return str(client.get_experiment_by_name(name).experiment_id)


def _prepare_database(path: str, experiment_name: str | None) -> None:
    """Two processes that set up one SQLite store at once both fail, and the job may be one."""
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".runvitals-", dir=os.path.dirname(path)) as folder:
            whole = os.path.join(folder, "mlflow.db")
            client = mlflow.MlflowClient(_SQLITE + whole)
            client.get_experiment("0")
            if experiment_name and not client.get_experiment_by_name(experiment_name):
                client.create_experiment(experiment_name)
            with contextlib.suppress(OSError):  # the job was quicker, or there are no hard links
                os.link(whole, path)
    deadline = time.monotonic() + _SETTING_UP_SECONDS
    while os.path.exists(path) and not _is_set_up(path) and time.monotonic() < deadline:
        time.sleep(0.2)


def _is_set_up(path: str) -> bool:
    """MLflow creates the default experiment as the last step of setting up a store."""
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path)) as database:
        return bool(database.execute("select 1 from experiments").fetchone())
    return False


def _log(client: Any, run_id: str, prefix: str, points: list[DataPoint]) -> None:
    metrics = []
    for when, step, figures, *_ in points:
        for ours, value in figures.items():
            name, factor = for_mlflow(ours)
            metrics.append(Metric(prefix + name, value * factor, round(when * 1000), step))
    for start in range(0, len(metrics), _METRICS_PER_REQUEST):
        client.log_batch(run_id, metrics[start : start + _METRICS_PER_REQUEST], synchronous=True)
