"""Pure functions from a recording to what it means.

Start at `report.py`, which goes through these stages:

1. `case.py` wraps each stream, which is what one recorder wrote. A `t` counts from the start of its
   own stream, and a `time` is on the clock that all streams share.
2. `timeline.py` gathers the `events.py` of all streams, from `deaths.py`, `errors.py`, `stall.py`,
   `stops.py` and `absence.py`. `death_blame.py` and `error_blame.py` tell which could be fatal.
3. `failure.py` chooses the event that the job failed of, and `incidents.py` groups the rest.
4. Each of `rules/` drafts findings, and `findings.py` leaves one problem for each cause.
5. `node.py` sums up each node, and `need.py` and `request.py` say what to ask for next time.

A hang is judged from stacks: by `standing.py` for one process, `stack_groups.py` for those that are
alike, and `hang.py` for the job. Most other files measure or word something for a few rules.
"""
