"""A stream's records again, for those who want its series rather than its roll-up."""

from collections.abc import Iterator

from runvitals.core.rates import Rates
from runvitals.core.snapshot import Metrics
from runvitals.recording import format
from runvitals.recording.stream import Stream


class Replay:
    """Goes through them once. `so_far` knows the processes, devices, step and phase of the time."""

    def __init__(self, attempt: int, header: format.Header, records: Iterator[format.Record]):
        self.attempt = attempt
        self.header = header
        self.so_far = Stream(header)
        self._records = records
        self._rates = Rates(header.interval_seconds)

    def __iter__(self) -> Iterator[format.Record]:
        for record in self._records:
            if not isinstance(record, format.SampleRecord | format.Rows | format.DeviceRows):
                self.so_far.add(record)
            yield record

    def metrics(self, sample: format.SampleRecord) -> Metrics:
        """With the rates since the sample that was last asked about."""
        metrics = format.named(self.so_far.rollup.columns, sample)
        return metrics | self._rates.update(sample.t, metrics)
