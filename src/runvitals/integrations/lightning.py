"""A callback for Lightning: `Trainer(callbacks=[RunvitalsCallback()])`."""

import math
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
from runvitals.injob.deadline import DeadlineSave, checked_margin
from runvitals.injob.guard import guarded
from runvitals.injob.loop_stats import LoopStats
from runvitals.injob.low_memory import LowMemorySave
from runvitals.injob.marks import mark, phase, stage
from runvitals.injob.ranks import pause_at_exit

_LOCAL_LOGGERS = {"CSVLogger", "TensorBoardLogger", "WandbLogger"}  # W&B uploads in the background
# With these callbacks, the trainer's estimate of its total steps may be too high.
_MAY_CUT_STEPS = {"EarlyStopping", "Timer", "GradientAccumulationScheduler"}
_PATIENCE_SECONDS = 0.05

_SaveTo = bool | str | os.PathLike[str]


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
    memory left; until then each step has one all-reduce. With `save_before_deadline` they do
    likewise, at least `deadline_margin` seconds before Slurm's time limit.
    """

    def __init__(
        self,
        *,
        save_on_low_memory: _SaveTo = False,
        reset_peaks: bool = False,
        save_before_deadline: _SaveTo = False,
        deadline_margin: float | None = None,
    ) -> None:
        self._on_low_memory = _checked("save_on_low_memory", save_on_low_memory)
        self._before_deadline = _checked("save_before_deadline", save_before_deadline)
        self._margin, self._reset_peaks = checked_margin(deadline_margin), reset_peaks
        self._activities: list[str] = []  # outermost first: validation runs within training
        self._is_running = False
        self._loop_stats: LoopStats | None = None
        self._saves: list[tuple[LowMemorySave | DeadlineSave, str]] = []  # when, and where
        self._outboxes: dict[int, Outbox] = {}
        self._step = 0
        self._total_steps: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank has none of our threads, so what depends on them is left behind."""
        return vars(self) | {"_loop_stats": None, "_saves": [], "_outboxes": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_save_to" in state:  # the first release pickled it
            save = self.__dict__.pop("_save_to")
            RunvitalsCallback.__init__(self, save_on_low_memory=save, reset_peaks=self._reset_peaks)

    def setup(self, *_: Any, **__: Any) -> None:
        self._is_running = True

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._step, self._saves = trainer.global_step, []
        if self._on_low_memory:
            path = _choose_path(trainer, self._on_low_memory, "low-memory.ckpt")
            self._saves.append((LowMemorySave(), path))
        if self._before_deadline:
            path = _choose_path(trainer, self._before_deadline, "deadline.ckpt")
            is_first = trainer.is_global_zero
            self._saves.append((DeadlineSave(self._margin, lambda: is_first), path))
        if self._saves and trainer.world_size > 1:
            pause_at_exit()
        self._find_total_steps(trainer, module)
        self._enter("train")
        self._start_loop_stats(trainer)

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        stage.switch(self._activities[-1] if self._activities else None)

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if (step := trainer.global_step) == self._step:  # gradients are being accumulated
            return
        self._step = step
        mark(step, total_steps=self._total_steps)
        self._log(trainer)
        for saver, path in self._saves:
            on_any_rank = partial(trainer.strategy.reduce_boolean_decision, all=False)
            if saver.is_due(on_any_rank, f" to {path}"):
                _save(trainer, path)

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
        self._activities, self._is_running, self._saves = [], False, []
        self._flush()

    def on_train_end(self, *_: Any) -> None:
        self._leave()
        self._flush()

    def teardown(self, *_: Any, **__: Any) -> None:
        self._is_running, self._saves = False, []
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
    def _find_total_steps(self, trainer: Any, module: Any) -> None:
        self._total_steps = None
        kinds = {kind.__name__ for each in trainer.callbacks for kind in type(each).__mro__}
        # Without a loader, the estimate would set one up, which is a collective.
        if kinds & _MAY_CUT_STEPS or trainer.train_dataloader is None:
            return
        # The estimate counts batches, and a module that steps its own optimizers counts otherwise.
        if module.automatic_optimization or trainer.max_epochs == -1:
            total = trainer.estimated_stepping_batches
            self._total_steps = int(total) if 0 < total < math.inf else None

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


def _checked(name: str, save_to: _SaveTo) -> _SaveTo:
    if not isinstance(save_to, bool | str | os.PathLike):
        raise InputError(f"{name} is True or a path, not {save_to!r}")
    return save_to


def _choose_path(trainer: Any, save_to: _SaveTo, file_name: str) -> str:
    if isinstance(save_to, bool):
        usual = getattr(trainer.checkpoint_callback, "dirpath", None)
        return os.path.join(usual or trainer.default_root_dir, file_name)
    path = os.path.expanduser(save_to)
    is_folder = os.path.isdir(path) or path.endswith(("/", os.sep))
    return os.path.join(path, file_name) if is_folder else path


def _save(trainer: Any, path: str) -> None:
    try:
        with phase("checkpoint"):
            trainer.save_checkpoint(path)
    except Exception as error:
        if trainer.world_size > 1:  # the others wait for us at a barrier
            raise
        warn_once(("save", path), f"cannot save {path} ({reason_for(error)}); the job runs on")


def _write(logger: Any, readings: list[DataPoint]) -> None:
    _, step, figures, *_ = readings[0]
    if any(kind.__name__ == "WandbLogger" for kind in type(logger).__mro__):
        # Its `log_metrics` would start a row, and move the step that the user's own calls name.
        logger.experiment.log(figures | {"trainer/global_step": step}, commit=False)
    else:
        logger.log_metrics(dict(figures), step=step)
