"""Cuts a short recording, and checks that it reads up to its last whole record."""

from pathlib import Path

import runvitals
from runvitals.analysis.report import build_report
from runvitals.views.summary import summary

from support.streams import START, MadeUp


def check_cuts(is_tried):
    """`is_tried` is given the file's bytes and a place in them."""
    MadeUp().samples(100, 200, 300).end()
    [file] = Path("out").iterdir()
    whole = file.read_bytes()
    for cut in (each for each in range(len(whole) + 1) if is_tried(whole, each)):
        file.write_bytes(whole[:cut])
        samples = sum(map(_is_whole_sample, whole[:cut].split(b"\n")))
        result = build_report((runvitals.load("out").attempts or [[]])[-1], START + 10**6)
        assert result.peak_memory_bytes == (samples * 100 or None)
        assert result.outcome.kind == ("ok" if cut >= len(whole) - 1 else "cut_off")
        assert summary(result, "out")
        if cut % 97 == 0:
            used = runvitals.load("out").to_pandas().get("job.memory.used_bytes", [])
            assert list(used) == [100, 200, 300][:samples]


def _is_whole_sample(line):
    return line.startswith(b'{"kind":"sample"') and line.endswith(b"]}")
