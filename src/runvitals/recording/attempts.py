"""Groups the streams of a folder into attempts: those of the nodes and ranks of one try."""

from runvitals.recording.stream import Stream


def group_attempts(streams: list[Stream]) -> list[list[Stream]]:
    """Oldest first, even if the clock was set back in between."""
    is_numbered = all(stream.header.sequence for stream in streams)
    order = sorted(streams, key=lambda s: (is_numbered and s.header.sequence, s.header.time))
    attempts: list[list[Stream]] = []
    by_run: dict[str | None, list[Stream]] = {}
    for stream in order:
        run = stream.header.run
        attempt = (run and by_run.get(run)) or (attempts[-1] if attempts else [])
        if not _belongs(stream, attempt):
            attempts.append(attempt := [])
        attempt.append(stream)
        by_run[run] = attempt
    return attempts


def _belongs(stream: Stream, attempt: list[Stream]) -> bool:
    header = stream.header
    if header.run and all(each.header.run not in (None, header.run) for each in attempt):
        return False
    if any(_overlap(each, stream) for each in attempt):
        return True
    # Another rank of the same launch belongs to it however far its node's clock is off.
    launch = header.run, header.launch
    ranks = [s.header.rank for s in attempt if (s.header.run, s.header.launch) == launch]
    return header.launch is not None and bool(ranks) and header.rank not in [*ranks, None]


def _overlap(earlier: Stream, later: Stream) -> bool:
    if earlier.is_being_written:
        return True
    a, b = earlier.header, later.header
    gap = b.time - a.time
    is_one_boot = a.machine and b.machine and a.machine.boot and a.machine.boot == b.machine.boot
    if is_one_boot and a.monotonic is not None and b.monotonic is not None:
        gap = b.monotonic - a.monotonic
    lasts_until_it = later.is_being_written or -gap <= later.duration_seconds
    return gap <= earlier.duration_seconds and lasts_until_it
