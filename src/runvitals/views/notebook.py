"""A recording as HTML for a notebook: its summary with one chart, or the whole page."""

import html

from runvitals.core.errors import missing_extra
from runvitals.core.text import printable
from runvitals.core.units import duration, size
from runvitals.recording.stream import Stream
from runvitals.views.attempt import Attempt
from runvitals.views.runs import attempt_summary

# The page has styles and scripts of its own, and is given no way into the notebook.
_FRAME = (
    '<iframe sandbox="allow-scripts" title="runvitals report" srcdoc="{}" '
    'style="width: 100%; height: {}px; border: 0; resize: vertical"></iframe>'
)
# Text takes the notebook's own colour, and the two others can be seen on light and on dark.
_CHART = """\
<svg viewBox="0 0 {width} {bottom}" width="{width}" style="max-width: 100%" role="img" \
aria-label="{title}" font-family="sans-serif" font-size="12" fill="currentColor">\
<text y="12">{title}</text><text x="{width}" y="12" text-anchor="end">{top}</text>\
<g transform="translate(0 20)"><path d="M0 0H{width}" stroke="{colour}" stroke-dasharray="4 3"/>\
<path d="{area}" fill="#3b82f6" fill-opacity="0.4" stroke="#3b82f6"/></g>\
<text y="{axis}">0 s</text><text x="{width}" y="{axis}" text-anchor="end">{end}</text></svg>"""
_WIDTH, _HEIGHT = 640, 80
_LIMIT_SHOWN_FROM = 0.5  # of it in use; a limit further off would flatten the chart
_HINT = "<code>.page()</code> shows every chart here, and <code>runvitals report --html FILE</code>"


class Page:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def __repr__(self) -> str:
        return attempt_summary(self._attempt).rstrip()

    def _repr_html_(self) -> str:
        try:
            from runvitals.views.page.render import render_page
        except ModuleNotFoundError as error:
            return (
                f"<pre>{html.escape(repr(self))}\n\nFor charts, {missing_extra(error, 'ui')}</pre>"
            )
        page = render_page(self._attempt)
        return _FRAME.format(html.escape(page), 900 if "<script" in page else 450)


def overview(attempt: Attempt) -> str:
    """It is made from roll-ups alone, so a long run is as quick and as small as a short one."""
    chart, streams = "", attempt.streams
    charted = [stream for stream in streams if len(stream.rollup.bucket_peaks) > 1]
    if charted and attempt.report.peak_memory_bytes:
        largest = max(charted, key=lambda stream: max(stream.rollup.bucket_peaks.values()))
        node, rank = largest.header.node, largest.header.rank
        whose = f" of rank {rank}" * (rank is not None) + f" on {node}, the largest"
        run = f" in run {attempt.report.run}" * bool(attempt.report.run)
        chart = _chart(largest, "Memory" + run + whose * (len(streams) > 1))
    text = html.escape(attempt_summary(attempt))
    summary = f'<pre style="white-space: pre-wrap">{text}</pre>'
    return f'<div>{summary}{chart}<p style="opacity: 0.7">{_HINT} saves them.</p></div>'


def _chart(stream: Stream, title: str) -> str:
    rollup = stream.rollup
    peaks = sorted(rollup.bucket_peaks.items())
    highest, limit = max(peak for _, peak in peaks) or 1, rollup.last("job.memory.limit_bytes")
    is_near = limit is not None and _LIMIT_SHOWN_FROM * limit <= highest <= limit
    top = limit if limit and is_near else highest
    # A peak is the highest since the sample before, so it holds for the stretch that it ends.
    stretches = (
        f"V{_HEIGHT * (1 - peak / top):.1f}H{_WIDTH * (bucket + 1) / (peaks[-1][0] + 1):.1f}"
        for bucket, peak in peaks
    )
    return _CHART.format(
        title=html.escape(printable(title)),
        top="limit " * is_near + size(top),
        colour="#ef4444" if is_near else "gray",
        area=f"M0 {_HEIGHT}{''.join(stretches)}V{_HEIGHT}Z",
        end=duration(stream.duration_seconds),
        width=_WIDTH,
        axis=_HEIGHT + 35,
        bottom=_HEIGHT + 40,
    )
