"""A callback for Lightning: `Trainer(callbacks=[RunvitalsCallback()])`."""

import os
import sys
import time
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from runvitals.core.errors import InputError, reason_for
from runvitals.core.warn import warn_once
from runvitals.export.outbox import Outbox, close_all
from runvitals.export.sinks import DataPoint
from runvitals.injob.guard import guarded
from runvitals.injob.loop_stats import LoopStats
from runvitals.injob.low_memory import LowMemorySave
from runvitals.injob.marks import mark, phase, stage
from runvitals.injob.ranks import pause_at_exit

_LOCAL_LOGGERS = {"CSVLogger", "TensorBoardLogger", "WandbLogger"}  # W&B uploads in the background
_FILE_NAME = "low-memory.ckpt"
_PATIENCE_SECONDS = 0.05


def _base() -> Any:
    """Lightning comes under two names, and each trainer takes only its own kind of callback."""
    names = ("lightning", "pytorch_lightning")
    present = [name for name in names if name in sys.modules] or list(filter(find_spec, names))
    if not present:
        raise ImportError("this callback needs Lightning: pip install lightning")
    homes = (name + ".pytorch" * (name == "lightning") for name in present)
    return type("Callback", tuple(import_module(home).Callback for home in homes), {})


class RunvitalsCallback(_base()):  # type: ignore[misc]
    """Logs what the job uses whenever the trainer logs, and marks steps and phases.

    With `save_on_low_memory`, True or a path, all ranks save one checkpoint when any has little
    memory left; until then each step has one all-reduce.
    """

    def __init__(
        self,
        *,
        save_on_low_memory: bool | str | os.PathLike[str] = False,
        reset_peaks: bool = False,
    ) -> None:
        if not isinstance(save_on_low_memory, bool | str | os.PathLike):
            raise InputError(f"save_on_low_memory is True or a path, not {save_on_low_memory!r}")
        self._save_to, self._reset_peaks = save_on_low_memory, reset_peaks
        self._activities: list[str] = []  # outermost first: validation runs within training
        self._is_running = False
        self._loop_stats: LoopStats | None = None
        self._saver: LowMemorySave | None = None
        self._outboxes: dict[int, Outbox] = {}
        self._step, self._path = 0, ""

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank has none of our threads."""
        return vars(self) | {"_loop_stats": None, "_saver": None, "_outboxes": {}}

    def setup(self, *_: Any, **__: Any) -> None:
        self._is_running = True

    def on_train_start(self, trainer: Any, _: Any) -> None:
        self._step = trainer.global_step
        if self._save_to:
            self._saver, self._path = LowMemorySave(), self._choose_path(trainer)
            if trainer.world_size > 1:
                pause_at_exit()
        self._enter("train")
        self._start_loop_stats(trainer)

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        stage.switch(self._activities[-1] if self._activities else None)

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if (step := trainer.global_step) == self._step:  # gradients are being accumulated
            return
        self._step = step
        mark(step)
        self._log(trainer)
        if self._saver:
            on_any_rank = partial(trainer.strategy.reduce_boolean_decision, all=False)
            if self._saver.is_due(on_any_rank, f" to {self._path}"):
                self._save(trainer)

    def on_validation_start(self, *_: Any) -> None:
        self._enter("validate")

    def on_test_start(self, *_: Any) -> None:
        self._enter("test")

    def on_predict_start(self, *_: Any) -> None:
        self._enter("predict")

    def on_save_checkpoint(self, *_: Any) -> None:
        if self._is_running:  # no hook follows the saving, so the next one must end this
            stage.switch("checkpoint")

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        stage.fail(exception)
        self._activities, self._is_running, self._saver = [], False, None
        self._flush()

    def on_train_end(self, *_: Any) -> None:
        self._leave()
        self._flush()

    def teardown(self, *_: Any, **__: Any) -> None:
        self._is_running, self._saver = False, None
        stage.switch(None)

    def _enter(self, activity: str) -> None:
        self._activities.append(activity)
        stage.switch(activity)

    def _leave(self, *_: Any) -> None:
        del self._activities[-1:]
        self.on_train_batch_start()

    on_validation_end = on_test_end = on_predict_end = _leave
    on_train_epoch_start = on_train_batch_start

    @guarded
    def _start_loop_stats(self, trainer: Any) -> None:
        if trainer.loggers and trainer.is_global_zero:
            device = trainer.strategy.root_device
            self._loop_stats = LoopStats(device, reset_peaks=self._reset_peaks)

    @guarded
    def _log(self, trainer: Any) -> None:
        # Lightning's loggers count steps in a way of their own, if there are several optimizers.
        step = getattr(trainer.fit_loop.epoch_loop, "_batches_that_stepped", self._step - 1)
        every = trainer.log_every_n_steps
        if self._loop_stats and every and ((step + 1) % every == 0 or trainer.should_stop):
            stats = self._loop_stats.read()
            for logger in trainer.loggers:
                prefix = "runvitals" + logger.group_separator
                figures = {prefix + key: value for key, value in stats.items()}
                self._hand_to(logger, DataPoint(time.time(), step, figures))

    @guarded
    def _hand_to(self, logger: Any, reading: DataPoint) -> None:
        if type(logger).__name__ in _LOCAL_LOGGERS:
            _write(logger, [reading])
            return
        # Others may wait for a server, so they are written to on a thread. We wait briefly for
        # it, so that a quick logger is never in use on two threads at once.
        if (outbox := self._outboxes.get(id(logger))) is None:
            outbox = Outbox(type(logger).__name__, partial(_write, logger))
            self._outboxes[id(logger)] = outbox
        outbox.put(reading)
        if len(outbox) <= 1:
            outbox.wait(_PATIENCE_SECONDS)

    @guarded
    def _flush(self) -> None:
        close_all(self._outboxes.values())
        self._outboxes = {}

    def _choose_path(self, trainer: Any) -> str:
        if isinstance(self._save_to, bool):
            usual = getattr(trainer.checkpoint_callback, "dirpath", None)
            return os.path.join(usual or trainer.default_root_dir, _FILE_NAME)
        path = os.path.expanduser(self._save_to)
        is_folder = os.path.isdir(path) or path.endswith(("/", os.sep))
        return os.path.join(path, _FILE_NAME) if is_folder else path

    def _save(self, trainer: Any) -> None:
        try:
            with phase("checkpoint"):
                trainer.save_checkpoint(self._path)
        except Exception as error:
            if trainer.world_size > 1:  # the others wait for us at a barrier
                raise
            warn_once("save", f"cannot save {self._path} ({reason_for(error)}); the job runs on")


def _write(logger: Any, readings: list[DataPoint]) -> None:
    _, step, figures, _ = readings[0]
    if any(kind.__name__ == "WandbLogger" for kind in type(logger).__mro__):
        # Its `log_metrics` would start a row, and move the step that the user's own calls name.
        logger.experiment.log(figures | {"trainer/global_step": step}, commit=False)
    else:
        logger.log_metrics(dict(figures), step=step)
