"""Numbers as people read them. An unknown one is a dash, never 0."""

import math

UNKNOWN = "-"


def size(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if abs(count) < 1023.5:
            return f"{count:.{int(unit != 'B' and abs(count) < 99.95)}f} {unit}"
        count /= 1024
    return f"{count:.1f} PiB"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    whole = round(seconds)
    if whole < 120:
        return f"{whole} s"
    if whole < 3600:
        return f"{whole // 60} min {whole % 60} s"
    if whole < 48 * 3600:
        return f"{whole // 3600} h {whole % 3600 // 60} min"
    return f"{whole // 86400} d {whole % 86400 // 3600} h"


def slurm_time(seconds: float) -> str:
    """As `--time` takes it, rounded up to a minute."""
    days, minutes = divmod(math.ceil(seconds / 60), 24 * 60)
    return f"{days}-" * bool(days) + f"{minutes // 60:02}:{minutes % 60:02}:00"


def short_duration(seconds: float) -> str:
    """For what may take far less than a second, as a step does."""
    if not 0 < seconds < 99.95:
        return duration(seconds)
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def percent(ratio: float | None) -> str:
    if ratio is None:
        return UNKNOWN
    return "<1%" if 0 < ratio < 0.005 else f"{ratio:.0%}"


def energy(joules: float) -> str:
    if joules < 360:
        return f"{joules:.{int(joules < 9.95)}f} J"
    hours = joules / 3600
    return f"{hours:.{int(hours < 99.95)}f} Wh" if hours < 999.5 else f"{hours / 1000:.1f} kWh"


def decimal(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.2f}".rstrip("0").rstrip(".")


def counted(count: float, noun: str) -> str:
    return f"{decimal(count)} {noun if decimal(count) == '1' else noun + 's'}"


def rank_ranges(ranks: list[int], at_most: int = 8) -> str:
    """Such as "0-3, 8". Ranges beyond `at_most` are replaced by "..."."""
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and runs[-1][-1] == rank - 1:
            runs[-1][1:] = [rank]
        else:
            runs.append([rank])
    shown = ["-".join(map(str, run)) for run in runs[:at_most]]
    return ", ".join(shown + ["..."] * (len(runs) > at_most))


def by_unit(name: str, value: float | None) -> str:
    """A metric's value, by the unit that its name ends in."""
    if value is None:
        return UNKNOWN
    if name.endswith("_bytes_per_second"):
        return f"{size(value)}/s"
    if name.endswith("_bytes"):
        return size(value)
    if name.endswith("_seconds"):
        return duration(value)
    if name.endswith("_watts"):
        return f"{value:.{int(value < 9.95)}f} W"
    if name.endswith("_celsius"):
        return f"{value:.0f} C"
    return percent(value) if name.endswith("_ratio") else decimal(value)
