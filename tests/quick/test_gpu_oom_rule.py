"""`gpu_oom`: each form of the error, each cause, and what it must not claim."""

import signal

import msgspec
import pytest

from runvitals.analysis.gpu.oom_texts import FORMS, read_refusal
from runvitals.core.holders import Census, Holder
from runvitals.recording.diagnostics import Holders
from runvitals.views.summary import summary

from support import GIB, MIB
from support.cases import process
from support.errors import KEY_ERROR, LOST, Job, raised, ranks
from support.gpus import TEXTS, card, cuda_error, job_on, torch_text

TORCH = {"ordinal": 0, "requested": 2, "total": 24, "free": 0.5, "allocated": 22.5, "unused": 0.2}
FIGURES = {
    "cuda": TORCH | {"own": 23.2, "limit": 23},
    "cuda, misspelt": TORCH | {"own": 23.2},
    "cuda, with private pools": TORCH | {"own": 23.2},
    "cuda, oldest": TORCH
    | {"ordinal": 1, "requested": 0.5, "free": 0, "allocated": 14, "unused": 9},
    "rocm": TORCH,
    "xpu": {"ordinal": 0, "requested": 2, "total": 24, "allocated": 23, "unused": 0.25},
    "mps": {"requested": 1, "allocated": 17, "unused": 0, "own": 17.5, "limit": 18},
    "cuda_async": {"ordinal": 0, "requested": 2, "total": 24, "free": 0.5, "allocated": 22},
    "vllm_start": {"ordinal": 0, "requested": 18, "total": 24, "free": 6},
    "vllm_no_cache": {},
    "vllm_long_request": {"requested": 8, "longest_sequence": 16384},
    "tensorflow": {"ordinal": 0, "requested": 2},
    "tensorflow_xla": {"requested": 2},
    "jax": {"requested": 2},
    "jax, by its size": {"ordinal": 0, "requested": 2},
    "driver": {},
    "library": {},
}
FRAGMENTED = torch_text(allocated=14, unused=9)
MPS_GRAPHS = TEXTS["mps"].replace("17.00", "2.00").replace("512.00 MB", "15.50 GB")
UNLISTED = torch_text(allocated=3, own=None)


def failed(text, *cards, **options):
    return job_on(*cards, **options).raises(10, cuda_error(text)).end(1).first()


def told(finding):
    return " ".join([finding.summary, *finding.details, finding.advice])


def test_every_form_has_a_text():
    assert {name.partition(",")[0] for name in TEXTS} == {form.name for form in FORMS}


@pytest.mark.parametrize("name", TEXTS)
def test_the_figures_of_each_form(name):
    refusal = read_refusal(TEXTS[name])
    read = {k: v for k, v in msgspec.structs.asdict(refusal).items() if type(v) is int}
    in_gib = {k: round(v / GIB, 2) if v > MIB else v for k, v in read.items()}
    assert (refusal.form.name, in_gib) == (name.partition(",")[0], FIGURES[name])


@pytest.mark.parametrize("name", TEXTS)
def test_each_form_is_one_problem_with_its_line(name):
    job = job_on(card(job=23.5)).raises(10, cuda_error(TEXTS[name])).end(1)
    assert job.findings() == [("problem", "gpu_oom", 10)]
    assert "train.py:9 in forward" in job.first().details[0]


