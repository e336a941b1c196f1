"""A finding is weighed by its size and by what it threatens, and can be ignored by its kind."""

import json
import os

import pytest

from runvitals.recording import format
from runvitals.recording.events import Phase, Step
from runvitals.recording.format import Machine
from runvitals.views.summary import summary

from support import GIB, MIB, assert_one_clear_line, cli
from support.cases import Recording, process
from support.pages import Page
from support.streams import MadeUp


def growing(start, rise, *, mapped=0, limit=24 * GIB, has_steps=False):
    """By `rise` MiB in 25 s, after which the job ends well."""
    recording = Recording(limit=limit)
    for t in range(25):
        mib = start + rise * t / 25
        total = {f"job__memory__{name}_bytes": (mib + mapped) * MIB for name in ("used", "peak")}
        recording.add(*[Step(t + 0.5, 10, t)] * has_steps).sample(process(mib=mib), **total)
    return recording.end()


@pytest.mark.parametrize(("rise", "mapped"), [(32, 420), (45, 170)])
def test_a_generation_that_grew_a_little_and_ended_well_is_promised_no_doom(rise, mapped):
    [finding] = growing(300, rise, mapped=mapped).report().findings
    assert (finding.kind, finding.severity) == ("memory_growth", "note")
    assert "At that rate" not in " ".join(finding.details)


@pytest.mark.parametrize(("limit_mib", "is_foretold"), [(1260, False), (2000, True)])
def test_a_limit_that_was_reached_is_not_foretold(limit_mib, is_foretold):
    findings = growing(300, 1000, limit=limit_mib * MIB).report().findings
    [growth] = [each for each in findings if each.kind == "memory_growth"]
    assert ("At that rate" in " ".join(growth.details)) == is_foretold


@pytest.mark.parametrize(
    "job",
    [
        {"start": 400, "rise": 50},
        {"start": 30, "rise": 25},
        {"start": 8000, "rise": 330, "limit": 1024 * GIB},
        {"start": 300, "rise": 32, "mapped": 420, "has_steps": True},
        {"start": 300, "rise": 32, "mapped": 420, "limit": 2 * GIB},
    ],
    ids=["a tenth", "a small job", "a huge host", "at each step", "a near limit"],
)
def test_a_real_leak_in_a_short_smoke_test_is_a_problem(job):
    assert growing(**job).findings() == [("problem", "memory_growth", 10)]


def copying(each_at, *, libraries, limit=24 * GIB, faults=10**5, **header):
    """Two workers, which have each copied `each_at(t)` MiB at second `t` of 40."""
    recording = Recording(limit=limit, **header)
    for t in range(40):
        copied = 2 * each_at(t) * MIB
        workers = [process(pid, 0, minor_faults=faults) for pid in (11, 12)]
        total = {f"job__memory__{name}_bytes": 250 * MIB + copied for name in ("used", "peak")}
        total["job__memory__unreclaimable_bytes"] = 248 * MIB + copied
        main = process(mib=248, shared_bytes=libraries * MIB)
        recording.sample(main, *workers, job__memory__copied_bytes=copied, **total)
    return recording.end()


@pytest.mark.parametrize(
    ("each_at", "options", "expected"),
    [
        (lambda t: 45 * (t > 5) + 32 * (t > 15) + 32 * (t > 18) + t / 9, {}, None),
        (lambda t: 110 * min(1, t / 20), {}, "note"),
        (lambda t: 110 * min(1, t / 20), {"limit": GIB}, "problem"),
        (lambda t: 110 * t / 40, {}, "problem"),
        (lambda t: 400 * (t > 5), {}, "problem"),
        (lambda t: 40 * t / 40, {"libraries": 5}, "note"),
    ],
    ids=["the collector", "levels off", "a near limit", "goes on", "a dataset at once", "little"],
)
def test_copying(each_at, options, expected):
    found = copying(each_at, **{"libraries": 125} | options).findings()
    assert found == [(expected, "copy_on_write", 11, 12)] * bool(expected)


@pytest.mark.parametrize(("page_bytes", "count"), [(4096, 0), (65536, 1)])
def test_a_fault_copies_a_page_of_the_size_that_the_machine_had(page_bytes, count):
    machine = Machine("Linux 6.8 aarch64", page_bytes)
    job = copying(lambda t: 400 * (t > 5), libraries=125, faults=7000, machine=machine)
    assert job.findings() == [("problem", "copy_on_write", 11, 12)] * count


def test_advice_on_copying_does_not_assume_what_the_workers_read():
    [finding] = copying(lambda t: 10 * t, libraries=125).report().findings
    assert finding.advice.startswith("If ")
    assert "gc.freeze()" in finding.advice


@pytest.mark.parametrize(("limit", "severity"), [(40 * GIB, "note"), (1500 * MIB, "problem")])
def test_a_spike_is_a_problem_only_if_the_limit_is_in_its_reach(limit, severity):
    recording = Recording(limit=limit).sample(process(), count=8)
    recording.add(Phase(8.2, 10, "checkpoint"), Phase(8.3, 10, ""))
    recording.sample(process(peak_rss_bytes=800 * MIB), job__memory__peak_bytes=800 * MIB)
    report = recording.sample(process(), count=10).end().report()
    assert [(each.severity, each.kind) for each in report.findings] == [(severity, "memory_spike")]
    assert report.peak_phase == "checkpoint"
    assert "between two samples, by 9.0 s, in phase checkpoint." in report.findings[0].details[1]
    assert "(cgroup limit), in phase checkpoint\n" in summary(report, None)


@pytest.fixture
def crashed():
    """A recording in `out`, whose one finding is a problem of the kind `killed`."""
    job = MadeUp().samples(100, 100)
    job.writer.write([format.DeathRecord(1.2, 17, "python", 10, cause="SIGSEGV")])
    job.end(exit_code=1)


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("out", 3),
        ("out --ignore stalled", 3),
        ("out --ignore killed", 0),
        ("out --ignore stalled killed", 0),
        ("out --ignore killed --ignore stalled", 0),
        ("--ignore killed out", 0),
        ("--ignore stalled killed out --ignore swapping", 0),
        ("--ignore=killed out", 0),
    ],
)
def test_an_ignored_kind_leaves_the_text_and_the_gate(crashed, words, code):
    result = cli("report", *words.split(), "--fail-on-problem")
    assert (result.returncode, "SIGSEGV" in result.stdout) == (code, bool(code))


def test_an_ignored_kind_leaves_the_json_and_the_page(crashed):
    assert json.loads(cli("report", "out", "--json", "--ignore", "killed").stdout)["findings"] == []
    assert "died first" in Page().markup
    assert "died first" not in Page("out", "--ignore", "killed").markup


def test_a_kind_is_not_taken_for_a_folder_of_the_same_name(crashed):
    os.mkdir("killed")
    assert cli("report", "--ignore", "killed", "out", "--fail-on-problem").returncode == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("out --ignore kiled", "'kiled' is no kind of finding; the kinds are copy_on_write, "),
        ("--ignore kiled out", "'kiled' is no kind"),
        ("--ignore out", "'out' is no kind"),
        ("--ignore killed nowhere", "'nowhere' is no folder or kind"),
        ("out --ignore", "expected at least one argument"),
    ],
)
def test_an_unknown_kind_is_refused(crashed, words, message):
    assert_one_clear_line(cli("report", *words.split()), message)
