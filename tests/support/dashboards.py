"""Reads back what each tool has stored."""

import json
import struct
from pathlib import Path

_BLOCK_BYTES, _HEADER_BYTES, _ENDS_A_RECORD = 32768, 7, (1, 4)


def wandb_records(folder, kind):
    """Of the one offline run under a folder. Its file is a LevelDB log of protocol buffers."""
    from wandb.proto.wandb_internal_pb2 import Record

    [path] = Path(folder).glob("wandb/offline-run-*/*.wandb")
    data, at, pieces = path.read_bytes(), _HEADER_BYTES, b""
    while at + _HEADER_BYTES <= len(data):
        if (left := _BLOCK_BYTES - at % _BLOCK_BYTES) < _HEADER_BYTES:
            at += left
            continue
        _, length, place = struct.unpack_from("<IHB", data, at)
        at += _HEADER_BYTES + length
        pieces += data[at - length : at]
        if place in _ENDS_A_RECORD:
            record, pieces = Record.FromString(pieces), b""
            if record.HasField(kind):
                yield getattr(record, kind)


def wandb_rows(folder, kind="history"):
    return [
        {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in row.item}
        for row in wandb_records(folder, kind)
    ]


def mlflow_runs(uri="sqlite:///mlflow.db"):
    """Each run, and each of its metrics by step."""
    import mlflow

    client = mlflow.MlflowClient(uri.replace("sqlite:///", f"sqlite:///{Path.cwd()}/"))
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    return [
        (
            run,
            {
                key: {m.step: m.value for m in client.get_metric_history(run.info.run_id, key)}
                for key in run.data.metrics
            },
        )
        for run in runs
    ]


def tensorboard_scalars(folder):
    """Each tag's values by step, of the one run under a folder."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    [run] = {path.parent for path in Path(folder).rglob("events.out.tfevents.*")}
    events = EventAccumulator(str(run), size_guidance={"scalars": 0}).Reload()
    return {tag: {e.step: e.value for e in events.Scalars(tag)} for tag in events.Tags()["scalars"]}
