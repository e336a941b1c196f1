"""Operations across ranks. We enter a collective only when the user has asked for one."""

import atexit
import functools
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from runvitals.core.warn import warn_on_error
from runvitals.export.names import is_of_the_node
from runvitals.injob.guard import numbers_in
from runvitals.sources import launcher
from runvitals.sources.distributed import own_rank, started_distributed

# Keys of which less is worse: any room that is left, and the size of what a node's ranks share.
_ROOM = re.compile(r"(^|[._/])(headroom|free|available)([._/]|$)")
_SIZE = re.compile(r"[._/](limit|total)([._/]|$)")
_EXIT_PAUSE_SECONDS = 0.1


def reduce(stats: Mapping[str, Any] | Iterable[Any], group: Any = None) -> dict[str, float]:
    """`KEY/max`, `/min`, `/mean` and `/worst_rank` over the ranks that have a number for each key.

    It is a collective: every rank of the `torch.distributed` group must call it, and all get the
    same result. `stats` is a tracker's dict or a list of log items.
    """
    own = (_global_rank(), launcher.node_name(os.environ), _numbers(stats))
    everyone = [own]
    if (distributed := started_distributed()) and distributed.get_rank(group) >= 0:
        everyone *= distributed.get_world_size(group)
        pause_at_exit()
        distributed.all_gather_object(everyone, own, group=group)
    return combine(everyone)


def combine(everyone: list[tuple[int, str, dict[str, float]]]) -> dict[str, float]:
    """The result of `reduce()`, from each rank's number, node and stats."""
    by_key: dict[str, list[tuple[float, int, str]]] = {}
    for rank, node, stats in everyone:
        for key, value in stats.items():
            by_key.setdefault(key, []).append((value, rank, node))
    reduced: dict[str, float] = {}
    for key, found in by_key.items():
        least, most = (pick(found, key=lambda each: each[0]) for pick in (min, max))
        shared = is_of_the_node(key)
        less_is_worse = _ROOM.search(key) or (shared and _SIZE.search(key))
        once = {node if shared else rank: value for value, rank, node in reversed(found)}
        reduced[f"{key}/max"], reduced[f"{key}/min"] = most[0], least[0]
        reduced[f"{key}/mean"] = fmean(once.values())
        reduced[f"{key}/worst_rank"] = (least if less_is_worse else most)[1]
    return reduced


def on_any_rank(is_true: bool, group: Any = None) -> bool:
    """Whether it is true on any rank. This is a collective: one all-reduce."""
    distributed = started_distributed()
    if not distributed or distributed.get_rank(group) < 0:
        return is_true
    devices = [pair.partition(":")[0] for pair in distributed.get_backend_config(group).split(",")]
    device = "cpu" if "cpu" in devices else devices[0]  # NCCL takes no tensor of the CPU's
    flag = sys.modules["torch"].tensor([int(is_true)], device=device)
    pause_at_exit()
    distributed.all_reduce(flag, group=group)
    return bool(flag.item())


def is_first_rank(group: Any = None) -> bool:
    """Whether this is rank 0 of the group. A process outside the group counts as first."""
    distributed = started_distributed()
    return not distributed or bool(distributed.get_rank(group) <= 0)


@functools.cache
def pause_at_exit() -> None:
    """Our collective may be the job's last. gloo's threads need the GIL to let go of its tensors,
    and abort the process if they are still waiting for it when Python shuts down.
    """
    atexit.register(time.sleep, _EXIT_PAUSE_SECONDS)


def rank_and_is_first_on_node() -> tuple[int, bool]:
    """Only the first rank on a node exports the figures that its ranks share."""
    rank, given = _global_rank(), launcher.rank(os.environ)
    if given and given.number == rank and given.local is not None:
        return rank, given.local == 0
    return rank, rank == 0 or os.environ.get("LOCAL_RANK") == "0"


def _global_rank() -> int:
    if (rank := own_rank()) is not None:
        return rank
    return given.number if (given := launcher.rank(os.environ)) else 0


def _numbers(stats: Any) -> dict[str, float]:
    """Never raises, since the other ranks would be left waiting for this one."""
    with warn_on_error("reduce() takes a dict or log items"):
        if isinstance(stats, Mapping):
            return numbers_in(stats.items())
        return numbers_in((item.tag, item.scalar_value) for item in stats)
    return {}
