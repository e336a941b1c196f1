"""The rules about growth, on seeded recordings from 15 seconds to a week long."""

import math
import random

import pytest

from runvitals.analysis.trend import find_trend
from runvitals.recording.events import Phase, Step
from runvitals.recording.series import Trace
from runvitals.sources.devices import Card

from support import GIB, MIB
from support.cases import LIMIT, Recording, process

WEEK = 7 * 86400
LENGTHS = [15, 20, 40, 300, 3600, 86400, WEEK]
GROWTH = [("problem", "memory_growth", 10)]


def series(seconds, mib_at, seed=0, glances=0):
    """The MiB, and their floor since the last, of at most 600 samples. Start-up takes a tenth of
    the run or ten minutes."""
    interval, noise = max(1.0, seconds / 600), random.Random(seed)
    for t in (interval * n for n in range(1, round(seconds / interval) + 1)):
        ready = min(1, t / min(seconds / 10, 600))
        seen = [(500 + mib_at(t - interval * n / 10)) * ready for n in range(glances)]
        yield t, (500 + mib_at(t)) * ready + noise.random(), min(seen, default=None)


def record(seconds, *shape, **options):
    recording = Recording(max(1.0, seconds / 600), limit=64 * GIB)
    for _, mib, floor in series(seconds, *shape, **options):
        recording.sample(process(mib=mib), job__memory__floor_bytes=floor and floor * MIB)
    return recording.end()


def trend_rate(seconds, mib_at, seed, glances=0):
    """With the thresholds of `memory_growth`. This is far quicker than a whole recording."""
    trace = Trace()
    for t, mib, floor in series(seconds, mib_at, seed, glances):
        trace.add(t, floor or mib, detail=16)
    trend = find_trend(trace, 16, 0.03, has_troughs=bool(glances))
    return trend and trend.per_second


def shapes(lengths=LENGTHS):
    """Forty seeded draws, of which the first few also go through the whole report."""
    for seed in range(40):
        yield lengths[seed % len(lengths)], random.Random(seed), seed, seed < min(5, len(lengths))


def rate_of(recording):
    [finding] = recording.report().findings
    assert (finding.kind, finding.pids) == ("memory_growth", [10])
    return finding.evidence["bytes_per_second"] / MIB


def leak(seconds, total):
    return lambda t: total * t / seconds


def saw(seconds, teeth, height, leaked=0):
    return lambda t: leaked * t / seconds + height * (t / seconds * teeth % 1)


def cache(seconds, full_at, size, is_gradual):
    fill = (lambda share: 1 - math.exp(-3 * share)) if is_gradual else lambda share: min(1, share)
    return lambda t: size * fill(t / seconds / full_at)


def stairs(seconds, moments):
    return lambda t: 200 * sum(t / seconds > at for at in moments)


def test_a_leak_is_found_and_its_rate_is_right():
    for seconds, draw, seed, is_whole in shapes():
        total = 100 * 200 ** draw.random()
        shape, rate = leak(seconds, total), pytest.approx(total / seconds, rel=0.05)
        assert trend_rate(seconds, shape, seed) == rate, seed
        assert not is_whole or rate_of(record(seconds, shape, seed)) == rate, seed


def test_a_slow_leak_under_a_large_sawtooth():
    for seconds, draw, seed, is_whole in shapes([3600, 86400, WEEK]):
        shape = saw(seconds, draw.uniform(8, 30), draw.uniform(1000, 5000), leaked=1000)
        rate = pytest.approx(1000 / seconds, rel=0.15)
        assert trend_rate(seconds, shape, seed, glances=10) == rate, seed
        assert not is_whole or rate_of(record(seconds, shape, seed, glances=10)) == rate, seed


