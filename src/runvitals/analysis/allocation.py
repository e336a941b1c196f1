"""What an allocation needs to hold all of its runs."""

import itertools

import msgspec

from runvitals.analysis.request import Load, Need, Request, round_up_bytes


def need_of_all(runs: list[Need]) -> Need:
    """The loads of each run, and the sums of those that were on one node at once."""
    loads = sorted((load for run in runs for load in run.loads), key=lambda e: (e.node, e.start))
    sums = []
    for _, on_node in itertools.groupby(loads, lambda load: load.node):
        present: list[Load] = []
        for load in on_node:
            present = [*(each for each in present if each.end > load.start), load]
            if len(present) > 1:
                sums.append(_at_once(present))
    # A step may have asked in other terms than its job.
    grants = sorted((run.grant for run in runs if run.grant), key=lambda grant: grant.is_step)
    return Need(
        grant=next(iter(grants), None),
        loads=loads + sums,
        start=min(run.start for run in runs),
        end=max(run.end for run in runs),
        time_is_a_floor=any(run.time_is_a_floor for run in runs),
    )


def _at_once(loads: list[Load]) -> Load:
    plans, widest = [load.plan for load in loads], min(loads, key=lambda load: load.is_step)
    memory = sum(plan.memory_bytes or 0 for plan in plans)
    counts, granted = [plan.cores or 0 for plan in plans], widest.granted
    cores = sum(counts)
    if granted and widest.is_step:  # nothing tells whether steps share their CPUs and GPUs
        granted = msgspec.structs.replace(granted, cores=None, tasks=None, gpus=None)
    elif granted and granted.cores:  # each count was rounded up, so the sum may be far too many
        cores = min(cores, max(int(granted.cores), *counts))
    plan = Request(
        memory_bytes=round_up_bytes(memory) if memory else None,
        memory_is_a_floor=any(plan.memory_is_a_floor for plan in plans),
        cores=cores or None,
        cores_are_a_floor=any(plan.cores_are_a_floor for plan in plans),
    )
    return widest._replace(plan=plan, granted=granted)
