"""Which of a job's processes account for a trend in its memory."""

from runvitals.analysis.case import Case
from runvitals.analysis.trend import Trend, rate_between
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace

_EXPLAINED = 0.4  # of the growth, by the processes that are named
_BESIDE_THE_FASTEST = 0.25
_LATE_SHARE = 0.4  # of the window
_NEXT_TO_NONE = 0.1  # of a rate


def find_culprits(case: Case, trend: Trend) -> list[Life]:
    """Those that grew fastest. Empty unless they explain enough of the trend."""
    lasting, _ = _lasting_and_short(case, trend)
    rates = [(growth_rate(life, trend), life) for life in lasting if not _has_levelled(life, trend)]
    least = max((rate for rate, _ in rates), default=0) * _BESIDE_THE_FASTEST
    named = [(rate, life) for rate, life in rates if rate > 0 and rate >= least]
    is_explained = sum(rate for rate, _ in named) >= trend.per_second * _EXPLAINED
    return [life for _, life in named] if is_explained else []


def is_held_by_short_lives(case: Case, trend: Trend) -> bool:
    """Whether only processes that come and go hold the rise, as a build's compilers do."""
    lasting, short = _lasting_and_short(case, trend)
    held = sum(life.highest.get("peak_rss_bytes", 0) for life in short)
    others = sum(growth_rate(life, trend) for life in lasting)
    return held >= trend.rise / 2 and others < trend.per_second * _NEXT_TO_NONE


def growth_rate(life: Life, trend: Trend) -> float:
    """Its bytes a second over the whole window, though it may have lived for less."""
    return (_rate_since(life, trend.start, trend) or 0) * _share_lived(life, trend)


def _lasting_and_short(case: Case, trend: Trend) -> tuple[list[Life], list[Life]]:
    """The processes at the window's end. A short life cannot be why memory rose all through it."""
    last = trend.end - trend.seconds / 5
    lasting: list[Life] = []
    short: list[Life] = []
    for life in case.lives:
        if (life.exit_t or last) >= last:
            (lasting if _share_lived(life, trend) >= 0.5 else short).append(life)
    return lasting, short


def _has_levelled(life: Life, trend: Trend) -> bool:
    """Whether it has stopped growing, like a rank that only started up within the window."""
    late = _rate_since(life, trend.end - trend.seconds * _LATE_SHARE, trend)
    return late is not None and abs(late) < growth_rate(life, trend) * _NEXT_TO_NONE


def _rate_since(life: Life, start: float, trend: Trend) -> float | None:
    kib = rate_between(life.traces.get("held_kib") or Trace(), start, trend.end)
    return None if kib is None else kib * 1024


def _share_lived(life: Life, trend: Trend) -> float:
    seconds = min(life.exit_t or trend.end, trend.end) - max(life.process.t, trend.start)
    return max(0, seconds) / trend.seconds
