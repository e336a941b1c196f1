"""Finds the card that an error speaks of, and what the record shows of its memory at the time."""

from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.events import JobError
from runvitals.analysis.gpu.oom_texts import Refusal
from runvitals.analysis.trend import DEVICE_MEASURES, Trend, find_trend
from runvitals.recording.rollup import DeviceLife
from runvitals.recording.series import Point, Trace

_SAME_TOTAL = 0.07  # the driver's total includes its own reserve, and CUDA's does not
_FULL_SHARE = 0.05
_RECENT_SAMPLES, _RECENT_SECONDS = 3, 2
_BEFORE_CUDA_SECONDS = 2  # no job has filled a card by then
_LEAK_SHARE = 0.1  # of the card
_MOST_RESERVE_BYTES = 1 << 30  # that a driver keeps for itself


class CardState(NamedTuple):
    """In bytes. What the record does not show is None."""

    life: DeviceLife | None = None
    total: float | None = None
    free: float | None = None
    job: float | None = None  # what the job's processes held, in all streams
    least_of_others: float | None = None  # what processes outside the job held
    growth: Trend | None = None
    growth_is_of_tensors: bool = False


def own_cards(case: Case) -> list[DeviceLife]:
    """The cards that the job was seen on, or else those that it may have used."""
    lives = case.rollup.devices.values()
    seen = [life for life in lives if life.device.used_by_job]
    return seen or [life for life in lives if life.device.used_by_job is None]


def is_shared(life: DeviceLife) -> bool:
    """Whether the card held more than the job ever did."""
    total, job = usable_bytes(life), life.highest.get("memory.job_bytes")
    free = min((point.low for point in _points(life, "memory.free_bytes")), default=None)
    if life.device.unified or not total or not job or free is None:
        return False
    return total - free - job > _MOST_RESERVE_BYTES


def card_state(error: JobError, refusal: Refusal) -> CardState:
    if (life := _card_of(error, refusal)) is None:
        return CardState()
    total = usable_bytes(life)
    state = CardState(life, total)
    if fullest := None if life.device.unified else _fullest(life, error):
        job = _held_by_the_job(error.case, life, fullest.t)
        others = _others_all_along(error.case, life) if job is None else None
        if job is not None and total:
            others = max(0, total - fullest.low - job)
        state = CardState(life, total, fullest.low, job, others)
    for name in DEVICE_MEASURES:
        if points := [point for point in _points(life, name) if point.t <= error.t]:
            growth = find_trend(Trace(points), (total or refusal.total or 0) * _LEAK_SHARE)
            return state._replace(growth=growth, growth_is_of_tensors=name.startswith("allocator"))
    return state


def _card_of(error: JobError, refusal: Refusal) -> DeviceLife | None:
    """The card that refused. Its ordinal alone cannot tell, as each rank may have a GPU 0."""
    cards = [each for each in error.case.rollup.devices.values() if _matches(each, refusal)]
    # A process that cannot start CUDA on a full card is never seen on it.
    if refusal.allocated is not None or any(each.device.used_by_job for each in cards):
        cards = [each for each in cards if each.device.used_by_job] or cards
    by_index = {each.device.index: each for each in cards}
    is_seen_on = all(each.device.used_by_job for each in cards)
    ordinal_is_index = is_seen_on and 0 in by_index and (refusal.ordinal or not error.rank)
    if ordinal_is_index and refusal.ordinal is not None and refusal.ordinal in by_index:
        return by_index[refusal.ordinal]
    if len(cards) > 1:
        cards = [each for each in cards if _was_full(each, error, refusal)]
    return cards[0] if len(cards) == 1 else None


def _matches(life: DeviceLife, refusal: Refusal) -> bool:
    total, said = usable_bytes(life), refusal.total
    is_alike = not (total and said) or abs(total - said) <= total * _SAME_TOTAL
    return is_alike and refusal.form.kind in (None, life.device.type)


def usable_bytes(life: DeviceLife) -> float | None:
    return life.highest.get("memory.limit_bytes", life.highest.get("memory.total_bytes"))


def _was_full(life: DeviceLife, error: JobError, refusal: Refusal) -> bool:
    total, fullest = usable_bytes(life), _fullest(life, error)
    if not total or not fullest:
        return False
    return fullest.low < max(total * _FULL_SHARE, min(refusal.requested or 0, total / 2))


def _fullest(life: DeviceLife, error: JobError) -> Point | None:
    """The fullest of the last few samples. The very last may be from after the job's death."""
    interval = error.case.interval_seconds
    since = error.t - max(_RECENT_SAMPLES * interval, _RECENT_SECONDS)
    recent = [p for p in _points(life, "memory.free_bytes") if since <= p.t <= error.t + interval]
    # Of equal ones, a sample after the error may no longer show the job on the card.
    return min(reversed(recent), key=lambda point: (point.low, point.t > error.t), default=None)


def _held_by_the_job(case: Case, life: DeviceLife, t: float) -> float | None:
    """What the job held of the card at `t`, in all of the node's streams."""
    held: list[float | None] = []
    for other in case.on_node:
        its_t, slack = case.start_time + t - other.start_time, other.interval_seconds / 2
        for same in other.rollup.devices.values():
            if same.device.uuid == life.device.uuid:
                near = (p for p in _points(same, "memory.job_bytes") if abs(p.t - its_t) <= slack)
                absent = 0 if same.device.used_by_job is False or other is not case else None
                held.append(next((point.high for point in near), absent))
    return None if None in held else sum(filter(None, held))


def _others_all_along(case: Case, life: DeviceLife) -> float | None:
    """What others held, as the memory that was taken before the job began and never freed."""
    points, total = _points(life, "memory.free_bytes"), usable_bytes(life)
    is_from_the_start = case.stream.header.mode == "run" and points[0].start < _BEFORE_CUDA_SECONDS
    return total - max(point.high for point in points) if total and is_from_the_start else None


def _points(life: DeviceLife, name: str) -> list[Point]:
    return trace.points if (trace := life.traces.get(name)) else []
