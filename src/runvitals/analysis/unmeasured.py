"""Keeps the figures of a daemon's client from passing for those of the job."""

from typing import TYPE_CHECKING

import msgspec

from runvitals.analysis.node import NodeSummary
from runvitals.recording.clients import MPIRUN, find_handover
from runvitals.recording.stream import Stream

if TYPE_CHECKING:
    from runvitals.analysis.report import Report

# These tell how the command ended. The rest would judge the client's idleness and few MiB.
_OF_THE_ENDING = ("exception", "killed", "stopped")


class Unmeasured(msgspec.Struct, omit_defaults=True):
    client: str
    reason: str
    advice: str
    is_partial: bool = False  # the figures are real, but only of what ran here


def withhold_figures(report: "Report", streams: list[Stream]) -> None:
    """Where work was handed over, say so in the report, and take out what would mislead."""
    handovers = [each for each in map(find_handover, streams) if each]
    is_whole = len(handovers) == len(streams) and not any(each.is_partial for each in handovers)
    missed = [each for each in handovers if is_whole or not each.is_recorded]
    if not missed:
        return
    client, is_recorded = missed[0].client, missed[0].is_recorded
    advice = "The `runvitals run` there has the figures." if is_recorded else client.advice
    report.unmeasured = Unmeasured(client.name, client.reason, advice, is_partial=not is_whole)
    if is_whole or client is not MPIRUN:  # one host's ranks need what another's do
        report.request = None
    if is_whole:
        report.peak_memory_bytes = report.peak_phase = report.memory_limit_bytes = None
        report.to_see_more = report.stood_at = report.granted = None
        report.nodes = [NodeSummary(node.node) for node in report.nodes]
        report.processes = [type(p)(p.node, p.pid, p.name, p.role) for p in report.processes]
        report.phases = [msgspec.structs.replace(p, peak_memory_bytes=None) for p in report.phases]
        report.findings = [each for each in report.findings if each.kind in _OF_THE_ENDING]
