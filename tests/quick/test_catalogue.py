"""A metric's meaning ships as Prometheus help, where no other is beside it."""

import re

import pytest

from runvitals.core.catalogue import METRICS, PROCESS_METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS

SUBJECT = r"\b(job|cgroup|host|Mac|process|[Dd]evice)\b|/dev/shm"
POINTS_ELSEWHERE = r"\b(likewise|the same|below|above|the (rest|next)|these|those)\b|\bthat[.,:;]"
PRONOUN = r"\b(it|its|they|them|their|there)\b|^th(at|is)\b"
ABBREVIATION = r"\b[A-Z]{2,}\b(?! \()"
WELL_KNOWN = {"AMD", "CPU", "CUDA", "GPU", "NVIDIA", "RAM", "ZFS"}


def stands_alone(meaning):
    subject = re.search(SUBJECT, meaning)
    return bool(
        subject
        and not re.search(PRONOUN, meaning[: subject.start()], re.IGNORECASE)
        and not re.search(POINTS_ELSEWHERE, meaning, re.IGNORECASE)
        and set(re.findall(ABBREVIATION, meaning)) <= WELL_KNOWN
    )


def test_every_meaning_stands_alone():
    metrics = [*METRICS.values(), *PROCESS_METRICS.values(), *DEVICE_METRICS.values()]
    assert [each.meaning for each in metrics if not stands_alone(each.meaning)] == []


@pytest.mark.parametrize(
    "meaning",
    [
        "Over five minutes.",
        "Sent by the host, likewise.",
        "The same for the host.",
        "The job's part of that.",
        "Its memory on the device.",
        "The job's limit. The figures below are of its level.",
        "The process's peak RSS.",
    ],
)
def test_a_meaning_that_leans_on_another_is_caught(meaning):
    assert not stands_alone(meaning)
