"""`attach(trainer)` for nanotron, which has no plug-ins. Nothing of it is imported."""

import functools
from typing import Any

from runvitals.core.errors import InputError
from runvitals.injob.log_items import log_items
from runvitals.injob.marks import mark, phase

_ATTACHED = "_runvitals_attached"


def attach(trainer: Any, *, extended: bool = True) -> None:
    """Add `log_items(extended)` to what a `DistributedTrainer` logs, and mark steps and saves.

    Call it on every rank, once the trainer is built.
    """
    for name in ("loggerwriter", "training_step", "save_checkpoint"):
        if not hasattr(trainer, name):
            raise InputError(f"attach() takes a nanotron trainer, and this has no {name}")
    if getattr(trainer, _ATTACHED, False):
        return
    setattr(trainer, _ATTACHED, True)
    if trainer.loggerwriter is not None:  # only on the ranks that log
        log_items(extended)  # starts the background reader, so that the first log has its keys
        _extend_logs(trainer.loggerwriter, extended)
    _mark_steps(trainer)
    trainer.save_checkpoint = phase("checkpoint")(trainer.save_checkpoint)


def _extend_logs(writer: Any, extended: bool) -> None:
    write = writer.add_scalars_from_list

    @functools.wraps(write)
    def add_scalars_from_list(log_entries: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(log_entries, list):
            log_entries += log_items(extended)  # in place: the trainer gives W&B the same list
        return write(log_entries, *arguments, **options)

    writer.add_scalars_from_list = add_scalars_from_list


def _mark_steps(trainer: Any) -> None:
    train = trainer.training_step
    tokens = getattr(getattr(trainer, "config", None), "tokens", None)
    total_steps = getattr(tokens, "train_steps", None)

    @functools.wraps(train)
    def training_step(*arguments: Any, **options: Any) -> Any:
        result = train(*arguments, **options)
        mark(getattr(trainer, "iteration_step", None), total_steps=total_steps)
        return result

    trainer.training_step = training_step
