"""Prints docs/reference/metrics.md from the catalogue."""

import itertools

from runvitals.core.catalogue import METRICS, PROCESS_METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS

INTRODUCTION = """\
# Metrics

<!-- Made by `make docs` from src/runvitals/core/catalogue.py. -->

These are the keys of `snapshot().metrics` and the columns of `load().to_pandas()`. A name ends in
its unit; a `_ratio` runs from 0 to 1. A gauge is a present value, and a counter a total from an
arbitrary start. A rate comes from two readings of a counter, and is never stored. A value that is
unknown has no key, and `snapshot().missing` says why."""
HEADINGS = {"job": "The job", "cgroup": "Its cgroup", "host": "The host"}
OF_A_PROCESS = """
## Each process

These are the fields of `snapshot().processes` and the columns of `to_pandas("processes")`, beside
`pid`, `started_seconds` (after boot), `name`, `role` and `rank`. One that is unknown is `None` in
Python and absent in JSON."""

OF_A_DEVICE = """
## Each device

These are the keys of `snapshot().devices[0].metrics` and the columns of `to_pandas("devices")`. One
that is unknown has no key, and the device's `missing` says why. [Devices](devices.md) tells which
source gives which."""


def print_table(metrics):
    print("\n| Name | Kind | Meaning |\n|---|---|---|")
    for name, metric in metrics:
        print(f"| `{name}` | {metric.kind} | {metric.meaning} |")


print(INTRODUCTION)
for scope, metrics in itertools.groupby(METRICS.items(), lambda each: each[0].split(".")[0]):
    print(f"\n## {HEADINGS[scope]}")
    print_table(metrics)
print(OF_A_PROCESS)
print_table(PROCESS_METRICS.items())
print(OF_A_DEVICE)
print_table(DEVICE_METRICS.items())
