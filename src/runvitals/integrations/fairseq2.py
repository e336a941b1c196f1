"""The fairseq2 extension, which it finds through an entry point in every program that uses it.

A metric recorder of ours runs before fairseq2's own, and adds the host's figures to what they get.
That leaves its CUDA tracker as it is, and needs only public hooks.
"""

import functools
import os
import re
from collections.abc import Callable
from typing import Any

from runvitals.core.errors import reason_for
from runvitals.core.warn import warn_once
from runvitals.injob.guard import guarded
from runvitals.injob.marks import mark

VARIABLE = "RUNVITALS_FAIRSEQ2"

_OFF, _ON = ("0", "off", "false", "no"), ("", "1", "on", "true", "yes")
_RESET_PEAKS = "reset-peaks"
_FIRST_PRIORITY = 930  # ours are listed after fairseq2's device memory
_THEIR_CPU_KEY = "runvitals: the recipe's own cpu tracker"
# The name that is shown and stored, the formatter, and whether the console has it.
_DESCRIPTORS = {
    "job_memory_used_bytes": ("Job Memory", "format_as_byte_size", True),
    "job_memory_limit_bytes": ("Job Memory Limit", "format_as_byte_size", True),
    "job_memory_headroom_bytes": ("Job Memory Headroom", "format_as_byte_size", True),
    "peak_memory_rss_bytes": ("Peak Process Memory", "format_as_byte_size", True),
    "peak_memory_vms_bytes": ("Peak Process Address Space", "format_as_byte_size", False),
    "memory_percent": ("Process Share of Host Memory (%)", "format_as_float", False),
    "cpu_percent": ("Process CPU (%)", "format_as_int", True),
    "num_threads": ("Process Threads", "format_as_int", False),
    "load_average_1m": ("Load Average (1 min)", "format_as_float", False),
    "load_average_5m": ("Load Average (5 min)", "format_as_float", False),
    "load_average_15m": ("Load Average (15 min)", "format_as_float", False),
}


def register(container: Any) -> None:
    setting = os.environ.get(VARIABLE, "").strip().lower().replace("_", "-")
    if setting in _OFF:
        return
    if setting not in (*_ON, _RESET_PEAKS):
        warn_once(VARIABLE, f"{VARIABLE} is 0, 1 or {_RESET_PEAKS}; {setting!r} is taken for 1")
    try:
        _register(container, reset_peaks=setting == _RESET_PEAKS)
    except Exception as error:
        problem = f"this fairseq2 is not laid out as 0.5 to 0.8 are ({reason_for(error)})"
        warn_once("fairseq2", f"{problem}, so it gets no figures; {VARIABLE}=0 silences this")


def _register(container: Any, *, reset_peaks: bool) -> None:
    import fairseq2
    from fairseq2 import metrics
    from fairseq2.metrics.recorders import MetricDescriptor, MetricRecorder

    # Look everything up before registering anything, so that a failure leaves nothing behind.
    collection = container.collection
    release = tuple(map(int, re.findall(r"\d+", fairseq2.__version__)[:2]))
    descriptors = [
        MetricDescriptor(key, name, priority, getattr(metrics, formatter), log=is_shown)
        for priority, (key, (name, formatter, is_shown)) in enumerate(
            _DESCRIPTORS.items(), _FIRST_PRIORITY
        )
    ]
    recorder = type("RunvitalsRecorder", (_MetricRecorder, MetricRecorder), {})
    if recorder.__abstractmethods__:  # type: ignore[attr-defined]
        raise TypeError("its MetricRecorder has other methods")

    if release < (0, 7):  # later ones claim the key themselves, and crash if it is taken
        _allow_cpus(container)
    for descriptor in descriptors:
        collection.register_instance(MetricDescriptor, descriptor)
    collection.register(MetricRecorder, lambda _: recorder(reset_peaks), singleton=True)


class _MetricRecorder:
    """fairseq2 makes one only for a recipe, and only on rank 0."""

    @guarded
    def __init__(self, reset_peaks: bool) -> None:
        from runvitals.injob.trackers.cpu import CpuTracker
        from runvitals.injob.trackers.readers import current_readers

        self._tracker = CpuTracker(reset_peaks=reset_peaks)
        self._tracker.reset()
        current_readers().background.await_first()

    @guarded
    def record_metric_values(self, category: str, values: Any, step_nr: int | None = None) -> None:
        mark(step_nr)
        for key, value in self._tracker.get_stats().items():
            values.setdefault(key, value)
        self._tracker.reset()

    def close(self) -> None:
        """There is nothing to close."""


def _allow_cpus(container: Any) -> None:
    """Before 0.7 a recipe on CPUs fails for want of a tracker, unless it brings its own."""
    from fairseq2.utils.device_stat import NOOP_DEVICE_STAT_TRACKER, DeviceStatTracker

    def provide(resolver: Any) -> Any:
        theirs = resolver.resolve_optional(DeviceStatTracker, key=_THEIR_CPU_KEY)
        return NOOP_DEVICE_STAT_TRACKER if theirs is None else theirs

    # Registering a key twice is an error, so the recipe's own tracker goes under another key.
    def rerouted(register: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(register)
        def call(kls: type, *arguments: Any, key: object = None, **options: Any) -> None:
            is_claim = kls is DeviceStatTracker and key == "cpu"
            register(kls, *arguments, key=_THEIR_CPU_KEY if is_claim else key, **options)

        return call

    if "cpu" not in container.iter_keys(DeviceStatTracker):  # else another extension has added one
        container.register(DeviceStatTracker, provide, key="cpu")
        for name in ("register", "register_type", "register_instance"):
            setattr(container, name, rerouted(getattr(container, name)))