def test_a_sawtooth_is_no_problem():
    for seconds, draw, seed, is_whole in shapes():
        # A recorder sees the floor of quicker teeth by its glances.
        shape = saw(seconds, min(draw.uniform(1.7, 40), seconds / 2.5), draw.uniform(50, 5000))
        assert trend_rate(seconds, shape, seed) is None, seed
        findings = record(seconds, shape, seed).findings() if is_whole else []
        assert [each for each in findings if each[:2] != ("note", "memory_spike")] == [], seed


def test_a_cache_that_levels_off_is_nothing():
    for seconds, draw, seed, is_whole in shapes():
        shape = cache(seconds, draw.uniform(0.1, 0.8), draw.uniform(50, 5000), seed % 2)
        assert trend_rate(seconds, shape, seed) is None, seed
        assert not is_whole or record(seconds, shape, seed).findings() == [], seed


def test_a_step_or_two_up_is_nothing():
    for seconds, draw, seed, is_whole in shapes():
        shape = stairs(seconds, [draw.random() for _ in range(1 + seed % 2)])
        assert trend_rate(seconds, shape, seed) is None, seed
        assert not is_whole or record(seconds, shape, seed).findings() == [], seed


def test_uneven_steps_that_then_stand_still_have_levelled_off():
    for seed in range(300):
        draw, trace, mib = random.Random(seed), Trace(), 200
        for t in range(50):
            mib += draw.choice([-10, 0, 0, 0, 15, 15, 40]) if t < 39 else 0
            trace.add(t, mib, detail=16)
        assert find_trend(trace, 16, has_troughs=True) is None, seed


def test_a_week_of_samples_fits_a_few_hundred_points_and_still_shows_its_leak():
    trace = Trace()
    for t in range(0, WEEK, 10):
        trace.add(t, 10 * GIB + t * 1000 + t % 7001 * MIB, detail=16)
    assert len(trace.points) < 400
    assert find_trend(trace, MIB).per_second == pytest.approx(1000, rel=0.02)


def test_a_leak_that_began_in_the_last_hours_of_a_week():
    recording = record(WEEK, lambda t: max(0, t - WEEK + 5 * 3600) / 2)
    assert (recording.findings(), rate_of(recording)) == (GROWTH, pytest.approx(0.5, rel=0.05))


@pytest.mark.parametrize(("seconds", "ending"), [(15, 2), (18, 5), (40, 9), (300, 9), (3600, 60)])
def test_a_leak_is_found_in_a_job_that_frees_it_and_is_slow_to_exit(seconds, ending):
    recording = record(seconds + ending, lambda t: 1000 * t / seconds * (t <= seconds))
    assert rate_of(recording) == pytest.approx(1000 / seconds, rel=0.05)


@pytest.mark.parametrize(("seconds", "rest"), [(15, 8), (60, 15), (3600, 200)])
def test_memory_that_is_freed_for_the_rest_of_the_work_is_no_leak(seconds, rest):
    findings = record(seconds + rest, lambda t: 1000 * t / seconds * (t <= seconds)).findings()
    assert "memory_growth" not in [each[1] for each in findings]


@pytest.mark.parametrize("seconds", [30, 60, 300])
@pytest.mark.parametrize(
    "afterwards", [lambda _: 900, lambda _: 500, lambda t: 30 * t], ids=["most", "half", "refilled"]
)
def test_loading_and_then_a_few_seconds_of_work_is_no_leak(seconds, afterwards):
    def mib_at(t):
        return 1000 * t / seconds if t <= seconds else afterwards(t - seconds)

    assert "memory_growth" not in [each[1] for each in record(seconds + 8, mib_at).findings()]


@pytest.mark.parametrize(("freed_at", "is_flat"), [(24, False), (30, True)])
def test_memory_is_flat_only_if_it_is_kept_until_the_last_moments(freed_at, is_flat):
    [node] = record(32, lambda t: 1000 * (t <= freed_at)).report().nodes
    assert node.memory_is_flat == is_flat


def test_growth_that_leaves_years_is_only_noted():
    assert record(WEEK, lambda t: 100 * t / WEEK).findings() == [("note", "memory_growth", 10)]


