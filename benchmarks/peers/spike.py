"""Whether each monitor sees a 30 ms spike."""

import random
import statistics
import time

from jobs.spike import SPIKE_BYTES, spike
from trial import Trial


def measure(entrant):
    with Trial(entrant, "spike") as trial:
        time.sleep(2 + random.random())  # every monitor is sampling by then, and none is in step
        spike()  # a virtual machine is slow to fill pages that it has not used lately
        trial.nudge()
        lasted = trial.hear()
        time.sleep(1)
    if not (peak := entrant.monitor.peak(trial.folder)):
        return lasted, None
    # Against its own usual figure, so that counting some pages twice makes no difference.
    usual = statistics.median(used for _, used in entrant.monitor.samples(trial.folder))
    return lasted, (peak - usual) / SPIKE_BYTES


def table(entrants, scale):
    yield "| Monitor | The spike lasted | Share of it in the peak | Seen |\n|---|---|---|---|"
    for entrant in entrants[1:]:
        lasted, share = measure(entrant)
        verdict = "No figure | No figure"
        if share is not None:
            verdict = f"{share:.0%} | {'Yes' if share >= 0.5 else 'No'}"
        yield f"| {entrant} | {lasted * 1e3:.0f} ms | {verdict} |"
