"""Whatever a parser is given, the result is sound or a clear refusal."""

import random
import re
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runvitals.analysis.trend import find_trend, is_flat
from runvitals.cluster.typed import typed_nodes
from runvitals.core.errors import InputError
from runvitals.placement.model_files import read_model
from runvitals.recording.series import Trace

from support import in_own_process
from support.damage import damaged
from support.parsers import TARGETS, write_gguf
from support.properties import examples


@pytest.mark.parametrize("name", TARGETS)
def test_damage_gives_a_sound_result_or_a_refusal(name):
    target = TARGETS[name]
    seeds = target.seeds()

    @examples(50)
    @given(st.sampled_from(seeds), st.integers(0, 4), st.integers(0, 2**32))
    def check(data, times, seed):
        chance = random.Random(seed)
        for _ in range(times):
            data = damaged(data, chance)
        target.check(data)

    check()


HUGE = b"9" * 400
FAULTS = {
    "negative CPU time": ("proc", rb"(self/stat\n(?:\S+ ){13})\d+", b"-999999"),
    "pressure above 100%": ("proc", rb"(pressure/cpu\nsome avg10=)\d+", b"999"),
    "NUL in a group": ("cgroup", rb"(memory:/job)", b"\0"),
    "NUL in a mount point": ("cgroup", rb"( /sys/fs/cgroup/memory)", b"\0"),
    "a path that is not UTF-8 in a reason": ("cgroup", rb"(memory:/job)", b"\xff" * 300),
    "load above 100%": ("amdgpu", rb"(gpu_busy_percent\n)40", b"65535"),
    "huge count in a roll-up": ("recording", rb'("memory_levels":\[\{"\d+":)1', HUGE),
    "huge point in a roll-up": ("recording", rb'(shm.peak_bytes":\[\[\[[^]]*,)\d+', HUGE),
    "endless wait": ("marks", rb"(waited 10 5.25 0 )1.5", b"inf"),
    "mark from the far future": ("marks", rb"(step 10 )5.25", b"1e300"),
    "huge rank": ("marks", rb"(rank 10 5.25 0 )3", HUGE),
    "negative drops": ("marks", rb"(step 10 5.25 )0", b"-1"),
    "huge allocation": ("marks", rb"(1073741824, )9", HUGE),
    "huge holder": ("probe_holders", rb"('cpu': )\d+", HUGE),
    "endless activity": ("probe_stacks", rb"('activity_seconds': )15", b"1e999"),
    "endless walk": ("probe_holders", rb"('cpu_seconds': )0.1", b"1e999"),
    "a shared deadline in the far future": ("squeue", rb'("end_time":)[\d.]+', b"1e300"),
    "a filesystem's type that is not UTF-8": ("process_files", rb"( - fuse.)s3fs", b"\xff"),
    "huge remote file": ("remote", rb"(LAST/)99999", b"9" * 30),
    "remote file of a negative length": ("remote", rb"(200\n\n)12", b"-1"),
    "huge dimension": ("safetensors", rb'(proj.weight": \{"dtype": "BF16", "shape": \[)8', HUGE),
    "tensors that overlap": ("safetensors", rb'("data_offsets": \[)\d+', b"0"),
    "negative dimension": ("config", rb'("qk_rope_head_dim": )2', b"-9"),
    "half a character in a config": ("config", rb'("hidden_size": )16', rb'"\ud800"'),
    "NUL in a file's name": ("index", rb'("model)', rb"\u0000"),
    "NaN for a time": ("state", rb'("time": )1.5', b"NaN"),
    "endless time": ("state", rb'("time": )1.5', b"1e999"),
    "half a character in a name": ("exo", rb'("friendlyName": ")a', rb"\udc00"),
    "NaN for an age": ("prometheus", rb'(\[1.5, ")0.5', b"NaN"),
    "endless age": ("prometheus", rb'(\[1.5, ")2.5', b"Inf"),
    "NaN for a scrape's time": ("prometheus", rb'(name": "a"[^[]*\[)1.5', b'"NaN"'),
    "huge index": ("prometheus", rb'("index": ")0', b"9" * 5000),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_damage_that_is_too_rare_to_leave_to_chance(fault):
    name, pattern, new = FAULTS[fault]
    seed = next(seed for seed in TARGETS[name].seeds() if re.search(pattern, seed))
    TARGETS[name].check(re.sub(pattern, lambda found: found[1] + new, seed))


def test_gguf_tensors_that_overlap_are_refused():
    path = write_gguf("m.gguf", [4000, 4000])
    second_offset = struct.pack("<Q", 8000)
    path.write_bytes(path.read_bytes().replace(second_offset, bytes(8))[:-8000])
    with pytest.raises(InputError, match="tensors overlap"):
        read_model("m.gguf")


def test_a_series_below_zero_has_no_trend():
    trace = Trace()
    for t in range(100):
        trace.add(t, -1000, detail=16)
    assert (find_trend(trace, least_rise=1), is_flat(trace)) == (None, False)


@pytest.mark.parametrize("text", ["a" * 10**6, f"a={' ' * 10**6}="], ids=["name", "size"])
@in_own_process
def test_a_long_argument_is_refused_without_hanging(text):
    with pytest.raises(InputError, match="is not NAME=SIZE"):
        typed_nodes([text])
