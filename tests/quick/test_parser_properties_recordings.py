"""What a job sends and a recorder writes comes back as it was, and its secrets do not."""

import os
import shlex
import string
from pathlib import Path
from unittest import mock

import msgspec
from hypothesis import given
from hypothesis import strategies as st

import runvitals
from runvitals.analysis.report import build_report
from runvitals.injob.channel import VARIABLE
from runvitals.recording.command import masked
from runvitals.recording.series import Trace
from runvitals.views.summary import summary

from support.job_parsers import open_inbox
from support.properties import examples, fresh_folder
from support.streams import START, MadeUp, reading

totals = st.lists(st.integers(1, 2**50), min_size=1, max_size=30)


def summarised():
    return build_report((runvitals.load("out").attempts or [[]])[-1], START + 10**6)


@examples(40)
@given(totals, st.integers(1, 4000), st.text(max_size=8), st.integers(0, 255))
def test_the_report_is_the_same_wherever_the_files_are_parted(totals, part_bytes, name, code):
    with fresh_folder():
        made_up = MadeUp(part_bytes=part_bytes)
        for number, total in enumerate(totals):
            worker = reading(11 + number // 3, 10, name=name, rss_bytes=total, peak_rss_bytes=total)
            made_up.samples(total, processes=[reading(10), worker])
        unparted, report = (
            build_report([made_up.end(exit_code=code).writer.stream], 0),
            summarised(),
        )
    assert msgspec.to_builtins(report) == msgspec.to_builtins(unparted)
    assert (report.peak_memory_bytes, report.outcome.exit_code) == (max(totals), code)
    assert [(each.name, each.peak_rss_bytes) for each in report.processes[1:]] == [
        (name, max(totals[start : start + 3])) for start in range(0, len(totals), 3)
    ]
    assert all(line.isprintable() for line in summary(report, "out").split("\n"))


@examples(40)
@given(totals, st.data())
def test_a_torn_sample_costs_only_itself(totals, data):
    with fresh_folder():
        MadeUp().samples(*totals).end()
        [file] = Path("out").iterdir()
        lines = file.read_bytes().splitlines()
        samples = [n for n, line in enumerate(lines) if line.startswith(b'{"kind":"sample"')]
        torn = data.draw(st.sets(st.sampled_from(samples)))
        for n in sorted(torn):
            lines[n] = lines[n][: data.draw(st.integers(1, len(lines[n]) - 1))]
        file.write_bytes(b"\n".join(lines))
        report = summarised()
    whole = [total for n, total in zip(samples, totals, strict=True) if n not in torn]
    assert (report.peak_memory_bytes, report.torn_lines) == (max(whole, default=None), len(torn))


@examples(30)
@given(st.lists(st.integers(0, 2**50), min_size=1, max_size=20), st.integers(1, 40))
def test_a_thinned_trace_keeps_its_extremes_and_its_end(pattern, repeats):
    trace, values = Trace(), [each + n for n in range(repeats) for each in pattern]
    for t, value in enumerate(values):
        trace.add(t, value, detail=4)
    assert min(point.low for point in trace.points) == min(values)
    assert max(point.high for point in trace.points) == max(values)
    assert all(values[point.t] == point.low for point in trace.points)
    assert trace.points[-1].low == values[-1]
    assert len(trace.points) < 60


@examples(60)
@given(
    st.integers(1 - 2**63, 2**63 - 1),
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1),
    st.binary(max_size=30),
)
def test_marks_arrive_as_they_were_sent_after_any_rubbish(step, name, rubbish):
    with open_inbox() as (inbox, channel), mock.patch.dict(os.environ, {VARIABLE: channel.path}):
        os.write(channel.descriptor, rubbish + b"\0")
        with runvitals.phase(name[:100]):
            runvitals.mark(step=step)
            entered, marked = inbox.take_records()
    assert (entered.pid, entered.name) == (os.getpid(), name[:100])
    assert (marked.pid, marked.step) == (os.getpid(), step)


plain_words = st.lists(
    st.sampled_from(["--lr", "3e-4", "-v", "a.py", "--max-tokens", "data/x y", "b=1", "é"]),
    max_size=4,
)


@examples(150)
@given(
    before=plain_words,
    name=st.tuples(
        st.sampled_from(["", "hf-", "wandb_", "db."]),
        st.sampled_from(["token", "api-key", "API_KEY", "password", "secret"]),
    ).map("".join),
    form=st.sampled_from([["--{0}", "{1}"], ["--{0}={1}"], ["{0}={1}"], ["https://a:{1}@db/{0}"]]),
    secret=st.text(string.ascii_letters + string.digits + "+_.~", max_size=30),
    in_a_script=st.booleans(),
)
def test_a_secret_is_masked_and_nothing_else(before, name, form, secret, in_a_script):
    def command(value):
        words = ["prog", *before, *(word.format(name, value) for word in form), "--epochs", "3"]
        return ["sh", "-c", shlex.join(words).replace("'", "")] if in_a_script else words

    assert masked(command(f"Z{secret}9")) == command("***")
