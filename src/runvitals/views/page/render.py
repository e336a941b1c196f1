"""The HTML report: one file, which needs no network."""

import itertools
import shlex
import time
from importlib import resources

import jinja2
import msgspec
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from runvitals.analysis.outcome import FAILURES
from runvitals.analysis.report import Report
from runvitals.core.text import printable
from runvitals.core.units import counted
from runvitals.views import summary
from runvitals.views.attempt import Attempt
from runvitals.views.page.charts import build_charts
from runvitals.views.page.panels import PANELS
from runvitals.views.summary_tables import node_table, process_table
from runvitals.views.tracebacks import tracebacks

_PROCESSES_SHOWN = 100


def render_page(attempt: Attempt) -> str:
    report = attempt.report
    samples = max((stream.rollup.samples for stream in attempt.streams), default=0)
    is_a_client = report.unmeasured is not None and not report.unmeasured.is_partial
    charts = build_charts(attempt) if samples > 1 and not is_a_client else {}
    shown = {chart["title"] for view in charts.get("views", []) for chart in view["charts"]}
    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.from_string(_asset("page.html")).render(
        report=report,
        paragraphs=_paragraphs,
        tracebacks=tracebacks,
        verdict=_verdict(report),
        headline=summary.headline(report),
        command=shlex.join(report.command or []).split("\n"),
        started=time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(report.start_time or 0)),
        figures={label: lines for label, lines in summary.figures(report).items() if lines},
        tables={"Nodes": node_table(report), "Processes": process_table(report, _PROCESSES_SHOWN)},
        survivors=summary.survivor_lines(report),
        record=summary.record_lines(report, attempt.folder),
        samples=samples,
        is_a_client=is_a_client,
        style=Markup(_asset("page.css")),
        # With every `<` escaped, no text in the JSON can close the script element.
        data=charts and Markup(msgspec.json.encode(charts).decode().replace("<", "\\u003c")),
        uncharted=[panel for panel in PANELS if panel.if_absent and panel.title not in shown],
        scripts=[Markup(get_plotlyjs()), Markup(_asset("page.js"))] if charts else [],
    )


def _verdict(report: Report) -> tuple[str, str]:
    """A CSS class, and the words to show in it."""
    count = sum(finding.severity == "problem" for finding in report.findings)
    problems = f"{counted(count, 'problem')} found" if count else "no problem found"
    kind = report.outcome.kind
    state = {"ok": "Finished", "running": "Running", "cut_off": "Cut off", "ended": "Ended"}
    if kind in FAILURES:
        causes = [kind, *(each.kind for each in report.findings if each.evidence.get("certain"))]
        return "bad", "Out of memory" if "oom_kill" in causes else "Failed"
    if report.peak_memory_bytes is None and not count:
        return "plain", state[kind]
    return "warn" if count else "good" if kind == "ok" else "plain", f"{state[kind]}, {problems}"


def _paragraphs(details: list[str]) -> list[tuple[bool, list[str]]]:
    """Runs of details, and whether each is of indented lines, which keep their layout."""
    runs = itertools.groupby(details, lambda detail: detail.startswith("  "))
    return [(is_code, [detail.removeprefix("  ") for detail in run]) for is_code, run in runs]


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")