@pytest.mark.parametrize(
    ("text", "cards", "cause", "words"),
    [
        (torch_text(), [], "too_big", "smaller batch"),
        (torch_text(asked=90, allocated=3, free=20), [], "too_big", "Check the shapes"),
        (FRAGMENTED, [], "fragmentation", "Set PYTORCH_ALLOC_CONF=expandable_segments:True"),
        (TEXTS["cuda, oldest"], [], "fragmentation", "PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb"),
        (torch_text(asked=12, allocated=14, unused=9), [], "too_big", "smaller batch"),
        (torch_text(allocated=2.3, listed=[(77, 20)]), [], "neighbour", "(pid 77)"),
        (torch_text(asked=9, allocated=20.3, listed=[(77, 2.5)]), [], "too_big", "held 2.5 GiB"),
        (torch_text(allocated=5, own=23.5), [], "outside_torch", "TensorFlow or JAX"),
        (torch_text(allocated=11, free=12, allowed=12), [], "cap", "per_process_memory_fraction"),
        (torch_text(allowed=23.5), [], "too_big", "smaller batch"),
        # In a container, the job's own entry has the host's PID.
        (torch_text(own=None, listed=[(9077, 23.4)]), [], "too_big", "smaller batch"),
        (torch_text(allocated=3, own=None, listed=[(1, 3.6), (2, 19.8)]), [], "neighbour", "id 2)"),
        (torch_text(allocated=3, own=None, listed=[(9077, 23.4)]), [], "outside_torch", "20.2 GiB"),
        # With no list, only the record tells a neighbour from another library.
        (UNLISTED, [], "unknown", "Nothing shows who held 20.3 GiB"),
        (UNLISTED, [card(job=3.5, others=20)], "neighbour", "other processes held 20.0 GiB"),
        (UNLISTED, [card(job=23.5)], "outside_torch", "20.3 GiB outside"),
        (UNLISTED, [card(job=None, others=20)], "neighbour", "20.0 GiB"),
        (torch_text(allocated=3, free=20), [], "unknown", "had room"),
        (TEXTS["driver"], [], "unknown", "Neither the error nor the record"),
        (TEXTS["driver"], [card(job=1)], "unknown", "cannot pin memory"),
        (TEXTS["driver"], [card(job=None, others=23.8, used_by_job=False)], "neighbour", "23.8"),
        (TEXTS["driver"], [card(job=23.8)], "too_big", "smaller batch"),
        (TEXTS["rocm"], [], "too_big", "smaller batch"),
        (TEXTS["xpu"], [], "too_big", "smaller batch"),
        (TEXTS["mps"], [], "too_big", "may have 18.0 GiB"),
        (MPS_GRAPHS, [], "outside_torch", "Metal"),
        (TEXTS["mps"].replace("17.00", "14.50").replace("512.00 MB", "3 GB"), [], "too_big", "3.0"),
        (TEXTS["cuda_async"], [], "too_big", "smaller batch"),
        (TEXTS["cuda_async"].replace("22.00", "9.00"), [], "unknown", "the allocator's pool"),
        (TEXTS["jax"], [], "unknown", "Neither the error nor the record"),
        (TEXTS["jax"].replace("648 ", "648000 "), [], "too_big", "Check the shapes"),
        (TEXTS["jax"], [card(job=18.3)], "cap", "XLA_CLIENT_MEM_FRACTION"),
        (TEXTS["jax"], [card(job=23)], "too_big", "jax.checkpoint"),
        (TEXTS["jax"], [card(job=18.3, others=5)], "too_big", "jax.checkpoint"),
        (TEXTS["jax"], [card(job=4, others=19.5)], "neighbour", "another card"),
        (TEXTS["tensorflow"], [card(job=23.3)], "too_big", "mixed precision"),
        (TEXTS["vllm_start"], [], "neighbour", "to 0.25 or less"),
        (TEXTS["vllm_no_cache"], [card(job=21)], "too_big", "`max_model_len`"),
        (TEXTS["vllm_no_cache"], [card(job=6)], "cap", "Raise `gpu_memory_utilization`"),
        (TEXTS["vllm_long_request"], [], "too_big", "to 16384 or less"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)  # fmt: skip
def test_the_cause_and_its_remedy(text, cards, cause, words):
    finding = failed(text, *cards)
    assert (finding.kind, finding.evidence["cause"]) == ("gpu_oom", cause)
    assert words in told(finding)
    assert "smaller batch" not in finding.advice or cause in ("too_big", "unknown")


def test_a_setting_that_is_on_is_not_advised():
    advice = failed(FRAGMENTED, torch_allocator="expandable_segments:True").advice
    assert advice.startswith("expandable_segments is set already")


def test_a_card_that_filled_where_pids_say_nothing_has_no_stated_cause():
    job = job_on(card(job=None)).sample(process(), devices=[card(job=None, others=23.8)])
    evidence = job.raises(10, cuda_error(TEXTS["driver"])).end(1).first().evidence
    assert (evidence["cause"], evidence["possible_causes"]) == ("unknown", ["too_big", "neighbour"])


@pytest.mark.parametrize(
    ("text", "cards"),
    [
        (TEXTS["library"], []),
        (TEXTS["library"], [card(job=4)]),
        (
            TEXTS["tensorflow"].replace("GPU:0", "CPU:0").replace("GPU_0_bfc", "cpu"),
            [card(job=23.5)],
        ),
        ("RESOURCE_EXHAUSTED: Out of memory allocating 9000000000 bytes.", [card(job=23.5)]),
        ("CUDA error: device-side assert triggered", [card(job=23.9)]),
    ],
)
def test_what_is_not_a_full_card_stays_an_exception(text, cards):
    assert failed(text, *cards).kind == "exception"


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ("<module>:29 train:20", "leak"),
        ("<module>:9 transformers/modeling_utils/from_pretrained:99", "too_big"),
        ("<module>:9 transformers/generation/utils/generate:99", "unknown"),
    ],
)
def test_steady_growth_is_a_leak_unless_a_model_loads_or_generates(frames, cause):
    job = job_on(seconds=0)
    for second in range(45):
        job.sample(*job.team, devices=[card(job=1 + second / 2, tensors=0.5 + second / 2)])
    findings = job.raises(10, cuda_error(torch_text(), frames)).end(1).report().findings
    [finding] = [each for each in findings if each.severity == "problem"]
    assert (finding.kind, finding.evidence["cause"]) == ("gpu_oom", cause)


