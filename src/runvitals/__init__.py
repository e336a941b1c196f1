"""What a machine learning job really uses, and how much it has left."""

__version__ = "0.1.0"

# Names load on first use, so that importing the package costs nothing. That includes `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from runvitals.core.errors import InputError
    from runvitals.injob.log_items import log_items
    from runvitals.injob.low_memory import on_low_memory
    from runvitals.injob.marks import mark, phase
    from runvitals.injob.monitor import monitor
    from runvitals.injob.ranks import reduce
    from runvitals.injob.trackers.devices import register_tracker, tracker
    from runvitals.placement.place import place
    from runvitals.recorder.record import record
    from runvitals.sampling.snapshot import snapshot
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
    "InputError": "core.errors",
    "load": "views.notebook",
    "log_items": "injob.log_items",
    "mark": "injob.marks",
    "monitor": "injob.monitor",
    "on_low_memory": "injob.low_memory",
    "phase": "injob.marks",
    "place": "placement.place",
    "record": "recorder.record",
    "reduce": "injob.ranks",
    "register_tracker": "injob.trackers.devices",
    "snapshot": "sampling.snapshot",
    "tracker": "injob.trackers.devices",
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
