"""The monitors, each set up for a process tree. Peers are imported only inside the job."""

import contextlib
import csv
import json
import os
import shlex
import subprocess
import sys
import threading
import time

MIB = 2**20


def program(name):
    return os.path.join(os.path.dirname(sys.executable), name)


class Monitor:
    """No monitor. A real one wraps the job's command, or runs inside its main process.

    A sample is a time and the job's memory in bytes, which is None if the monitor has no such
    figure. An interval of None leaves the monitor at its default.
    """

    name, title, package, reports = "none", "No monitor", None, ""
    default_seconds = 1
    wraps = has_credit = False

    def command(self, job, interval):
        return job

    @contextlib.contextmanager
    def inside(self, interval, samples):
        """Around the job's code. By the end, it has added to `samples`."""
        yield

    def samples(self, folder):
        return json.loads((folder / "samples.json").read_text())

    def peak(self, folder):
        return max(filter(None, (used for _, used in self.samples(folder))), default=None)


class Runvitals(Monitor):
    name = title = package = "runvitals"
    reports = "PSS, estimated between sweeps"
    wraps = has_credit = True

    def command(self, job, interval):
        flags = ["--interval", str(interval)] if interval else []
        return [program("runvitals"), "run", "-o", "record", *flags, "--", *job]

    def samples(self, folder):
        import runvitals

        table = runvitals.load(folder / "record").to_pandas()
        return table[["elapsed_seconds", "job.memory.used_bytes"]].dropna().values.tolist()

    def peak(self, folder):
        report = [program("runvitals"), "report", folder / "record", "--json"]
        return json.loads(subprocess.check_output(report))["peak_memory_bytes"]


class Psrecord(Monitor):
    name = title = package = "psrecord"
    reports = "Summed RSS"
    default_seconds = 0  # as fast as it can
    wraps = True

    def command(self, job, interval):
        flags = ["--include-children", "--log", "log.csv", "--log-format", "csv"]
        flags += ["--interval", str(interval)] if interval else []
        return [program("psrecord"), f"exec {shlex.join(job)}", *flags]

    def samples(self, folder):
        rows = csv.DictReader((folder / "log.csv").read_text().splitlines())
        return [(float(row["elapsed_time"]), float(row["mem_real"]) * MIB) for row in rows]


class ResourceTracker(Monitor):
    name = title = package = "resource-tracker"
    reports = "Summed PSS"

    @contextlib.contextmanager
    def inside(self, interval, samples):
        from resource_tracker import ResourceTracker

        options = {"interval": interval} if interval else {}
        with ResourceTracker(discover_cloud=False, discover_server=False, **options) as tracker:
            yield
        table = tracker.process_metrics
        samples += zip(table["timestamp"], (mib * MIB for mib in table["memory_mib"]), strict=True)


class Wandb(Monitor):
    name, title, package, reports = "wandb", "W&B", "wandb", "Summed RSS"
    default_seconds = 15

    @contextlib.contextmanager
    def inside(self, interval, samples):
        import wandb

        settings = wandb.Settings(
            x_disable_meta=True,  # its probe of the machine can ask a cloud's metadata server
            x_stats_coreweave_metadata_base_url="http://127.0.0.1",
            x_stats_track_process_tree=True,
            x_stats_buffer_size=-1,  # keeps the samples for us to read
            **({"x_stats_sampling_interval": interval} if interval else {}),
        )
        with wandb.init(mode="offline", settings=settings) as run:
            yield
            series = run._system_metrics["proc.memory.rssMB"]
        samples += [(when.timestamp(), mib * MIB) for when, mib in series]


class Mlflow(Monitor):
    name, title, package, reports = "mlflow", "MLflow", "mlflow", "The host's only"
    default_seconds = 10

    @contextlib.contextmanager
    def inside(self, interval, samples):
        import mlflow

        mlflow.set_tracking_uri(f"sqlite:///{os.environ['HOME']}/mlflow.db")
        mlflow.set_system_metrics_sampling_interval(interval)
        with mlflow.start_run(log_system_metrics=True) as run:
            yield
        key = "system/system_memory_usage_megabytes"
        history = mlflow.MlflowClient().get_metric_history(run.info.run_id, key)
        samples += [(point.timestamp / 1000, None) for point in history]


class Nvitop(Monitor):
    """With no device, like the rest. With one, it adds the RSS of each process that is on it."""

    name = title = package = "nvitop"
    reports = "The host's only"

    @contextlib.contextmanager
    def inside(self, interval, samples):
        from nvitop import ResourceMetricCollector

        class Collector(ResourceMetricCollector):
            def take_snapshots(self):
                samples.append((time.time(), None))
                return super().take_snapshots()

        with Collector(devices=[], **({"interval": interval} if interval else {}))(tag="job"):
            yield


class PsutilRss(Monitor):
    name, title, package, reports = "psutil-rss", "psutil loop, RSS", "psutil", "Summed RSS"

    def read(self, process):
        return process.memory_info().rss

    @contextlib.contextmanager
    def inside(self, interval, samples):
        import psutil

        def loop():
            main = psutil.Process()
            while not done.is_set():
                total = 0
                for process in [main, *main.children(recursive=True)]:
                    with contextlib.suppress(psutil.Error):
                        total += self.read(process)
                samples.append((time.time(), total))
                done.wait(interval or self.default_seconds)

        done, thread = threading.Event(), threading.Thread(target=loop, daemon=True)
        thread.start()
        yield
        done.set()
        thread.join()


class PsutilPss(PsutilRss):
    name, title, reports = "psutil-pss", "psutil loop, PSS", "Summed PSS"

    def read(self, process):
        return process.memory_full_info().pss


_ALL = Monitor, Runvitals, Psrecord, ResourceTracker, Wandb, Mlflow, Nvitop, PsutilRss, PsutilPss
MONITORS = {each.name: each() for each in _ALL}
