"""Every metric of a device, declared once."""

from runvitals.core.metric import counter, gauge

_NO_TORCH = "the job has given no torch figures for it"
_ALLOCATOR = {
    "active_bytes": gauge("Device memory in torch tensors, summed over the job's processes."),
    "reserved_bytes": gauge("Device memory in the job's torch tensors and torch's cache."),
    "peak_active_bytes": gauge("Peak device memory in tensors since torch's last reset."),
    "peak_reserved_bytes": gauge("Peak device memory reserved since torch's last reset."),
    "fragmentation_ratio": gauge("Share of torch's device memory trapped in split blocks."),
    "retries": counter("Times that torch emptied the device's cache to find room."),
    "ooms": counter("Times that torch ran out of memory on the device."),
}
_XIDS = {
    "program": "that a program usually causes (13, 31, 43)",
    "hardware": "that show a fault of the hardware or firmware",
    "other": "that are harmless, or of no known cause",
}
_HEALTH = {
    "lost": gauge("1 while the driver cannot reach the device."),
    "reset_required": gauge("1 while the device needs a reset."),
    "reboot_required": gauge("1 while the device needs its node to be rebooted."),
    "uncorrected_errors": counter("Memory errors that the device could not correct, in its life."),
    "remap_pending": gauge("1 while the device waits for a reset to replace a row of its memory."),
    "remap_failed": gauge("1 if the device has ever failed to replace a row of its memory."),
    **{
        f"{group}_xids": counter(
            f"Xid errors of the device {which}, since runvitals began to read it.",
            absent="NVIDIA's Xid errors are counted from the second reading on",
        )
        for group, which in _XIDS.items()
    },
    **{
        f"last_{group}_xid": gauge(
            f"Number of the device's latest Xid error among all {which}; the gravest, if several "
            "came between two samples.",
            absent="none has been seen",
        )
        for group, which in _XIDS.items()
    },
}
DEVICE_METRICS = {
    "memory.total_bytes": gauge("The device's memory; for a unified device, the host's RAM."),
    "memory.used_bytes": gauge("Device memory in use by all processes; if unified, the host's."),
    "memory.free_bytes": gauge("Device memory that can be allocated; if unified, the host's."),
    "memory.limit_bytes": gauge(
        "The most of the host's memory that a unified device should take: Metal's recommended "
        "working set, or what an integrated AMD GPU may borrow.",
        absent="no limit below its total is known",
    ),
    "memory.job_bytes": gauge("Device memory that the job holds, CUDA's contexts included."),
    "memory.utilisation_ratio": gauge("Share of time that device memory was read or written."),
    "utilisation_ratio": gauge(
        "Share of the last moments in which the device ran anything, for any process; not how "
        "much of the chip was at work. With macmon before 0.8, it is `scaled_utilisation_ratio`."
    ),
    "scaled_utilisation_ratio": gauge(
        "Share of time that the device was busy, times its clock as a share of the highest.",
        absent="only macmon reports it",
    ),
    "power_watts": gauge("Power that the whole device draws."),
    "power_limit_watts": gauge("The most power that the device may draw."),
    "energy_joules": counter("Energy that the device has drawn since its driver was loaded."),
    "temperature_celsius": gauge("Temperature of the device's chip."),
    "throttled.power_cap": gauge("1 while the power cap slows the device, as is usual at load."),
    "throttled.thermal": gauge("1 while heat slows the device."),
    "throttled.hardware": gauge("1 while the board slows the device, for heat or weak power."),
    "throttled.setting": gauge("1 while a clock setting slows the device."),
    **{f"health.{name}": each for name, each in _HEALTH.items()},
    **{f"allocator.{name}": each._replace(absent=_NO_TORCH) for name, each in _ALLOCATOR.items()},
}
