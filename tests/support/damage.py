"""How an input is damaged, and what must hold of whatever a parser makes of it."""

import contextlib
import io
import json
import re
import struct
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import msgspec

from runvitals.cli import main as command_line
from runvitals.recording.masking import masked_record
from runvitals.recording.reader import parse_line
from runvitals.sources.errors import Unavailable
from runvitals.views.summary import summary
from runvitals.views.tracebacks import tracebacks

REFUSALS = (Unavailable, ValueError, OSError)
_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|\[[^][\n]*\]|\{[^{}\n]*\}|[\w.+-]+|.', re.DOTALL)
_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?")
_NUMBERS = [b"0", b"-1", b"1", b"0.5", b"1e-320", b"9999999999", b"-9999999999", b"1e19", b"1e308"]
_NUMBERS += [b"1e999", b"NaN", b"-Inf", b"%d" % (2**63 - 1), b"%d" % 2**64, b"9" * 400, b"9" * 5000]
_OTHERS = [b"", b"null", b"true", b'""', b"[]", b"{}", b"[[]]", b'"\\ud800"', b'"\\u0000"', b"\0"]
_OTHERS += [b'"\\u001b[2J\\n"', b"\xff", b"\n", b" ", b"[" * 5000, "\u00b2\u2028".encode()]
_WORDS = [struct.pack("<Q", each) for each in (0, 1, 9, 2**31, 2**32 - 1, 2**63, 2**64 - 1)]


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]


def damaged(data, random):
    """With one piece changed. Most pieces are whole values, so that the damage gets past JSON."""
    if not data:
        return random.choice(_OTHERS)
    kind, numbers = random.random(), list(_NUMBER.finditer(data))
    if kind < 0.4 and numbers:
        (start, end), new = random.choice(numbers).span(), random.choice(_NUMBERS)
    elif kind < 0.8:
        old, other = random.choices(list(_TOKEN.finditer(data)), k=2)
        (start, end), new = old.span(), random.choice([other[0], random.choice(_OTHERS + _NUMBERS)])
    elif kind < 0.9:
        lines = data.splitlines(keepends=True)
        lines[random.randrange(len(lines))] = random.choice([b"", random.choice(lines)])
        return b"".join(lines)
    else:
        start, new = random.randrange(len(data)), random.choice(_WORDS)[: random.choice([1, 4, 8])]
        end = start + len(new) if kind < 0.98 else len(data)
    return data[:start] + new + data[end:]


def stretched(data, random, most_bytes):
    """With a short piece repeated up to that size, which shows what takes quadratic time."""
    start = random.randrange(len(data) or 1)
    piece = data[start : start + random.choice([1, 2, 4, 8, 24, 100])] or b" "
    return data[:start] + piece * ((most_bytes - len(data)) // len(piece)) + data[start:]


def strict_json(text):
    """As any other language would read it: no NaN, and no half of a surrogate pair."""

    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    value = json.loads(text, parse_constant=refuse)
    json.dumps(value, ensure_ascii=False).encode()
    return value


def run(*arguments):
    """The command, in this process. It gives its result, or one line of refusal and None."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        code = command_line.main(list(arguments))
    if stdout.getvalue():
        assert "\x1b" not in stdout.getvalue()
        return stdout.getvalue()
    assert code in (1, 2)
    assert stderr.getvalue().splitlines()[-1].startswith("runvitals: ")
    return None


def assert_possible(metrics):
    for name, value in metrics.items():
        assert 0 <= value <= (1 if name.endswith("_ratio") else 2**63), (name, value)
        assert value or not re.search(r"(memory.total|\.limit)_(bytes|cores)", name), name


def assert_reads_back(records):
    for record in records:
        assert parse_line(msgspec.json.encode(record)) == [record]


def stored(record):
    """As a reader gets it back."""
    record = masked_record(record)
    [back] = parse_line(msgspec.json.encode(record))
    return back


def assert_can_be_reported(*jobs):
    for job in jobs:
        # A rule that fails costs only a warning, which would hide it from us.
        with mock.patch("runvitals.analysis.findings.warn_once") as a_rule_failed:
            report = job.report()
        assert a_rule_failed.call_args is None, a_rule_failed.call_args
        strict_json(json.dumps(msgspec.to_builtins(report)))
        assert summary(report, None).replace("\n", "").isprintable()
        for finding in report.findings:
            tracebacks(finding)