def test_the_grower_is_named_with_its_rate_for_each_step_and_the_time_left():
    recording = Recording()
    for t in range(1, 31):
        recording.add(Step(t - 0.01, 10, 20 * t))
        recording.sample(process(), process(11, 100 + 40 * t), process(12, 100 + t % 2))
    [finding] = recording.end().report().findings
    assert (finding.pids, finding.evidence["bytes_per_step"]) == (
        [11],
        pytest.approx(2 * MIB, rel=0.01),
    )
    assert finding.evidence["seconds_left"] == pytest.approx((LIMIT / MIB - 1500) / 40, 0.01)
    assert finding.summary == "Worker (pid 11) grew by 40.0 MiB/s (2.0 MiB a step)"
    assert recording.report().request.memory_is_a_floor


def test_a_process_that_is_renamed_late_has_leaked_since_it_began():
    recording = Recording()
    for t in range(1, 31):
        name = "python" if t < 25 else "pt_data_worker"
        recording.sample(process(), process(11, 100 + 40 * t, name=name))
    assert recording.end().findings() == [("problem", "memory_growth", 11)]


def test_processes_that_pile_up_are_the_growth():
    recording = Recording()
    for t in range(1, 21):
        recording.sample(process(), *(process(11 + n, 20) for n in range(t)))
    [finding] = recording.end().report().findings
    assert (finding.evidence["grew"], finding.pids) == ("processes", [])


@pytest.mark.parametrize(("faults", "expected"), [(10**6, [("problem", "memory_growth")]), (9, [])])
def test_shared_memory_that_grows_is_the_jobs_only_if_it_could_have_filled_it(faults, expected):
    recording = Recording()
    for t in range(20):
        recording.sample(process(minor_faults=faults), cgroup__memory__shared_bytes=t * 50 * MIB)
    assert recording.end().findings() == expected


def beside_growing_shared_memory(others_mib, *, faults=0, moves=0, maps=0, leaks=0):
    """Shared memory grows by 10 MiB/s in the cgroup of a job whose workers copy 600 MiB."""
    recording = Recording()
    for t in range(20):
        held = (500 + (30 + leaks) * t) * MIB
        figures = {f"job__memory__{n}_bytes": held for n in ("used", "unreclaimable", "peak")}
        main = process(mib=500 + leaks * t, minor_faults=faults, shmem_bytes=maps * t * MIB)
        recording.sample(
            main,
            *(process(pid, 0, minor_faults=15 * t * 256) for pid in (11, 12)),
            job__memory__copied_bytes=30 * t * MIB,
            job__io__moved_bytes=moves * t * MIB,
            cgroup__memory__anonymous_bytes=held + others_mib * MIB,
            cgroup__memory__shared_bytes=10 * t * MIB,
            **figures,
        )
    findings = recording.end().report().findings
    return [(f.severity, f.evidence["grew"]) for f in findings if f.kind == "memory_growth"]


@pytest.mark.parametrize(
    ("others_mib", "job", "expected"),
    [
        (900, {}, []),
        (900, {"faults": 10**7}, [("note", "shared_memory")]),
        (900, {"moves": 200}, [("note", "shared_memory")]),
        (900, {"moves": 11}, [("problem", "shared_memory")]),
        (900, {"maps": 10}, [("problem", "shared_memory")]),
        (50, {"faults": 10**7}, [("problem", "shared_memory")]),
    ],
    ids=["copies", "churns", "reads a lot", "writes as much", "maps as much", "is alone"],
)
def test_beside_neighbours_shared_memory_is_a_problem_only_with_a_sign_of_the_job(
    others_mib, job, expected
):
    assert beside_growing_shared_memory(others_mib, **job) == expected


def test_a_neighbours_shared_memory_hides_no_leak():
    [(_, grew)] = beside_growing_shared_memory(900, faults=10**7, leaks=5)
    assert grew == "process"