def test_the_holder_of_a_leak_is_told_below_the_problem():
    job = job_on(seconds=0)
    for second in range(45):
        job.sample(*job.team, devices=[card(job=1 + second / 2, tensors=0.5 + second / 2)])
        if second in (15, 25, 40):
            sizes = {"items": second, "bytes": {"cuda:0": second * GIB // 2}}
            kept = Holder("fit", "losses", kind="container", type="list", **sizes)
            job.add(Holders(second + 1.01, Census(10, [kept]), GIB, None, None))
    report = job.raises(10, cuda_error(torch_text())).end(1).report()
    problem, note = report.findings
    assert (problem.evidence["cause"], note.severity) == ("leak", "note")
    assert "losses in fit: a list of 40" in summary(report, None)


def test_a_crowded_card_with_room_does_not_prove_a_neighbour():
    seen = failed(TEXTS["driver"], card(job=1, others=13)).evidence
    assert (seen["cause"], seen["possible_causes"]) == ("unknown", ["neighbour", "too_big"])


def test_the_page_cache_of_a_unified_card_is_no_neighbour():
    finding = failed(torch_text(allocated=3), msgspec.structs.replace(card(job=3.7), unified=True))
    assert finding.evidence["cause"] == "unknown"
    assert "page cache" in " ".join(finding.details)


def test_a_cache_that_grew_is_no_leak():
    job = job_on(seconds=0)
    for second in range(45):
        job.sample(*job.team, devices=[card(job=14.5 + second / 5)])
    assert (
        job.raises(10, cuda_error(FRAGMENTED)).end(1).first().evidence["cause"] == "fragmentation"
    )


def test_sibling_ranks_on_the_first_card_are_named():
    text = torch_text(allocated=16, listed=[(12, 3.4), (13, 3.4)])
    job = job_on(card(job=23.5), card(1), team=ranks()).raises(11, cuda_error(text))
    [finding] = job.raises(12, LOST, after=0.5).end(1).report().findings
    assert finding.summary == (
        "Rank 0 (pid 11) ran out of GPU memory on cuda:0: "
        "the job's own ranks 1 and 2 held 6.8 GiB of the card"
    )
    assert ("set_device" in finding.advice, finding.evidence["victim_ranks"]) == (True, [1])


def test_a_hosts_pid_that_equals_one_of_ours_is_no_sibling():
    text = torch_text(allocated=3, own=None, listed=[(9001, 3.6), (12, 19.8)])
    finding = job_on(team=ranks()).raises(11, cuda_error(text)).end(1).first()
    assert "another process held" in finding.summary


@pytest.mark.parametrize(
    ("pid", "ordinal", "held", "device"),
    [
        (12, 1, [23.5, 9, 9], "GPU-1"),
        (13, 0, [9, 9, 23.5], "GPU-2"),  # each rank sees only its own card
        (13, 0, [23.5, 23.5, 23.5], None),
        (11, 0, [23.5, 23.5, 23.5], "GPU-0"),
    ],
)
def test_the_card_is_named_only_where_it_is_known(pid, ordinal, held, device):
    job = job_on(*(card(index, job=size) for index, size in enumerate(held)), team=ranks())
    finding = job.raises(pid, cuda_error(torch_text(ordinal=ordinal))).end(1).first()
    assert finding.evidence.get("device") == device


def test_ranks_that_run_out_at_different_lines_are_one_problem():
    job = job_on(team=ranks()).raises(11, cuda_error(torch_text()))
    job.raises(12, cuda_error(torch_text(), "<module>:29 train:22"), after=0.11)
    assert job.end(1).findings() == [("problem", "gpu_oom", 11, 12)]


def test_an_error_that_stands_for_it_is_seen_through():
    cause = raised("torch.OutOfMemoryError", FRAGMENTED, "train:20 torch/nn/linear:9", "cause")
    wrapper = raised("TrainingError", "step 4 failed", "<module>:29 train:24")
    assert job_on().raises(10, wrapper, cause).end(1).first().evidence["cause"] == "fragmentation"


def test_one_that_was_handled_is_no_problem():
    oom = cuda_error(torch_text())
    job = job_on(card(job=23.5)).raises(10, oom, how="logged").sample(process(), count=30)
    assert job.end(0).findings() == []
    job = job_on(card(job=23.5)).raises(10, oom, how="logged").sample(process(), count=30)
    assert job.raises(10, KEY_ERROR).end(1).findings() == [("problem", "exception", 10)]


TRACEBACK = 'Traceback (most recent call last):\n  File "/job/a.py", line 3, in <module>\n    f()\n'


@pytest.mark.parametrize("name", [name for name in TEXTS if name != "tensorflow_xla"])
def test_each_form_from_the_end_of_stderr(name):
    printed = job_on(card(job=23.5), team=[process()], probe=False)
    printed.says(f"{TRACEBACK}RuntimeError: {TEXTS[name]}").end(1)
    keys = "cause", "figures"
    expected = failed(TEXTS[name], card(job=23.5)).evidence
    assert [printed.first().evidence[key] for key in keys] == [expected[key] for key in keys]


def test_one_that_aborts_native_code():
    words = f"terminate called after throwing an instance of 'c10::Error'\n  what():  {FRAGMENTED}"
    assert job_on().says(words).end(signal=signal.SIGABRT).findings() == [
        ("problem", "gpu_oom", 10)
    ]


@pytest.mark.parametrize("has_probe", [True, False])
def test_one_that_vllms_engine_logged_before_its_parent_gave_up(has_probe):
    gave_up = "Engine core initialization failed. See root cause above."
    logged = "(EngineCore_DP0 pid=11) ERROR 03-22 13:35:40 [core.py:8] ValueError: "
    logged += TEXTS["vllm_start"]
    job = Job([process(has_probe=has_probe)], probe=has_probe)
    if has_probe:
        job.raises(10, cuda_error(gave_up))
    [finding] = job.says(f"{logged}\n{TRACEBACK}RuntimeError: {gave_up}").end(1).report().findings
    assert (finding.kind, finding.evidence["cause"]) == ("gpu_oom", "neighbour")


@pytest.mark.parametrize(
    ("text", "kind", "tool"),
    [
        (TEXTS["driver"], "cuda", "nvidia-smi"),
        ("HIP error: out of memory", "rocm", "amd-smi process"),
        (TEXTS["jax"], "rocm", "amd-smi process"),
    ],
)
def test_a_neighbour_is_looked_for_with_the_tool_of_the_cards_maker(text, kind, tool):
    finding = failed(text, card(job=4, others=19.8, kind=kind))
    assert finding.evidence["cause"] == "neighbour"
    assert f"`{tool}`" in finding.advice
