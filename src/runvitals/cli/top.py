"""Show this machine and its live runs, a job, a recording or a cluster, live."""

import argparse
import os
from typing import TYPE_CHECKING

from runvitals.cli.cluster_arguments import (
    add_cluster_arguments,
    age_notes,
    names_a_cluster,
    read_cluster,
)
from runvitals.cli.common import ranged, suggesting_pid
from runvitals.cli.say import say
from runvitals.core.errors import InputError, missing_extra

if TYPE_CHECKING:
    from runvitals.views.top.model import DataSource

_LOCAL_SECONDS, _CLUSTER_SECONDS, _SERVER_SECONDS = 1, 2, 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "a folder, name or job id; .runvitals is the latest run"
    add("folder", nargs="?", metavar="FOLDER", help=about)
    add("--pid", type=int, help="the job's main process")
    of_a_cluster = f"{_CLUSTER_SECONDS} for a cluster, {_SERVER_SECONDS} through Prometheus or Ray"
    about = f"time between readings (default: {_LOCAL_SECONDS}; {of_a_cluster})"
    add("--interval", type=ranged(float, 0.1, 3600), metavar="SECONDS", help=about)
    add_cluster_arguments(parser)


def main(options: argparse.Namespace) -> int:
    from runvitals.views.top.layout import print_once

    if not (os.isatty(0) and os.isatty(1)) or os.getenv("TERM") == "dumb":
        print_once(_source(options, once=True).read())
        return 0
    source = _source(options, once=False)
    try:
        from runvitals.views.top.app import show
    except ModuleNotFoundError as error:
        raise missing_extra(error, "ui") from None
    return show(source, say)


def _source(options: argparse.Namespace, *, once: bool) -> "DataSource":
    from runvitals.recording.load import locate
    from runvitals.views.top.overview import OverviewSource
    from runvitals.views.top.polled import ClusterSource
    from runvitals.views.top.recorded import RecordingSource
    from runvitals.views.top.sampled import MachineSource

    named = {
        "a folder": options.folder is not None,
        "--pid": options.pid is not None,
        "a cluster": names_a_cluster(options),
    }
    if len(given := [name for name in named if named[name]]) > 1:
        raise InputError(f"top shows one thing at a time, not {' and '.join(given)}")
    if named["a cluster"]:
        usual = _SERVER_SECONDS if options.ray or options.prometheus else _CLUSTER_SECONDS
        return ClusterSource(
            lambda: (read_cluster(options, may_exit=once), age_notes(options)),
            options.interval or usual,
        )
    if options.folder is not None:
        with suggesting_pid():
            folder, _, run = locate(options.folder)
        return RecordingSource(folder, options.interval or _LOCAL_SECONDS, run)
    machine = MachineSource(options.pid, options.interval or _LOCAL_SECONDS, once=once)
    return OverviewSource(machine, once=once) if options.pid is None else machine
