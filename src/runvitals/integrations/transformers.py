"""A callback for Transformers: `Trainer(callbacks=[RunvitalsCallback()])`."""

import sys
from types import FrameType
from typing import Any

from runvitals.core.errors import InputError
from runvitals.core.warn import warn_once
from runvitals.injob.deadline import DeadlineSave, checked_margin
from runvitals.injob.guard import guarded
from runvitals.injob.loop_stats import LoopStats
from runvitals.injob.low_memory import LowMemorySave
from runvitals.injob.marks import mark, stage
from runvitals.injob.ranks import is_first_rank, on_any_rank

try:
    from transformers.trainer_callback import CallbackHandler, DefaultFlowCallback, TrainerCallback
except ModuleNotFoundError as error:
    raise ImportError("this callback needs Transformers: pip install transformers") from error


class RunvitalsCallback(TrainerCallback):  # type: ignore[misc]
    """Adds what the job uses to the trainer's logs of the loss, and marks steps and phases.

    With `save_on_low_memory`, all ranks save one checkpoint when any has little memory left;
    until then each step has one all-reduce. With `save_before_deadline` they do likewise, at least
    `deadline_margin` seconds before Slurm's time limit.
    """

    def __init__(
        self,
        *,
        save_on_low_memory: bool = False,
        reset_peaks: bool = False,
        save_before_deadline: bool = False,
        deadline_margin: float | None = None,
    ) -> None:
        self._on_low_memory = _checked("save_on_low_memory", save_on_low_memory)
        self._before_deadline = _checked("save_before_deadline", save_before_deadline)
        self._margin, self._reset_peaks = checked_margin(deadline_margin), reset_peaks
        self._is_training = False
        self._loop_stats: LoopStats | None = None
        self._savers: list[LowMemorySave | DeadlineSave] = []

    def __getstate__(self) -> dict[str, Any]:
        """Another process has none of our threads, so what depends on them is left behind."""
        return vars(self) | {"_loop_stats": None, "_savers": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_saves" in state:  # the first release pickled it
            save = self.__dict__.pop("_saves")
            RunvitalsCallback.__init__(self, save_on_low_memory=save, reset_peaks=self._reset_peaks)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._is_training = True
        self._savers = [LowMemorySave()] if self._on_low_memory else []
        if self._before_deadline:
            self._savers.append(DeadlineSave(self._margin, is_first_rank))
        stage.switch("train")
        self._start(args, state)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        stage.switch("train")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        may_stop_early = "EarlyStoppingCallback" in getattr(state, "stateful_callbacks", ())
        mark(state.global_step, total_steps=None if may_stop_early else state.max_steps)
        # Under this strategy, an evaluation would reset `should_save`.
        would_be_undone = control.should_evaluate and args.save_strategy == "best"
        for saver in self._savers:
            if not would_be_undone and saver.is_due(on_any_rank):
                control.should_save = True
        self._switch_stage(args, state, control)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        # Only logs of the loss: the others are also what `train()` and `evaluate()` return.
        if self._loop_stats and self._is_training and logs and "loss" in logs:
            self._add_to(logs, self._loop_stats, state)

    def on_prediction_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        stage.switch("validate")

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._is_training, self._savers = False, []
        stage.switch(None)

    def _switch_stage(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """No hook announces an evaluation or a save, but the flags say which is next."""
        if not self._is_training:
            stage.switch(None)
        elif control.should_evaluate:
            stage.switch("validate")
        else:
            stage.switch("checkpoint" if control.should_save else "train")

    on_epoch_end = on_evaluate = on_predict = on_save = _switch_stage

    @guarded
    def _start(self, args: Any, state: Any) -> None:
        self._go_before_the_loggers()
        if state.is_local_process_zero or state.is_world_process_zero:
            self._loop_stats = LoopStats(args.device, reset_peaks=self._reset_peaks)

    def _go_before_the_loggers(self) -> None:
        """The trainer calls `report_to`'s callbacks first. Their list is only on the stack."""
        frame: FrameType | None = sys._getframe(1)  # a frame that refers to itself keeps the model
        while frame and not isinstance(frame.f_locals.get("self"), CallbackHandler):
            frame = frame.f_back
        if frame is None or self not in (handler := frame.f_locals["self"]).callbacks:
            warn_once("transformers", "cannot get ahead of the trainer's loggers, which miss out")
            return
        # A new list, since the handler is iterating over the old one.
        handler.callbacks = sorted(
            handler.callbacks,
            key=lambda each: (not isinstance(each, DefaultFlowCallback), each is not self),
        )

    @guarded
    def _add_to(self, logs: dict[str, Any], loop_stats: LoopStats, state: Any) -> None:
        figures = {f"runvitals/{key}": value for key, value in loop_stats.read().items()}
        logs.update(figures)
        if state.log_history:  # the trainer has just put a copy there
            state.log_history[-1].update(figures)


def _checked(name: str, saves: bool) -> bool:
    if not isinstance(saves, bool):
        raise InputError(f"{name} is True or False; checkpoints go to output_dir")
    return saves