def build(parent_mib_per_second=0, later_are_larger=1):
    """Four compilers at a time, which each grow for 8 s."""
    recording = Recording()
    for t in range(40):
        ages = [(slot, *divmod(t + 2 * slot, 8)) for slot in range(4)]
        compilers = [
            process(100 + 4 * unit + slot, 20 + 12 * age + later_are_larger * t)
            for slot, unit, age in ages
        ]
        recording.sample(process(mib=100 + parent_mib_per_second * t), *compilers)
    return recording.end()


def test_processes_that_come_and_go_are_not_blamed_for_a_leak():
    [finding] = build().report().findings
    assert (finding.severity, finding.pids) == ("note", [])
    assert finding.advice.startswith("Short-lived processes held it")


def test_a_leak_is_named_beside_processes_that_come_and_go():
    assert build(parent_mib_per_second=8).findings() == GROWTH


@pytest.mark.parametrize(
    ("faults", "expected"), [(10**5, [("problem", "copy_on_write", 11, 12)]), (10, [])]
)
def test_copying_is_one_problem_and_only_if_the_workers_did_it(faults, expected):
    recording = Recording()
    for t in range(20):
        workers = [process(pid, 0, minor_faults=faults) for pid in (11, 12)]
        total = {
            f"job__memory__{n}_bytes": (500 + 30 * t) * MIB
            for n in ("used", "unreclaimable", "peak")
        }
        recording.sample(
            process(mib=500), *workers, job__memory__copied_bytes=30 * t * MIB, **total
        )
    assert recording.end().findings() == expected


@pytest.mark.parametrize(("libraries", "kinds"), [(76, []), (5, ["copy_on_write"])])
def test_copied_imports_are_nothing_even_if_other_jobs_share_the_libraries(libraries, kinds):
    recording = Recording()
    for t in range(20):
        copied = 135 * MIB * (t > 5)
        workers = [process(pid, 0, minor_faults=12_000) for pid in (11, 12, 13)]
        total = {f"job__memory__{n}_bytes": 150 * MIB + copied for n in ("used", "peak")}
        total["job__memory__unreclaimable_bytes"] = 148 * MIB + copied
        main = process(mib=148, shared_bytes=libraries * MIB)
        recording.sample(main, *workers, job__memory__copied_bytes=copied, **total)
    assert [kind for _, kind, *_ in recording.end().findings()] == kinds


def test_a_mapped_dataset_and_a_full_page_cache_are_nothing():
    recording = Recording()
    for t in range(30):
        mapped = dict.fromkeys(
            ["job__memory__used_bytes", "job__memory__peak_bytes"], t * LIMIT // 30
        )
        recording.sample(process(), cgroup__memory__usage_bytes=LIMIT, **mapped)
    assert recording.end().findings() == []
    assert recording.report().request.memory_bytes <= 1.5 * GIB


@pytest.mark.parametrize(("seconds", "each", "code"), [(20, 5, 0), (3, 70, 1)])
def test_open_files_are_named_before_the_limit_and_ram_is_not_blamed(seconds, each, code):
    recording = Recording()
    for t in range(1, seconds + 1):
        trainer = process(mib=100 + 9 * t, open_files=10 + each * t, open_files_limit=256)
        trainer.minor_faults = 10**6
        recording.sample(
            trainer, process(11, open_files=20), cgroup__memory__shared_bytes=9 * t * MIB
        )
    assert recording.end(code).findings() == [("problem", "fd_growth", 10)]


@pytest.mark.parametrize("seconds", [1, 2, 20])
def test_many_files_that_are_opened_once_are_nothing(seconds):
    recording = Recording().sample(process(open_files=5, open_files_limit=256), count=3)
    recording.sample(process(open_files=240, open_files_limit=256), count=seconds)
    assert recording.end(1).findings() == []


