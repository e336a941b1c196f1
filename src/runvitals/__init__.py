"""What a machine learning job really uses, and how much it has left."""

__version__ = "0.2.0"

# Names load on first use, so that importing the package costs nothing. That includes `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from runvitals.core.errors import InputError as InputError
    from runvitals.injob.log_items import log_items as log_items
    from runvitals.injob.low_memory import on_low_memory as on_low_memory
    from runvitals.injob.marks import mark as mark
    from runvitals.injob.marks import phase as phase
    from runvitals.injob.monitor import monitor as monitor
    from runvitals.injob.ranks import reduce as reduce
    from runvitals.injob.trackers.devices import register_tracker as register_tracker
    from runvitals.injob.trackers.devices import tracker as tracker
    from runvitals.placement.place import place as place
    from runvitals.recorder.record import record as record
    from runvitals.views.shown_recording import load as load
    from runvitals.views.shown_snapshot import snapshot as snapshot

_HOMES = {
    "InputError": "core.errors",
    "load": "views.shown_recording",
    "log_items": "injob.log_items",
    "mark": "injob.marks",
    "monitor": "injob.monitor",
    "on_low_memory": "injob.low_memory",
    "phase": "injob.marks",
    "place": "placement.place",
    "record": "recorder.record",
    "reduce": "injob.ranks",
    "register_tracker": "injob.trackers.devices",
    "snapshot": "views.shown_snapshot",
    "tracker": "injob.trackers.devices",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'runvitals' has no attribute {name!r}")
        from importlib import import_module

        value = globals()[name] = getattr(import_module(f"runvitals.{_HOMES[name]}"), name)
        return value


def load_ipython_extension(shell: object) -> None:
    """`%load_ext runvitals` calls this, which adds the cell magic `%%runvitals`."""
    from runvitals.recorder.magic import register

    register(shell)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
