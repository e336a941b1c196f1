"""What a machine learning job really uses, and how much it has left."""

__version__ = "0.1.0"

# Names load on first use, so that importing the package costs nothing. That includes `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from runvitals.integrations.loop import monitor
    from runvitals.integrations.ranks import reduce
    from runvitals.marks.send import mark, phase
    from runvitals.model.errors import InputError
    from runvitals.placement.place import place
    from runvitals.sampling.snapshot import snapshot
    from runvitals.supervise.record import record
    from runvitals.trackers.devices import register_tracker, tracker
    from runvitals.trackers.log_items import log_items
    from runvitals.trackers.low_memory import on_low_memory
    from runvitals.views.notebook import load

__all__ = [
    "InputError",
    "load",
    "log_items",
    "mark",
    "monitor",
    "on_low_memory",
    "phase",
    "place",
    "record",
    "reduce",
    "register_tracker",
    "snapshot",
    "tracker",
]

_HOMES = {
    "InputError": "model.errors",
    "load": "views.notebook",
    "log_items": "trackers.log_items",
    "mark": "marks.send",
    "monitor": "integrations.loop",
    "on_low_memory": "trackers.low_memory",
    "phase": "marks.send",
    "place": "placement.place",
    "record": "supervise.record",
    "reduce": "integrations.ranks",
    "register_tracker": "trackers.devices",
    "snapshot": "sampling.snapshot",
    "tracker": "trackers.devices",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'runvitals' has no attribute {name!r}")
        from importlib import import_module

        value = globals()[name] = getattr(import_module(f"runvitals.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
