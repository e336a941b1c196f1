"""The state of a fleet from a Prometheus that scrapes its agents. Ages are by its clock alone."""

import re
from collections import defaultdict
from typing import Annotated, Any

import msgspec

from runvitals.cluster import protocol
from runvitals.cluster.client import Address, fetch_one
from runvitals.cluster.parse import check_node_count, parse_snapshot
from runvitals.cluster.protocol import AGE, AGENT, DEVICE, INTERVAL, SOURCE, series_name
from runvitals.cluster.saved import STATE_BYTES
from runvitals.cluster.state import Node, classify, stale_after
from runvitals.core.codes import Reason
from runvitals.core.errors import CannotDo, InputError
from runvitals.core.gpu_health import UNFIT
from runvitals.core.json_limits import TOO_MANY_VALUES, has_too_many_values

_PORT = 9090
_REMEMBERED = "10m"  # how long a node that is down keeps its name and last figures
_LONGEST_SCRAPE_SECONDS = 90  # Prometheus scrapes once a minute by default
_FIGURES = (
    "job.memory.limit_bytes", "job.memory.headroom_bytes", "job.cpu.limit_cores",
    "cgroup.memory.limit_bytes", "host.memory.total_bytes", "host.memory.available_bytes",
    "host.swap.total_bytes", "host.swap.used_bytes", "host.cpu.total_cores",
)  # fmt: skip
_DEVICE_FIGURES = [f"memory.{name}_bytes" for name in ("total", "used", "free", "limit")]
_DEVICE_FIGURES += ["utilisation_ratio", "health.remap_pending", *UNFIT]
_NAMES = [AGENT, DEVICE, AGE, INTERVAL, SOURCE, protocol.FAILED_DRIVER, *map(series_name, _FIGURES)]
_NAMES += [series_name(f"device.{name}") for name in _DEVICE_FIGURES]
_WANTED = f'{{__name__=~"{"|".join(_NAMES)}", topic=~"|host.memory"}}'
_SINCE = "scraped_seconds_ago"
_KNOWN = f"last_over_time({AGENT}[{_REMEMBERED}])"


def _named(query: str, name: str) -> str:
    """`or` does not tell series apart by their names, so each gets a label for that."""
    return f'label_replace({query}, "part", "{name}", "__name__", "(.*)")'


# One query, so that all figures are from the same moment.
_QUERY = " or ".join(
    [
        _named(f'up{{job=~".*runvitals.*"}} or (up and on(job) {_KNOWN})', "up"),
        _named(f"time() - timestamp({AGENT})", _SINCE),
        _named(f"time() - max_over_time(timestamp({AGENT})[{_REMEMBERED}:5s])", _SINCE),
        _named(_WANTED, "$1"),
        _named(f"last_over_time({_WANTED}[{_REMEMBERED}]) and on(job, instance) up == 0", "$1"),
    ]
)


class _QueryResult(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[Annotated[float, msgspec.Meta(ge=0, le=1e12)], float]  # when, and what


class _QueryData(msgspec.Struct):
    result: list[_QueryResult]


class _QueryReply(msgspec.Struct):
    data: _QueryData


_Parts = dict[str, list[_QueryResult]]  # the series of one target, by their `part` label


def ask_prometheus(where: str, timeout_seconds: float) -> list[Node]:
    address = Address.parse(where, _PORT)
    base = re.sub("/(graph|query|api/v1(/query)?)$", "", address.path)
    url = address.url(f"{base}/api/v1/query").with_query(query=_QUERY)
    name = f"Prometheus at {address}"
    if has_too_many_values(content := fetch_one(url, name, timeout_seconds, STATE_BYTES)):
        raise CannotDo(f"cannot read {name}: its reply {TOO_MANY_VALUES}")
    try:
        found = msgspec.json.decode(content, type=_QueryReply, strict=False).data.result
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise CannotDo(f"{address} does not answer as Prometheus does") from None
    targets: dict[tuple[str, str], _Parts] = defaultdict(lambda: defaultdict(list))
    for series in found:
        instance, job, part = (series.metric.get(name, "") for name in ("instance", "job", "part"))
        targets[instance, job][part].append(series)
    if not targets:
        raise CannotDo(f"{name} scrapes no runvitals agent")
    check_node_count(len(targets), name)
    return [_node(instance, parts) for (instance, _), parts in sorted(targets.items())]


def _node(instance: str, parts: _Parts) -> Node:
    def value(part: str, otherwise: float = 0) -> float:
        return parts[part][0].value[1] if parts[part] else otherwise

    is_up, down = value("up", 1), "Prometheus cannot scrape it"
    if not parts[AGENT]:
        reason = "it gives no runvitals figures" if is_up else down
        return Node(instance, "unknown" if is_up else "unreachable", None, reason, None, instance)
    parts[_SINCE].sort(key=lambda series: series.value[1])  # another node may have had this address
    name = (parts[_SINCE] or parts[AGENT])[0].metric.get("nodename") or instance
    try:
        snapshot = parse_snapshot(_snapshot(name, parts))
    except InputError as error:
        return Node(name, "unknown", reason=str(error), address=instance)
    since, age = value(_SINCE), value(AGE)
    stale_seconds = min(since, _LONGEST_SCRAPE_SECONDS) + stale_after(value(INTERVAL))
    node = classify(snapshot, since + age, instance, stale_seconds)
    if not is_up:
        node.status, node.reason = "unreachable", down
        node.age_seconds = node.age_seconds if parts[_SINCE] else None
    return node


def _snapshot(name: str, parts: _Parts) -> dict[str, Any]:
    devices: dict[str, dict[str, Any]] = {}
    for labels in (series.metric for series in parts[DEVICE]):
        index = labels.get("index", "")
        devices[labels.get("device", "")] = {
            "id": labels.get("device", ""),
            "kind": labels.get("kind", ""),
            "index": int(index) if re.fullmatch("[0-9]{1,9}", index) else None,
            "name": labels.get("model", ""),
            "unified": labels.get("unified") == "true",
            "metrics": {},
        }
    for figure in _DEVICE_FIGURES:
        for series in parts[series_name(f"device.{figure}")]:
            if device := devices.get(series.metric.get("device", "")):
                device["metrics"][figure] = _number(series)
    metrics = {n: _number(found[0]) for n in _FIGURES if (found := parts[series_name(n)])}
    missing = {n: "the agent does not report it" for n in _FIGURES if n not in metrics}
    if parts[protocol.FAILED_DRIVER]:
        missing["devices"] = "driver: the agent says that it fails"
    in_use = (series.metric.get("source") for series in parts[SOURCE] if series.value[1])
    unused = (series.metric.get("source", "") for series in parts[SOURCE] if not series.value[1])
    skipped = [{"source": source, "reason": "it is absent or failing"} for source in unused]
    return {
        "node": name,
        "time": parts[AGENT][0].value[0],
        "metrics": metrics,
        "missing_codes": {"devices": Reason.FAILED} if "devices" in missing else {},
        "devices": sorted(devices.values(), key=lambda each: (each["kind"], each["index"] or 0)),
        "missing": missing,
        "sources": {"host.memory": {"source": next(in_use, None), "skipped": skipped}},
    }


def _number(series: _QueryResult) -> float:
    value = series.value[1]
    return int(value) if value.is_integer() else value
