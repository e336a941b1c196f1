"""Tells apart the commands of one Slurm allocation. Each is a run, with a stream for each task."""

from collections import Counter

from runvitals.core.patterns import lazy_pattern
from runvitals.recording.command import title
from runvitals.recording.stream import Stream

Run = list[Stream]

_NODES = lazy_pattern(r"--(?:nnodes|num[-_]nodes|num[-_]machines)[= ](?!1\b(?!:)|1:1\b)")
_LAUNCHER = lazy_pattern(r"torchrun|torch\.distributed|deepspeed|accelerate|fabric")
_MEETING_PLACE = lazy_pattern(
    r"--(?:rdzv[-_](?:id|endpoint)|master[-_](?:addr|port)|main[-_]process[-_](?:ip|port))[= ](\S+)"
)


def split_runs(streams: list[Stream]) -> list[Run]:
    """`streams` are those of one try of a job, oldest first, and so are the runs."""
    outer_of = _outer_streams(streams)
    outermost = [stream for stream in streams if stream not in outer_of]
    seats = Counter((stream.header.launch, _seat(stream)) for stream in outermost)
    reused = {launch for (launch, _), count in seats.items() if launch and count > 1}
    groups: dict[object, list[Run]] = {}
    run_of: dict[Stream, Run] = {}
    for stream in outermost:
        launch = stream.header.launch
        if stream.header.rank is None and (place := rendezvous(stream)):
            runs = groups.setdefault(place, [])
            run = next((run for run in runs if _meets(stream, run)), None)
        else:
            # A task may run several commands, and other tasks only some of those.
            key = launch, launch in reused and title(stream.header.command)
            runs = groups.setdefault(key, [])
            is_unique = seats[launch, _seat(stream)] == 1
            free = (run for run in runs if is_unique or _seat(stream) not in map(_seat, run))
            # The tasks of one launch belong together however far their nodes' clocks are off.
            run = next((run for run in free if launch or _meets(stream, run)), None)
        if run is None:
            runs.append(run := [])
        run.append(stream)
        run_of[stream] = run
    for inner, outer in outer_of.items():
        run_of[outer].append(inner)
    return list({id(run): run for run in run_of.values()}.values())


def rendezvous(stream: Stream) -> tuple[str, ...] | None:
    """Where its launcher meets those of other nodes, by that launcher's options."""
    commands = (life.process.command for life in stream.rollup.lives.values())
    for line in map(" ".join, [stream.header.command, *commands]):
        if _NODES.search(line) and "$" not in line:  # a shell's own line is not expanded yet
            place = sorted(_MEETING_PLACE.findall(line))
            if place or _LAUNCHER.search(line):  # else `--num-nodes` may be of a graph
                return "rendezvous", *place
    return None


def overlap(earlier: Stream, later: Stream) -> bool:
    if earlier.is_being_written:
        return True
    a, b = earlier.header, later.header
    gap = b.time - a.time
    is_one_boot = a.machine and b.machine and a.machine.boot and a.machine.boot == b.machine.boot
    if is_one_boot and a.monotonic is not None and b.monotonic is not None:
        gap = b.monotonic - a.monotonic
    lasts_until_it = later.is_being_written or -gap <= later.duration_seconds
    return gap <= earlier.duration_seconds and lasts_until_it


def _seat(stream: Stream) -> tuple[str, int | None]:
    """Its node and rank, which no two streams of a run share."""
    return stream.header.node, stream.header.rank


def _meets(stream: Stream, run: Run) -> bool:
    """Whether it overlaps the run, and does not follow one of the run's streams on its node."""
    neighbours = (each for each in run if each.header.node == stream.header.node)
    is_next_try = not all(overlap(each, stream) for each in neighbours)
    return not is_next_try and any(overlap(each, stream) for each in run)


def _outer_streams(streams: list[Stream]) -> dict[Stream, Stream]:
    """Maps each nested stream, as of `record()` under `run`, to the outermost one around it."""
    outer_of: dict[Stream, Stream] = {}
    seen_by: dict[tuple[str, int], list[Stream]] = {}
    for stream in streams:
        node = stream.header.node
        pids = {stream.header.pid, *(life.process.pid for life in stream.rollup.lives.values())}
        others = (other for pid in pids for other in seen_by.get((node, pid), []))
        if outer := next((other for other in others if overlap(other, stream)), None):
            outer_of[stream] = outer_of.get(outer, outer)
        for pid in pids:
            seen_by.setdefault((node, pid), []).append(stream)
    return outer_of
