"""Which of a trainer's waits count as waits for input."""

import pytest

from runvitals.sampling.waits import _Trainer


def waited_and_watched(glances, workers_left):
    """A glance each second finds it waiting (w) or not (.), and a sample (|) finds its workers."""
    trainer = _Trainer(None, workers=[11, 12], awaits_first_batch=False)
    for each in glances:
        if each == "|":
            trainer.set_workers([11, 12])
        else:
            trainer.add(1, is_waiting=each == "w")
    trainer.set_workers(workers_left)
    return trainer.waited_seconds, trainer.watched_seconds


@pytest.mark.parametrize(
    ("glances", "workers_left", "expected"),
    [
        (".w.ww.", [11, 12], (3, 6)),
        (".w.ww.", [], (1, 4)),
        (".w.w|w", [12], (1, 3)),
        (".ww.|.", [], (2, 5)),
        (".wwwwww", [11, 12], (6, 7)),
    ],
    ids=["all live", "they exit", "across a sample", "well before they exit", "too long for that"],
)
def test_a_wait_for_workers_to_exit_is_no_wait_for_input(glances, workers_left, expected):
    assert waited_and_watched(glances, workers_left) == expected


def test_the_first_batch_after_a_sample_between_epochs_is_no_wait_for_input():
    trainer = _Trainer(None, workers=[11, 12], awaits_first_batch=False)
    trainer.set_workers([])
    trainer.set_workers([13, 14])
    trainer.add(5, is_waiting=True)
    assert (trainer.waited_seconds, trainer.watched_seconds) == (0, 0)
