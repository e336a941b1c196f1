"""The first release opened a part with one `rollup` record, in place of a context and a cache."""

import msgspec

from runvitals.recording.events import Phase
from runvitals.recording.format import Cache, DeviceRecord, ProcessRecord, Provenance, Record
from runvitals.recording.frames import Context
from runvitals.recording.series import Whole


class _ReleasedProcess(msgspec.Struct):
    process: ProcessRecord
    exited: bool = False


class _ReleasedDevice(msgspec.Struct):
    device: DeviceRecord


class ReleasedRollup(Record, tag="rollup"):
    samples: int = 0
    columns: list[str] = []
    lives: dict[int, _ReleasedProcess] = {}
    devices: dict[int, _ReleasedDevice] = {}
    why_no_devices: str | None = None
    sources: dict[str, str] = {}
    step: Whole | None = None
    phases: dict[int, str] = {}

    def migrate(self, line: bytes) -> list[Record]:
        missing = {"devices": self.why_no_devices} if self.why_no_devices else {}
        context = Context(
            columns=self.columns,
            sources=Provenance(0, self.sources, {}, missing),
            processes={key: each.process for key, each in self.lives.items() if not each.exited},
            devices={key: each.device for key, each in self.devices.items()},
            step=self.step,
            phases=[Phase(0, pid, name) for pid, name in self.phases.items()],
        )
        return [context, Cache(1, self.samples, msgspec.Raw(line))]
