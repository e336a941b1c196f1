"""The faults that a job's cards had while it ran, and which of them ended it."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.death_blame import CRASHES, NOTICED_SECONDS, UNWINDING_SECONDS
from runvitals.analysis.events import (
    Absence,
    Death,
    FailedEnd,
    JobError,
    Silence,
    Stall,
    TimelineEvent,
)
from runvitals.analysis.gpu.card import is_shared, own_cards
from runvitals.core.gpu_health import UNFIT, XID_GROUPS, Severity, xid
from runvitals.core.patterns import lazy_pattern
from runvitals.core.units import counted
from runvitals.recording.rollup import DeviceLife

_XID_LATE_SECONDS = 5
_HEALTH_LATE_SECONDS = 35  # the rest of a card's health is read only now and then
_SAME_FAULT_SECONDS = 60
_STATES = {
    "health.lost": Severity.LOST,
    "health.reboot_required": Severity.LOST,
    "health.reset_required": Severity.RESET,
    "health.remap_failed": Severity.RESET,
}
_OF_HARDWARE = lazy_pattern(r"uncorrectable (ECC|NVLink) error")
# A failed call, and not just a mention, such as "found two devices, cuda:0 and cpu".
_OF_A_GPU = lazy_pattern(
    r"(?:cuda|nccl)(?: runtime| driver| kernel)?[ _]?(?:error|failure)|error \[CUDA\]"
    r"|CU[A-Z]{3,6}_STATUS|illegal memory access|unspecified launch failure|uncorrectable ECC",
    re.IGNORECASE,
)


class Sign(NamedTuple):
    """One change in a card's health."""

    t: float
    severity: Severity
    words: str  # such as "is lost"
    xid: int | None = None
    uncorrected_errors: int = 0


class GpuFault(NamedTuple):
    """The signs that one card gave at about one time, the gravest first."""

    case: Case
    card: DeviceLife
    signs: list[Sign]

    @property
    def severity(self) -> Severity:
        return self.signs[0].severity

    @property
    def t(self) -> float:
        """When it began. An earlier Xid of a program's does not date a fault of the hardware."""
        least = min(self.severity, Severity.CONTAINED)
        return min(sign.t for sign in self.signs if sign.severity >= least)

    @property
    def is_contained(self) -> bool:
        """Whether an Xid says so. The card counts such an error as uncorrected all the same."""
        of_xids = max((sign.severity for sign in self.signs if sign.xid), default=None)
        return of_xids is Severity.CONTAINED and self.severity < Severity.LOST

    @property
    def is_of_any_slice(self) -> bool:
        """Whether it may be another MIG slice's, since each shows the health of the whole board."""
        has_own_sign = any(sign.xid or sign.severity is Severity.LOST for sign in self.signs)
        return self.card.device.uuid.startswith("MIG-") and not has_own_sign

    @property
    def hits_every_process(self) -> bool:
        """Whether it ends all processes on the card.

        Other faults end only the one that meets them.
        """
        return self.severity >= Severity.HARDWARE and not (
            self.is_contained or self.is_of_any_slice
        )

    @property
    def may_be_a_neighbours(self) -> bool:
        return not self.hits_every_process and (self.is_of_any_slice or is_shared(self.card))


def find_faults(case: Case) -> Iterator[GpuFault]:
    for card in own_cards(case):
        bursts: list[list[Sign]] = []
        for sign in sorted(_signs(card), key=lambda sign: sign.t):
            if not bursts or sign.t - bursts[-1][-1].t > _SAME_FAULT_SECONDS:
                bursts.append([])
            bursts[-1].append(sign)
        for signs in bursts:
            yield GpuFault(case, card, sorted(signs, key=lambda sign: -sign.severity))


def unfit_from_the_start(case: Case) -> Iterator[GpuFault]:
    for card in own_cards(case):
        for name, severity in _STATES.items():
            if _was_so_at_first(card, name):
                yield GpuFault(case, card, [Sign(0.0, severity, UNFIT[name])])


def hardware_error(error: JobError) -> str | None:
    """Such as "uncorrectable ECC error", where the error itself blames the hardware."""
    found = _OF_HARDWARE.search(error.fault.error.message)
    return found[0] if found and is_of_a_gpu(error) else None


