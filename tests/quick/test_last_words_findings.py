"""Findings from the end of stderr, for programs that have no probe."""

import itertools
import signal

import pytest

from support.cases import process
from support.errors import (
    CHILD_FAILED,
    FROM_A_LOADER,
    LOST_PEER,
    TORCHRUNS_REPORT,
    Job,
    ranks,
    where,
)


def traceback(error, outermost="<module>", line=17):
    return f"""Traceback (most recent call last):
  File "/job/train.py", line 29, in {outermost}
    train()
  File "/job/train.py", line {line}, in label_of
    return LABELS[name]
           ~~~~~~^^^^^^
{error}
"""


FOX = traceback("KeyError: 'fox'")
TORCHRUN = "E1229 10:32:06.363000 10 torch/api.py:1002] failed (exitcode: 1) local_rank: 2\n"
TORCHRUN += traceback(f"{CHILD_FAILED}: {TORCHRUNS_REPORT.format(2, 13)}", line=383)


def of_rank(rank, text):
    return [f"[rank{rank}]: {line}" for line in text.splitlines()]


@pytest.mark.parametrize(
    "text",
    [
        FOX,
        f"step 1\n 40%|####  | 4/10{FOX}wandb: Synced 5 files\nsrun: error: task 0: Exited",
        traceback("OSError: 503", line=5) + "trying again\n" + FOX,
        FOX + "Exception ignored in: <function __del__>\n" + traceback("OSError: closed", line=5),
        FOX.replace("KeyError", "\x1b[1;35mKeyError\x1b[0m"),
    ],
    ids=["alone", "among other output", "after a handled one", "before an ignored one", "coloured"],
)
def test_the_traceback_that_ends_the_output_is_the_finding(text):
    [finding] = Job([process()]).says(text).end(1).report().findings
    assert (finding.pids, where(finding)) == ([10], ("KeyError", "label_of", 17))
    assert finding.evidence["source"] == "return LABELS[name]"


def test_a_workers_traceback_within_it_is_followed():
    finding = Job([process()]).says(traceback(f"KeyError: {FROM_A_LOADER}")).end(1).first()
    assert where(finding) == ("KeyError", "__getitem__", 37)


@pytest.mark.parametrize(
    ("text", "code", "has_probe"),
    [
        (FOX + "step 2\nfatal: no config", 1, False),
        (FOX + " 40%|####  | 4/10", 3, False),
        (FOX, 143, True),
        (FOX.replace("/job/", "/venv/site-packages/"), 1, True),
        ("error: cannot open model.gguf", 1, False),
    ],
    ids=["it went on", "more steps", "told to stop", "a library's", "no Python"],
)
def test_other_last_words_are_only_quoted(text, code, has_probe):
    [finding] = Job([process(has_probe=has_probe)]).says(text).end(code).report().findings
    assert (finding.kind, finding.severity) == ("killed", "note")
    assert finding.details[-1] == "  " + text.splitlines()[-1]


@pytest.mark.parametrize(("printed", "pids"), [((0, 1, 2), [12]), ((0, 2), [])])
def test_interleaved_ranks(printed, pids):
    lost = traceback(f"RuntimeError: {LOST_PEER}", line=22)
    columns = (of_rank(rank, FOX if rank == 1 else lost) for rank in printed)
    text = "\n".join([*itertools.chain(*zip(*columns, strict=True)), TORCHRUN])
    job = Job(ranks(has_probe=False)).dies(13, exit_code=1).dies(11, after=0.2, exit_code=1)
    [finding] = job.dies(12, "SIGTERM", 0.4).says(text).end(1).report().findings
    assert (finding.kind, finding.pids) == ("exception", pids)
    assert finding.evidence["victim_ranks"] == [0, 2]


def test_an_unlabelled_traceback_among_ranks_names_none():
    job = Job(ranks(has_probe=False)).dies(13, exit_code=1).dies(12, "SIGTERM", 0.4)
    [finding] = job.says(FOX + TORCHRUN).end(1).report().findings
    assert (finding.summary, finding.pids) == ("A process raised KeyError: 'fox'", [])


def test_faulthandlers_dump_gives_the_line_of_a_crash():
    dump = """Fatal Python error: Segmentation fault
Current thread 0x00007f5095e14b80 (most recent call first):
  File "/usr/lib/python3.11/ctypes/__init__.py", line 519 in string_at
  File "/job/train.py", line 24 in decode"""
    finding = Job([process()]).says(dump).end(signal=signal.SIGSEGV).first()
    assert (finding.kind, where(finding)) == ("killed", (None, "decode", 24))


@pytest.mark.parametrize(
    ("main", "probe", "words"),
    [
        (process(), True, "install runvitals in the job's"),
        (process(), False, "without --no-probe"),
        (process(name="llama-server"), True, "If its stderr is a file"),
        (process(has_probe=True), True, None),
        (process(), None, None),
    ],
)
def test_how_to_see_more(main, probe, words):
    line = Job([main], probe=probe).end(1).report().to_see_more
    assert words in line if words else line is None


@pytest.mark.parametrize(
    ("outermost", "code", "has_probe"), [("main", 1, False), ("<module>", 3, False), ("f", 1, True)]
)
def test_a_caught_traceback_just_before_a_failure_is_the_finding(outermost, code, has_probe):
    def job():
        return Job([process(has_probe=has_probe)]).says(traceback("KeyError: 'fox'", outermost))

    [finding] = job().end(code).report().findings
    assert finding.summary == "The main process (pid 10) logged KeyError: 'fox'"
    assert (finding.severity, where(finding)) == ("problem", ("KeyError", "label_of", 17))
    assert job().sample(process(), count=9).end(code).first().kind == "killed"