@pytest.mark.parametrize(
    ("growing", "steady", "expected"),
    [
        ("allocator.active_bytes", "memory.job_bytes", ["gpu_memory_growth"]),
        ("memory.job_bytes", "power_watts", ["gpu_memory_growth"]),
        ("memory.job_bytes", "allocator.active_bytes", []),  # only torch's cache grows
        ("memory.used_bytes", "power_watts", []),  # it may be anyone's
    ],
)
def test_growth_on_a_device(growing, steady, expected):
    recording = Recording()
    for t in range(1, 21):
        metrics = {growing: t * 100 * MIB, steady: GIB, "memory.total_bytes": 4000 * MIB}
        card = Card(id="GPU-a", kind="cuda", name="A", index=0, metrics=metrics)
        recording.sample(process(), devices=[card])
    findings = recording.end().report().findings
    assert [each.kind for each in findings] == expected
    assert all(each.evidence["seconds_left"] == 20 for each in findings)


@pytest.mark.parametrize(
    ("at", "mib", "expected"),
    [(8, 5000, "problem"), (8, 900, "note"), (8, 260, "note"), (8, 150, None), (1, 900, None)],
    ids=["half the limit", "far from the limit", "small", "too small", "at start-up"],
)
def test_a_spike(at, mib, expected):
    recording = Recording().sample(process(), count=at)
    recording.add(Phase(at + 0.2, 10, "checkpoint"), Phase(at + 0.3, 10, ""))
    recording.sample(process(peak_rss_bytes=mib * MIB), job__memory__peak_bytes=mib * MIB)
    findings = recording.sample(process(), count=10).end().report().findings
    found = [(each.severity, each.kind, each.pids, each.evidence["phase"]) for each in findings]
    assert found == [(expected, "memory_spike", [10], "checkpoint")] * bool(expected)


@pytest.mark.parametrize(("share", "expected"), [(0.97, "problem"), (0.92, "note"), (0.85, None)])
def test_near_the_limit(share, expected):
    recording = Recording().sample(process(mib=LIMIT / MIB * share), count=15).end()
    assert recording.findings() == [(expected, "near_limit")] * bool(expected)


def test_a_host_that_others_fill_is_not_the_jobs_limit():
    recording = Recording().sample(process(), count=15, job__memory__headroom_bytes=MIB)
    assert recording.end().findings() == []


@pytest.mark.parametrize(("faults", "expected"), [(900, [("problem", "swapping", 10)]), (0, [])])
def test_swapping_counts_only_if_the_job_waits_for_it(faults, expected):
    recording = Recording()
    for t in range(15):
        trainer = process(swap_bytes=200 * MIB, major_faults=faults * t)
        recording.sample(trainer, host__paging__swapped_in_bytes=t * 50 * MIB)
    assert recording.end().findings() == expected


def test_a_fast_leak_of_files_late_in_a_run_is_seen_between_thinned_rows():
    recording = Recording().sample(process(open_files=20, open_files_limit=256), count=701)
    for count in (90, 160, 230):
        recording.sample(process(open_files=count, open_files_limit=256))
    assert recording.end(1).findings() == [("problem", "fd_growth", 10)]


def test_the_rise_that_the_limit_cut_short_does_not_lower_the_rate_of_files():
    recording = Recording()
    for count in (20, 20, 100, 170, 240, 250):
        recording.sample(process(open_files=count, open_files_limit=256))
    [finding] = recording.end(1).report().findings
    assert finding.evidence["files_per_second"] == 70


@pytest.mark.parametrize(("headroom_mib", "room_mib"), [(9000, 3050), (500, 500), (0, 0)])
def test_shared_memory_has_the_lesser_room_of_memory_and_dev_shm(headroom_mib, room_mib):
    recording = Recording()
    for t in range(20):
        recording.sample(
            process(minor_faults=10**7),
            cgroup__memory__shared_bytes=t * 50 * MIB,
            host__shm__free_bytes=(4000 - t * 50) * MIB,
            job__memory__headroom_bytes=headroom_mib * MIB,
        )
    [growth] = [each for each in recording.end().report().findings if each.kind == "memory_growth"]
    assert growth.evidence["headroom_bytes"] == room_mib * MIB
