"""The HTML report: one file, which needs no network."""

import itertools
import shlex
import time
from importlib import resources

import jinja2
import msgspec
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from runvitals.analysis.findings import without_repeats
from runvitals.analysis.outcome import FAILURES
from runvitals.analysis.report import Report
from runvitals.core.text import printable
from runvitals.core.units import counted, duration, short_duration
from runvitals.views import summary, summary_figures
from runvitals.views.attempt import Attempt
from runvitals.views.page.charts import build_charts
from runvitals.views.page.marks import Json
from runvitals.views.page.panels import PANELS
from runvitals.views.page.tables import phase_table, tables_below
from runvitals.views.tracebacks import tracebacks

_FEW_SAMPLES = 4  # with more, what they show of the host is worth a chart even without the job
_SCRIPTS = "common", "numbers", "series", "findings", "chart", "legend", "events", "cursor", "page"


def render_page(attempt: Attempt, *, may_fork: bool = False) -> str:
    """Forks use every core, but are not safe in a program that may have threads."""
    report = attempt.report
    samples = max((stream.rollup.samples for stream in attempt.streams), default=0)
    is_a_client = report.unmeasured is not None and not report.unmeasured.is_partial
    charts = build_charts(attempt, may_fork=may_fork) if samples and not is_a_client else {}
    of_the_job = charts.get("samples", 0)
    if of_the_job < 2 and samples <= _FEW_SAMPLES:
        charts = {}
    shown = {chart["title"] for view in charts.get("views", []) for chart in view["charts"]}
    figures = summary_figures.figures(report)
    figures.pop("Time", None)  # the head and the table of phases have that
    return render(
        "page.html",
        charts,
        report=report,
        findings=list(without_repeats(report.findings)),
        paragraphs=_paragraphs,
        tracebacks=tracebacks,
        verdict=_verdict(report),
        headline=summary.headline(report),
        command=shlex.join(report.command or []).split("\n"),
        facts=_facts(report),
        phases=phase_table(report),
        figures={label: lines for label, lines in figures.items() if lines},
        tables=tables_below(report, charts),
        survivors=summary.survivor_lines(report),
        record=summary.record_lines(report, attempt.folder),
        why_no_chart=_why_no_chart(attempt, of_the_job),
        is_a_client=is_a_client,
        uncharted=[panel for panel in PANELS if panel.if_absent and panel.title not in shown],
    )


def render(template: str, charts: Json, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(
        **values,
        style=Markup(_asset("page.css")),
        # With every `<` escaped, no text in the JSON can close the script element.
        data=charts and Markup(msgspec.json.encode(charts).decode().replace("<", "\\u003c")),
        scripts=[Markup(get_plotlyjs()), Markup(script())] if charts else [],
    )


def script() -> str:
    parts = "\n".join(_asset(f"scripts/{name}.js") for name in _SCRIPTS)
    return f'"use strict";\n(() => {{\n{parts}}})();'


def _facts(report: Report) -> dict[str, str | None]:
    start, rate = report.start_time, report.steps_per_second or 0
    return {
        "Started": time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(start)) if start else None,
        "Folder": report.working_folder,
        "Commit": report.commit,
        "Steps a second": f"{float(f'{rate:.3g}'):g}" if rate >= 1 else None,
        "Time per step": short_duration(1 / rate) if 0 < rate < 1 else None,
    }


def _why_no_chart(attempt: Attempt, samples: int) -> str:
    held = "only one sample" if samples else "no samples"
    text = f"This recording holds {held} of the job, and a chart takes two."
    if not attempt.streams:
        return text
    report, interval = attempt.report, attempt.streams[0].header.interval_seconds
    if report.outcome.kind == "running":
        return f"{text} Make the report again once it has run for longer."
    if report.unsampled_seconds:
        return f"{text} The recorder started {duration(report.unsampled_seconds)} late."
    text += f" It covers {duration(report.duration_seconds)}, with a sample every {interval:g} s."
    return text + " A shorter --interval gives more." * bool(samples)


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
