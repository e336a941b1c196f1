"""Groups the streams of a folder into attempts, which are the tries of a job, and their runs."""

import itertools

from runvitals.recording.clients import find_handover
from runvitals.recording.command import title
from runvitals.recording.runs import Run, overlap, split_runs
from runvitals.recording.stream import Stream


def group_attempts(streams: list[Stream]) -> list[list[Run]]:
    """Oldest first, even if the clock was set back in between. Most have a single run."""
    is_numbered = all(stream.header.sequence for stream in streams)
    order = sorted(streams, key=lambda s: (is_numbered and s.header.sequence, s.header.time))
    tries: list[list[Stream]] = []
    by_run: dict[str | None, list[Stream]] = {}
    for stream in _without_superseded(order):
        run = stream.header.run
        attempt = (run and by_run.get(run)) or (tries[-1] if tries else [])
        if not _belongs(stream, attempt):
            tries.append(attempt := [])
        attempt.append(stream)
        by_run[run] = attempt
    attempts: list[list[Run]] = []
    for each in tries:
        runs = split_runs(each) if any(stream.header.job for stream in each) else [each]
        attempts += [[run] for run in runs] if _are_retries(runs) else [runs]
    return attempts


def _without_superseded(streams: list[Stream]) -> list[Stream]:
    """Drops the outer stream of `runvitals run -- srun runvitals run -- ...`, which saw no work."""
    handovers = {stream: find_handover(stream) for stream in streams}
    working = [stream for stream in streams if not handovers[stream]]

    def is_superseded(stream: Stream) -> bool:
        handover = handovers[stream]
        if not handover or handover.is_partial or not handover.is_recorded:
            return False
        inner = [each for each in working if overlap(stream, each)]
        return bool(inner) and (not stream.ended_badly or any(each.ended_badly for each in inner))

    return [stream for stream in streams if not is_superseded(stream)]


def _belongs(stream: Stream, attempt: list[Stream]) -> bool:
    header = stream.header
    if header.run and all(each.header.run not in (None, header.run) for each in attempt):
        return False
    if header.job and any(each.header.run == header.run for each in attempt):
        return True
    if any(overlap(each, stream) for each in attempt):
        return True
    # Another rank of the same launch belongs to it however far its node's clock is off.
    launch = header.run, header.launch
    ranks = [s.header.rank for s in attempt if (s.header.run, s.header.launch) == launch]
    return header.launch is not None and bool(ranks) and header.rank not in [*ranks, None]


def _are_retries(runs: list[Run]) -> bool:
    """Whether one program was run again and again into a folder that the user chose.

    Each such run is an attempt of its own, under Slurm as elsewhere.
    """
    firsts = [run[0] for run in runs]
    return (
        all(stream.header.is_named for stream in firsts)
        and len({(each.header.name, title(each.header.command)) for each in firsts}) == 1
        and not any(itertools.starmap(overlap, itertools.pairwise(firsts)))
    )
