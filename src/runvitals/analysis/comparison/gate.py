"""`compare --max-increase`: whether memory, GPU memory or time rose by more than is allowed."""

from collections.abc import Iterator

from runvitals.analysis.checks import Judgement, checked_peak, why_incomplete
from runvitals.analysis.comparison import wording
from runvitals.analysis.comparison.figures import IN_COMMON
from runvitals.analysis.comparison.history import RunHistory
from runvitals.analysis.comparison.noise import Change
from runvitals.analysis.comparison.result import Comparison
from runvitals.analysis.outcome import FAILURES

# Of each, the first figure that both runs have is judged.
_MEMORY = "peak_unreclaimable_bytes", "peak_memory_bytes"
_GPU_MEMORY = "peak_gpu_memory_bytes", "peak_gpu_reserved_bytes", "peak_gpu_used_bytes"


def judge_increases(
    comparison: Comparison, before: RunHistory, after: RunHistory, allowed: float
) -> Iterator[Judgement]:
    """A failed or incomplete run cannot pass. It can still fail, if BEFORE is complete."""
    reasons = {"before": _why_unfit(before), "after": _why_unfit(after)}
    for (side, why), run in zip(reasons.items(), (before, after), strict=True):
        if why:
            yield Judgement("doubt", f"cannot check the run {side} ({run.folder}): {why}")
    if not reasons["before"]:
        found = _judgements(comparison, before, after, allowed)
        yield from (each for each in found if each.result == "fail" or not reasons["after"])


def _judgements(
    comparison: Comparison, before: RunHistory, after: RunHistory, allowed: float
) -> Iterator[Judgement]:
    figures = {each.figure: each for each in comparison.changes + comparison.other_figures}
    devices = (
        each for run in (before, after) for node in run.report.nodes for each in node.devices
    )
    # A unified device's memory is the host's, so it need have no figure of its own.
    has_gpus = any(not each.unified for each in devices) or bool(figures.keys() & _GPU_MEMORY)
    for names in [_MEMORY, *[_GPU_MEMORY] * has_gpus, _times(figures, before, after)]:
        for change in _chosen(figures, names):
            judgement = _judge(change, allowed)
            if judgement.result == "pass" and names is _MEMORY:
                judgement = _doubt_of_bounds(before, after, allowed) or judgement
            yield judgement


def _chosen(figures: dict[str, Change], names: tuple[str, ...]) -> list[Change]:
    """If a run's length may explain its peak, the peak of the steps in common is judged."""
    known = [figures[name] for name in names if name in figures]
    missing = Change(figure=names[0], verdict="unknown")
    whole = min(known, key=lambda each: each.verdict == "unknown", default=missing)
    common = figures.get(IN_COMMON + whole.figure)
    if common is None or common.verdict == "unknown":
        return [whole]
    return [common] if whole.verdict == "unequal_length" else [whole, common]


def _times(figures: dict[str, Change], before: RunHistory, after: RunHistory) -> tuple[str, ...]:
    """The duration stands in for steps that are unmarked or too few, if the work was the same."""
    step = figures.get("step_seconds")
    has_lost_its_steps = before.report.step is not None and after.report.step is None
    is_of_equal_work = before.report.step == after.report.step or before.report.step is None
    if has_lost_its_steps or (step and step.noise is not None) or not is_of_equal_work:
        return ("step_seconds",)
    return ("duration_seconds",)


def _judge(change: Change, allowed: float) -> Judgement:
    what, limit = wording.label(change), f"the {allowed * 100:g}% allowed"
    if change.before is None or change.after is None:
        need = "; each run must mark steps for at least two samples" * (
            change.figure == "step_seconds"
        )
        return Judgement("doubt", f"cannot check {what}: {wording.both(change)}{need}")
    text = f"{what}: " + ", ".join(filter(None, [wording.both(change), wording.relative(change)]))
    if change.verdict == "unequal_length":
        longer = "after" if change.after > change.before else "before"
        why = f"the run {longer} did more work, and their steps in common give no figure"
        return Judgement("doubt", f"cannot check {text}: {why}")
    if change.after <= change.before * (1 + allowed + 1e-9):
        return Judgement("pass", f"{text}, within {limit}")
    if change.verdict == "higher":
        return Judgement("fail", f"{text}, over {limit}")
    if change.verdict == "same":
        return Judgement("pass", f"{text}, within the noise of {wording.noise(change)}")
    why = "too short" if change.noise is None else "too uncertain"
    return Judgement("doubt", f"cannot check {text}: the runs are {why} to tell it from noise")


def _doubt_of_bounds(before: RunHistory, after: RunHistory, allowed: float) -> Judgement | None:
    if not any(n.peak_memory_is_uncertain for run in (before, after) for n in run.report.nodes):
        return None
    least = max((checked_peak(node)[0] for node in before.report.nodes), default=0)
    most = max((checked_peak(node)[2] for node in after.report.nodes), default=0)
    rise = most / max(least, 1) - 1
    text = f"cannot check peak memory: its bounds allow for a rise of {rise:.0%}"
    return Judgement("doubt", text) if most > least * (1 + allowed) else None


def _why_unfit(run: RunHistory) -> str | None:
    report = run.report
    if report.outcome.kind in FAILURES:
        return "it failed"
    if report.outcome.kind == "ended":
        return "its end was not seen"
    if report.runs and not run.is_chosen:
        return f"it has {len(report.runs)} runs; name one, as in {run.folder}:{report.run}"
    return why_incomplete(report, needs_figures=True)
