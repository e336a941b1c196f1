"""Weights & Biases."""

import os
from typing import Any

import wandb

from runvitals.core.errors import InputError
from runvitals.export.names import for_wandb
from runvitals.export.outbox import DataPoint
from runvitals.export.sinks import RunDescription

# These say which run is the job's. Ours must not be taken for that one.
_OF_THE_JOBS_RUN = (
    "RUN_ID", "RESUME", "RESUME_FROM", "FORK_FROM", "NAME", "SWEEP_ID", "SWEEP_PARAM_PATH",
    "SERVICE", "LAUNCH", "CONFIG_PATHS",
)  # fmt: skip


class InLoop:
    """Writes system metrics, which go by time. Any `log()` would move or fill a row of steps."""

    batch = 1

    def __init__(self, project: str | None, rank: int) -> None:
        if project:
            raise InputError("a loop exports to the active run; give wandb.init() the project")
        self._suffix = f"/l:rank-{rank}" if rank else ""

    def active_run(self) -> object:
        return wandb.run

    def write(self, readings: list[DataPoint]) -> None:
        for reading in readings:
            # It may have been finished since.
            if reading.run == wandb.run and not reading.run.disabled:
                figures = _converted(reading).items()
                reading.run._interface.publish_stats({k + self._suffix: v for k, v in figures})


class OwnRun:
    batch = 1

    def __init__(self, project: str | None, job: RunDescription) -> None:
        self.address: str | None = None
        self._project, self._job = project, job
        self._run: Any = None
        for name in _OF_THE_JOBS_RUN:
            os.environ.pop(f"WANDB_{name}", None)

    def write(self, readings: list[DataPoint]) -> None:
        run = self._run = self._run or self._start()
        for reading in readings:
            figures = {f"runvitals/{name}": value for name, value in _converted(reading).items()}
            run.log(figures | {"_timestamp": reading.time})

    def finish(self, *, has_failed: bool) -> None:
        if self._run:
            self._run.finish(exit_code=int(has_failed))

    def _start(self) -> Any:
        # What W&B would collect is of this process, not of the job.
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
            name=f"{self._job.title} on {self._job.label}",
            job_type="runvitals",
            dir=self._job.folder,  # beside the job's runs, ours would become `latest-run`
            settings=settings,
        )
        run.define_metric("runvitals/*", step_metric="runvitals/job.elapsedSeconds")
        self.address = os.path.dirname(run.dir) if run.offline else run.url
        return run


def _converted(reading: DataPoint) -> dict[str, float]:
    converted = ((for_wandb(name), value) for name, value in reading.figures.items())
    return {name: value * factor for (name, factor), value in converted}