def is_of_a_gpu(error: JobError) -> bool:
    fault = error.fault
    if fault.signature.name:
        return fault.signature.name == "gpu_error"
    return bool(_OF_A_GPU.search(f"{fault.error.type}: {fault.error.message}"))


def has_led_to(fault: GpuFault, event: TimelineEvent) -> bool:
    """Whether the event by which the job failed can have come of that fault."""
    case, is_hardware = fault.case, fault.severity >= Severity.CONTAINED
    last_t = max(sign.t for sign in fault.signs)
    is_direct = isinstance(event, JobError) and is_of_a_gpu(event)
    is_the_jobs = _is_surely_used(fault) and not fault.may_be_a_neighbours
    is_its_end = is_the_jobs and _is_an_unexplained_end(event)
    if is_hardware:
        is_plausible = is_direct or is_its_end or (is_the_jobs and _is_an_effect(event))
    elif isinstance(event, JobError) and hardware_error(event):
        is_plausible = False
    else:  # a program's fault ends the process that made it
        is_plausible = (is_direct or is_its_end) and event.case.node == case.node
    is_prompt = is_direct or isinstance(event, Stall)
    is_prompt |= is_its_end and not fault.hits_every_process
    patience = UNWINDING_SECONDS if is_prompt else NOTICED_SECONDS["rank"]
    late = _HEALTH_LATE_SECONDS if is_hardware else _XID_LATE_SECONDS
    earliest = case.start_time + fault.t - late - case.interval_seconds
    is_in_time = earliest <= event.time <= case.start_time + last_t + patience
    return is_plausible and is_in_time and not case.made_steps_after(last_t)


def _is_surely_used(fault: GpuFault) -> bool:
    """Whether the job used the card. Where the driver cannot tell, a lone busy card counts."""
    is_alone = len(fault.case.rollup.devices) == 1
    was_busy = bool(fault.card.highest.get("utilisation_ratio"))
    return fault.card.device.used_by_job or (is_alone and was_busy)


def _is_an_unexplained_end(event: TimelineEvent) -> bool:
    is_a_failure = isinstance(event, Death) and event.signal in (None, *CRASHES)
    return is_a_failure or isinstance(event, FailedEnd)


def _is_an_effect(event: TimelineEvent) -> bool:
    if isinstance(event, JobError):
        return event.is_secondary
    return isinstance(event, Stall | Absence | Silence)


def _signs(card: DeviceLife) -> Iterator[Sign]:
    for group in XID_GROUPS:
        numbers = card.traces.get(f"health.last_{group}_xid")
        for t, _ in _rises_from_none(card, f"health.{group}_xids"):
            known = [point for point in numbers.points if point.start <= t] if numbers else []
            if known and (found := xid(number := int(known[-1].high))).severity:
                yield Sign(t, found.severity, f"had Xid {number} ({found.meaning})", number)
    for t, count in _rises(card, "health.uncorrected_errors"):
        words = f"had {counted(count, 'uncorrected memory error')}"
        yield Sign(t, Severity.HARDWARE, words, uncorrected_errors=count)
    for name, severity in _STATES.items():
        for t, _ in _rises_from_none(card, name):
            yield Sign(t, severity, UNFIT[name])


def _rises_from_none(card: DeviceLife, name: str) -> Iterator[tuple[float, int]]:
    """The rises of a metric that may be absent at first, as with an old driver."""
    return _rises(card, name, start=None if _was_so_at_first(card, name) else 0)


def _was_so_at_first(card: DeviceLife, state: str) -> bool:
    """Whether it was above 0 in the card's first reading. A failed remap may be of any age."""
    firsts = {name: each.points[0] for name, each in card.traces.items() if each.points}
    if (first := firsts.get(state)) is None or not first.low:
        return False
    began = min(point.start for name, point in firsts.items() if name.startswith("health."))
    return first.start == began or state == "health.remap_failed"


def _rises(card: DeviceLife, name: str, start: int | None = None) -> Iterator[tuple[float, int]]:
    """When a metric rose, and by how much. Without a `start`, its first reading is no rise."""
    points = trace.points if (trace := card.traces.get(name)) else []
    levels = [(point.start, value) for point in points for value in (point.low, point.high)]
    if start is not None:
        levels.insert(0, (0.0, start))
    for (_, before), (t, after) in itertools.pairwise(levels):
        if after > before:
            yield t, int(after - before)
