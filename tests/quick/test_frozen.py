"""What users' programs and files rely on. Later versions may add to it, and change none of it."""

import argparse
import ast
import hashlib
import inspect
import json
import re
from importlib import import_module
from pathlib import Path

import msgspec
import pytest

import runvitals
from runvitals.analysis.rules import RULES
from runvitals.cli.parser import VERBS
from runvitals.cluster import protocol
from runvitals.core import catalogue, device_catalogue
from runvitals.recording import rollup
from runvitals.recording.reader import FileReader

from support import PROJECT, cli, cli_json
from support.pages import Page

FIXTURES = PROJECT / "tests" / "fixtures"
FROZEN = FIXTURES / "format-1"
RELEASED = FIXTURES / "released"


def parameters(function):
    """As written, without types."""
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return ast.unparse(function.args)


def signatures(prefix, path, *names):
    """From the source, so that no framework has to be installed."""
    for node in ast.parse(Path(path).read_text()).body:
        if getattr(node, "name", None) not in names:
            continue
        if isinstance(node, ast.FunctionDef):
            yield f"{prefix}{node.name}({parameters(node)})"
            continue
        yield f"{prefix}{node.name}"
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                yield f"{prefix}{node.name}({parameters(member)})"


def surface():
    for name in runvitals.__all__:
        source = inspect.getsourcefile(inspect.unwrap(getattr(runvitals, name)))
        yield from signatures("runvitals.", source, name)
    for module in ("lightning", "transformers", "nanotron"):
        source = PROJECT / "src" / "runvitals" / "integrations" / f"{module}.py"
        prefix = f"runvitals.integrations.{module}."
        yield from signatures(prefix, source, "RunvitalsCallback", "attach")
    for verb in VERBS:
        import_module(f"runvitals.cli.{verb}").add_arguments(parser := argparse.ArgumentParser())
        for action in parser._actions[1:]:
            choices = [f" {choice}" for choice in action.choices or []]
            for flag in action.option_strings or [action.metavar]:
                yield from (f"runvitals {verb} {flag}{choice}" for choice in choices or [""])
    yield from (f"finding {rule.kind}" for rule in RULES)
    yield from (f"metric {name}" for name in catalogue.METRICS)
    yield from (f"process metric {name}" for name in catalogue.PROCESS_METRICS)
    yield from (f"device metric {name}" for name in device_catalogue.DEVICE_METRICS)
    own = protocol.AGE, protocol.AGENT, protocol.DEVICE, protocol.FAILED_DRIVER, protocol.INTERVAL
    by_rule = protocol.series_name("job.memory.limit_bytes")
    yield from (f"prometheus {name}" for name in (*own, protocol.SOURCE, by_rule))


def with_earlier_forms(line):
    """A signature still holds without the optional parameters at its end."""
    yield line
    if shorter := re.fullmatch(r"(.*), \w+=[^,]+\)", line):
        yield from with_earlier_forms(shorter[1].removesuffix(", *") + ")")


def test_the_public_names_and_flags_are_those_listed():
    now, listed = set(surface()), set((FIXTURES / "public_surface.txt").read_text().splitlines())
    assert now - listed == set()
    assert listed - {form for line in now for form in with_earlier_forms(line)} == set()


def assert_holds(now, then, where="$"):
    """All that was there still is, and keys may have been added."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where}.{key}"
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, value in enumerate(then):
            assert_holds(now[index], value, f"{where}[{index}]")
    else:
        assert now == then, where


def frozen(name):
    return json.loads((FROZEN / name).read_text())


def test_a_recording_gives_the_report_that_it_gave():
    assert_holds(cli_json("report", FROZEN / "recording"), frozen("report.json"))


@pytest.mark.parametrize("table", ["samples", "processes", "devices", "marks"])
def test_a_recording_opens_whole(table):
    frame = runvitals.load(FROZEN / "recording").to_pandas(table)
    assert_holds(frame.count().to_dict(), frozen("counts.json")[table])


def test_its_packed_copy_holds_the_same_records():
    def records(folder):
        files = [FileReader(str(path)) for path in sorted(folder.iterdir())]
        return [msgspec.json.encode(each) for file in files for each in [*file.records()][1:]]

    packed = FIXTURES / "format-2" / "recording"
    assert records(packed) == records(FROZEN / "recording")
    assert_holds(cli_json("report", packed), frozen("report.json"))


def test_a_recording_can_be_looked_at():
    page = Page(FROZEN / "recording")
    assert page.peak() == frozen("report.json")["peak_memory_bytes"]
    assert "died first, by SIGKILL" in cli("top", FROZEN / "recording").stdout


def test_a_snapshot_and_a_state_open_whole():
    [node] = cli_json("cluster", "--state", FROZEN / "snapshot.json")["nodes"]
    assert_holds(node["snapshot"], frozen("snapshot.json") | {"processes": []})  # of no node
    decoded = msgspec.convert(frozen("snapshot.json"), type(runvitals.snapshot()))
    assert_holds(msgspec.to_builtins(decoded), frozen("snapshot.json"))
    assert_holds(cli_json("cluster", "--state", FROZEN / "cluster.json"), frozen("cluster.json"))


def released(name):
    """What the first release said of a recording that it made in tools/guest, with small parts."""
    return json.loads((RELEASED / "expected.json").read_text())[name]


@pytest.mark.parametrize("name", ["oom", "ranks"])
def test_what_the_first_release_wrote_reads_as_it_read_it(name):
    for attempt, expected in enumerate(released(name)["reports"], 1):
        assert_holds(cli_json("report", RELEASED / name, "--attempt", attempt), expected)
    for table, expected in released(name)["tables"].items():
        digests = {
            label: [x.count(), round(float(x.sum()), 3) if x.dtype.kind in "if" else x.nunique()]
            for label, x in runvitals.load(RELEASED / name).to_pandas(table).items()
        }
        assert_holds(digests, expected)


def test_its_last_part_alone_still_gives_the_summary():
    last = max((RELEASED / "oom").iterdir())
    assert b'"kind":"rollup"' in last.read_bytes()
    assert_holds(cli_json("report", last), released("oom")["reports"][0])
    assert runvitals.load(last).to_pandas()["job.memory.used_bytes"].max() > 200 * 2**20


def test_a_version_of_the_roll_up_always_folds_to_the_same():
    """If this fails, stored caches are stale: raise `rollup.VERSION`, and put the digest here."""
    digest = hashlib.sha256()
    for folder in (FROZEN / "recording", RELEASED / "oom", RELEASED / "ranks"):
        for attempt in runvitals.load(folder).attempts:
            digest.update(b"".join(stream.cache().state for stream in attempt))
    assert (rollup.VERSION, digest.hexdigest()[:16]) == (9, "ed251bded06d3fd5")
