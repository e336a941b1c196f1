"""Made-up jobs of many nodes, each with a launcher and a rank for each GPU."""

import random
import signal

from runvitals.recording.events import Step

from support.cases import process
from support.errors import KEY_ERROR, LOST, Job, raised
from support.gpus import card

_GONE = {"job__cpu__used_seconds": None}


def job(nodes, ranks, on_node, end=lambda node, _: node.end(**_GONE), seconds=3):
    """`on_node` is given a node's number and the time, and has what differs on that node then."""
    made = []
    for n in range(nodes):
        made.append(node := Job([], 0, node=f"gpu-{n:03}", limit=512 << 30))
        for t in range(seconds):
            own = {"mib": 4000 + n % 200, "cores": 8, "gib": None} | on_node(n, t)
            team = [
                process(11 + k, own["mib"], role="rank", rank=n * ranks + k, has_probe=True)
                for k in range(ranks)
            ]
            cards = [
                card(k, own["gib"], tensors=own["gib"] / 2) for k in range(ranks) if own["gib"]
            ]
            node.add(Step(node.t, 11, t))
            used = {"job__cpu__used_seconds": (t + 1) * own["cores"]}
            node.sample(process(mib=10, has_probe=True), *team, devices=cards, **used)
        node.team = team
        end(node, n)
    return made


def _scattered(n, _):
    draw = random.Random(n)
    return {"mib": draw.uniform(500, 9000), "cores": draw.uniform(1, 9), "gib": draw.uniform(1, 20)}


def _all_raise(error_of):
    def end(node, n):
        for each in node.team:
            node.raises(each.pid, error_of(each.rank), after=0.1 + bool(n) / 10)
        node.end(1, **_GONE)

    return end


def _all_killed(node, _):
    for each in node.team:
        node.dies(each.pid, "SIGKILL")
    node.end(signal=signal.SIGKILL, cgroup__memory__oom_kills=1, **_GONE)


def _own_error(rank):
    return raised(f"Error{rank % 50}", "no", f"<module>:29 load:{rank % 50}")


_ODD = {7: {"mib": 20000}, 21: {"cores": 0.5}, 30: {"mib": 100}}
JOBS = {
    "healthy": {"on_node": lambda n, t: {}},
    "outliers": {"on_node": lambda n, t: _ODD.get(n, {})},
    "GPUs": {"on_node": lambda n, t: {"gib": 22 if n == 9 else 12}},
    "scattered": {"on_node": _scattered},
    "leaks": {"on_node": lambda n, t: {"mib": 4000 + (40 + n) * t, "gib": 12}, "seconds": 20},
    "one raises": {
        "on_node": lambda n, t: {"gib": 12},
        "end": _all_raise(lambda rank: LOST if rank else KEY_ERROR),
    },
    "all raise": {"on_node": _scattered, "end": _all_raise(lambda _: KEY_ERROR)},
    "all raise their own": {"on_node": lambda n, t: {}, "end": _all_raise(_own_error)},
    "all are killed": {"on_node": lambda n, t: {"gib": 12}, "end": _all_killed},
}
