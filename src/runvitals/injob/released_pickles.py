"""Importing this lets the first release's pickles load, such as a tracker in a checkpoint.

A pickle names the private module of each class, and those have moved. The first old module that a
pickle can name is kept as a file that imports this one, which adds the others to `sys.modules`.
"""

import sys
from types import ModuleType
from typing import Any

from runvitals.core import errors, snapshot
from runvitals.injob import loader, log_items, loop_stats, monitor, ranks
from runvitals.injob.trackers import accelerator, cpu, high_water
from runvitals.sources import processes


def _migrating(kind: type, renamed: dict[str, str], **added: object) -> type:
    """A class whose objects become a `kind` as they are unpickled, with today's attributes."""

    def set_state(self: Any, state: dict[str, Any]) -> None:
        self.__class__ = kind
        vars(self).update(added | {renamed.get(name, name): each for name, each in state.items()})

    return type(kind.__name__, (kind,), {"__setstate__": set_state})


_OLD_MODULES: dict[str, dict[str, object]] = {
    "model.errors": {"InputError": errors.InputError},
    "model.snapshot": {
        name: getattr(snapshot, name)
        for name in ("Snapshot", "Process", "Device", "Origin", "Skipped")
    },
    "sources.processes": {"Peaks": processes.OwnPeaks},
    "trackers.log_items": {"LogItem": log_items.LogItem},
    "trackers.high_water": {"HighWater": high_water.HighWater},
    "trackers.cpu": {"CpuTracker": cpu.CpuTracker, "EveryStepTracker": cpu.EveryStepTracker},
    "trackers.accelerator": {
        "AcceleratorTracker": _migrating(
            accelerator.AcceleratorTracker, {"_leader": "_followed_thread"}
        )
    },
    "integrations.ranks": {"on_any_rank": ranks.on_any_rank},
    "integrations.sensor": {"Sensor": loop_stats.LoopStats},
    "integrations.loader": {
        "TimedLoader": _migrating(loader.TimedLoader, {"_itself": "_as_iterator"}),
        "WaitClock": _migrating(loader.WaitClock, {"_marked_at": "_sent_at"}),
        "_TimedIterator": loader._TimedIterator,
    },
    # One that exports or saves could not be pickled.
    "integrations.loop": {
        "Monitor": _migrating(
            monitor.Monitor,
            {"_sensor": "_loop_stats", "_agree": "_on_any_rank"},
            _saves=(),
            _total_steps=None,
        )
    },
}

for _name, _members in _OLD_MODULES.items():
    _path = f"runvitals.{_name}"
    vars(sys.modules.setdefault(_path, ModuleType(_path))).update(_members)
