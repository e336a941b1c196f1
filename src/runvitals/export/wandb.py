"""Weights & Biases."""

import os
from typing import Any

import wandb

from runvitals.core.errors import InputError
from runvitals.export.names import for_wandb
from runvitals.export.sinks import DataPoint, JobDescription, Sink

# These WANDB_ variables identify the job's own run, which ours must not resume or replace.
_RUN_VARIABLES = (
    "RUN_ID", "RESUME", "RESUME_FROM", "FORK_FROM", "NAME", "SWEEP_ID", "SWEEP_PARAM_PATH",
    "SERVICE", "LAUNCH", "CONFIG_PATHS",
)  # fmt: skip


class WandbLoopSink(Sink):
    """Writes system metrics, which are indexed by time. `log()` would disturb the user's steps."""

    batch = 1

    def __init__(self, project: str | None, rank: int) -> None:
        if project:
            raise InputError("a loop exports to the active run; give wandb.init() the project")
        self._suffix = f"/l:rank-{rank}" if rank else ""

    def active_run(self) -> object:
        return wandb.run

    def write(self, points: list[DataPoint]) -> None:
        for point in points:
            # The run may have been finished since the point was taken.
            if point.run == wandb.run and not point.run.disabled:
                figures = _converted(point).items()
                point.run._interface.publish_stats({k + self._suffix: v for k, v in figures})


class WandbJobSink(Sink):
    batch = 1

    def __init__(self, project: str | None, job: JobDescription) -> None:
        self._project, self._job = project, job
        self._run: Any = None
        for name in _RUN_VARIABLES:
            os.environ.pop(f"WANDB_{name}", None)

    def write(self, points: list[DataPoint]) -> None:
        run = self._run = self._run or self._start()
        for point in points:
            figures = {f"runvitals/{name}": value for name, value in _converted(point).items()}
            run.log(figures | {"_timestamp": point.time})

    def finish(self, *, has_failed: bool) -> None:
        if self._run:
            self._run.finish(exit_code=int(has_failed))

    def _start(self) -> Any:
        # W&B's own statistics and metadata would describe this process, not the job.
        settings = wandb.Settings(
            x_disable_stats=True,
            x_disable_meta=True,
            x_save_requirements=False,
            disable_git=True,
            save_code=False,
            console="off",
        )
        run = wandb.init(
            project=self._project,
            name=self._job.title,
            job_type="runvitals",
            dir=self._job.folder,  # beside the job's runs, ours would become `latest-run`
            settings=settings,
        )
        run.define_metric("runvitals/*", step_metric="runvitals/job.elapsedSeconds")
        self.address = os.path.dirname(run.dir) if run.offline else run.url
        return run


def _converted(point: DataPoint) -> dict[str, float]:
    converted = ((for_wandb(name), value) for name, value in point.figures.items())
    return {name: value * factor for (name, factor), value in converted}
