"""`monitor()` and `reduce()` without any framework."""

import pickle
import subprocess
import sys
import threading
import time
import weakref
from unittest.mock import Mock

import pytest

import runvitals
from runvitals.export import outbox
from runvitals.export.outbox import Outbox
from runvitals.export.sinks import DataPoint
from runvitals.injob import exporter as export
from runvitals.injob.ranks import combine, on_any_rank

from support import MIB, RUN, in_own_process, records, report, wait_for, warnings_in

FRAMEWORKS = {"torch", "lightning", "transformers", "fairseq2", "wandb", "mlflow", "tensorboard"}


def slow_batches(count, seconds):
    for batch in range(count):
        time.sleep(seconds)
        yield batch


def test_no_framework_is_imported_until_it_is_used():
    script = """
import sys, runvitals, runvitals.cli.main
import runvitals.integrations.fairseq2, runvitals.integrations.nanotron
runvitals.reduce(runvitals.monitor(export=print, save_on_low_memory=print).step())
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "runvitals.injob.monitor" in modules
    assert not FRAMEWORKS & set(modules)


@pytest.mark.parametrize("name", ["lightning", "transformers"])
def test_a_callback_without_its_framework_says_what_to_install(name):
    script = f"import sys; sys.path.append({runvitals.__path__[0] + '/..'!r}); "
    script += "sys.modules['msgspec'] = __import__('msgspec'); "
    script += "sys.path = [path for path in sys.path if 'site-packages' not in path]; "
    script += f"import runvitals.integrations.{name}"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith(f"pip install {name}")


@in_own_process
def test_the_first_step_has_the_jobs_figures(source):
    stats, expected = runvitals.monitor().step(), runvitals.snapshot().metrics
    assert stats["job_memory_limit_bytes"] == expected["job.memory.limit_bytes"]
    assert 0 < stats["job_memory_headroom_bytes"] <= stats["job_memory_limit_bytes"]
    assert stats["job_memory_used_bytes"] == pytest.approx(
        expected["job.memory.used_bytes"], rel=0.5
    )
    assert "data_wait_seconds" not in stats


def test_the_cores_of_workers_are_the_jobs_and_not_the_processes(puppet):
    job = puppet()
    job("monitor = runvitals.monitor(); os.fork() or exec('while True: pass')")
    wait_for(lambda: job("monitor.step()").get("job_cpu_used_cores", 0) > 0.1)
    job("monitor.step(); time.sleep(0.3)")
    assert job("monitor.step()")["cpu_percent"] < 10


@pytest.mark.parametrize("reset_peaks", [False, True])
@in_own_process
def test_the_kernels_peak_is_cleared_only_on_request(reset_peaks):
    monitor = runvitals.monitor(reset_peaks=reset_peaks)
    before = monitor.step()["peak_memory_rss_bytes"]
    len(b"x" * (200 * MIB))
    peaks = [monitor.step()["peak_memory_rss_bytes"] for _ in range(2)]
    assert [peak > before + 150 * MIB for peak in peaks] == [True, False]
    kernels = runvitals.snapshot().processes[0].peak_rss_bytes
    assert (kernels > before + 150 * MIB) == (not reset_peaks)


@in_own_process
def test_the_wait_for_data_is_the_time_inside_the_loader():
    monitor, inside = runvitals.monitor(), []

    def batches():
        while len(inside) < 3:
            since = time.perf_counter()
            time.sleep(0.02)
            inside.append(time.perf_counter() - since)
            yield len(inside)

    outside = time.perf_counter()
    for _ in monitor.loader(batches()):
        outside = time.perf_counter() - outside
        time.sleep(0.02)
        stats = monitor.step()
        assert inside[-1] <= stats["data_wait_seconds"] <= outside
        assert stats["data_wait_ratio"] <= outside / (outside + 0.02)
        outside = time.perf_counter()


@in_own_process
def test_a_wrapped_loader_behaves_as_the_loader_does():
    class Batch:
        pass

    class Loader(list):
        batch_size = 4

    loader = runvitals.monitor().loader(Loader([1, 2]))
    assert (len(loader), loader.batch_size, list(loader), list(loader)) == (2, 4, [1, 2], [1, 2])
    batches = iter(runvitals.monitor().loader(map(lambda n: 1 / n and Batch(), [1, 0, 1])))  # noqa: C417
    first = weakref.ref(next(batches))
    assert first() is None
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert len(list(batches)) == 1
    assert next(runvitals.monitor().loader(iter([5]))) == 5
    assert list(pickle.loads(pickle.dumps(runvitals.monitor().loader([1])))) == [1]


def test_a_recording_gets_steps_and_the_exact_wait(puppet):
    job = puppet(*RUN)
    job("monitor = runvitals.monitor(); batches = (time.sleep(n) for n in [0.5, 0.1, 0.1, 0.1])")
    job("[monitor.step() for _ in monitor.loader(batches)] and None")
    assert warnings_in(job.finish()) == []
    waited = records(kind="waited")[-1]
    assert report()["step"] == 4
    assert 0.3 <= waited["seconds"] <= waited["of_seconds"]
    assert waited["of_seconds"] <= waited["t"] - records(kind="waited")[0]["t"] - 0.49


@in_own_process
def test_steps_between_exports_leave_their_peaks_and_waits():
    got = []
    with runvitals.monitor(export=lambda *reading: got.append(reading), interval=999) as monitor:
        steps = []
        for batch in monitor.loader(slow_batches(4, 0.01)):
            len(b"x" * (200 * MIB * (batch == 1)))
            steps.append(monitor.step())
    (first, one), (last, rest) = got
    assert (first, one, last) == (1, steps[0], 4)
    assert rest["peak_memory_rss_bytes"] == steps[1]["peak_memory_rss_bytes"] > 200 * MIB
    assert rest["data_wait_seconds"] == pytest.approx(
        sum(s["data_wait_seconds"] for s in steps[1:])
    )


@pytest.mark.parametrize("fault", ["raises", "hangs"])
def test_a_sink_that_fails_for_ten_steps_gets_them_all_later(puppet, fault):
    job = puppet()
    job("import threading; got, mended = [], threading.Event()")
    trouble = "1 / mended.is_set()" if fault == "raises" else "mended.wait()"
    job(f"monitor = runvitals.monitor(export=lambda n, _: ({trouble}, got.append(n)), interval=0)")
    job("[monitor.step() for _ in range(10)] and time.sleep(0.1)")
    assert job("got") == []
    job("mended.set(), monitor.step()")
    wait_for(lambda: job("got") == list(range(1, 12)))
    assert len(warnings_in(job.finish())) == (fault == "raises")


def test_what_is_left_is_exported_at_exit_and_not_by_a_fork():
    script = """
import os, runvitals
monitor = runvitals.monitor(export=lambda step, _: print(step, flush=True), interval=999)
monitor.step(), monitor.step()
if os.fork():
    os.wait()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n2\n"


def test_a_fork_exports_its_own_steps():
    script = """
import os, runvitals
monitor = runvitals.monitor(export=lambda n, _: os.write(1, b"%d\\n" % n), interval=0)
monitor.step()
os.wait() if os.fork() else monitor.step()
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert sorted(printed.split()) == ["1", "2"]


def test_a_sink_that_never_answers_costs_bounded_memory_and_a_bounded_wait(monkeypatch, caplog):
    monkeypatch.setattr(outbox, "CAPACITY", 5)
    got, entered, mended = [], threading.Event(), threading.Event()
    box = Outbox("it", lambda batch: (entered.set(), mended.wait(), got.append(batch[0].step)))
    for step in range(100):
        box.put(DataPoint(0, step, {}))
        entered.wait()
    assert len(box) == 6
    box.wait(0.01)
    mended.set()
    box.close(60)
    assert got == [0, 95, 96, 97, 98, 99]
    assert [message.split(": ")[1] for message in caplog.messages] == [
        "it does not keep up, so old readings are dropped",
        "94 readings did not reach it",
    ]


def test_a_write_that_fails_after_closing_adds_no_warning(caplog):
    entered, closed = threading.Event(), threading.Event()
    box = Outbox("it", lambda batch: (entered.set(), closed.wait(), 1 / 0))
    box.put(DataPoint(0, 0, {}))
    entered.wait()
    box.close(0)
    closed.set()
    box._thread.join()
    assert caplog.messages == ["runvitals: 1 reading did not reach it"]


def test_a_reading_that_is_always_refused_does_not_block_the_rest(monkeypatch):
    monkeypatch.setattr(outbox, "_LONGEST_PAUSE_SECONDS", 0)
    got = []
    box = Outbox("it", lambda batch: got.append(1 / batch[0].step))
    for step in (1, 0, 2):
        box.put(DataPoint(0, step, {}))
    wait_for(lambda: got == [1, 0.5])
    box.close(0)


@pytest.mark.parametrize("fault", ["1 / 0", "time.sleep(999)"])
def test_a_registered_tracker_that_raises_or_hangs_is_left_out(puppet, fault):
    job = puppet()
    job("import types; answer = lambda: {'npu_bytes': 5, 'unknown': None}")
    job("npu = types.SimpleNamespace(get_stats=lambda: answer(), reset=lambda: 0)")
    job("runvitals.register_tracker('npu', lambda _: npu); monitor = runvitals.monitor('npu')")
    assert "unknown" not in wait_for(lambda: (s := job("monitor.step()")).get("npu_bytes") and s)
    job(f"answer = lambda: {fault}")
    assert "peak_memory_rss_bytes" in wait_for(
        lambda: "npu_bytes" not in (s := job("monitor.step()")) and s
    )
    [warning] = warnings_in(job.finish())
    assert "the tracker of npu is left out" in warning


def test_it_saves_once_at_a_step_when_memory_is_low(puppet):
    job = puppet(*RUN)
    job("saves = []; monitor = runvitals.monitor(save_on_low_memory=lambda: saves.append(1))")
    assert job("monitor.step() and saves") == []
    job("os.environ['SLURM_MEM_PER_NODE'] = '1'")
    wait_for(lambda: job("monitor.step() and saves"))
    assert job("monitor.step() and saves") == [1]
    job.finish()
    assert [each["name"] for each in records(kind="phase")] == ["checkpoint", ""]


def test_a_fork_saves_too_and_a_closed_monitor_stops_watching(puppet):
    job = puppet()
    job("import threading; monitor = runvitals.monitor(save_on_low_memory=lambda: os._exit(7))")
    loop = "os.environ.update(SLURM_MEM_PER_NODE='1') or all(iter(monitor.step, None))"
    assert job(f"os.waitstatus_to_exitcode(os.waitpid(os.fork() or {loop}, 0)[1])") == 7
    job("monitor.close()")
    wait_for(lambda: "runvitals-low" not in job("[each.name for each in threading.enumerate()]"))


@pytest.mark.parametrize(
    ("config", "device"), [("cuda:nccl", "cuda"), ("cuda:nccl,cpu:gloo", "cpu")]
)
def test_the_flag_is_on_a_device_that_the_group_takes(config, device, monkeypatch):
    torch = Mock(**{"distributed.get_rank.return_value": 0})
    torch.distributed.get_backend_config.return_value = config
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "torch.distributed", torch.distributed)
    on_any_rank(True)
    torch.tensor.assert_called_once_with([1], device=device)


@pytest.mark.parametrize(
    ("key", "worst"),
    [("total_loss", 1), ("loss/total", 1), ("cpu_memory/total", 0), ("free_bytes", 0)],
)
def test_which_end_is_the_worse(key, worst):
    assert combine([(0, "a", {key: 1}), (1, "b", {key: 9})])[f"{key}/worst_rank"] == worst


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"export": "comet"}, "choose from wandb, mlflow, tensorboard"),
        ({"export": 5}, "or functions, not 5"),
        ({"interval": -1}, "number of seconds"),
        ({"interval": float("nan")}, "number of seconds"),
        ({"save_on_low_memory": True}, "a function to call"),
        ({"save_before_deadline": True}, "save_before_deadline is a function to call"),
        ({"deadline_margin": "5min"}, "number of seconds"),
        ({"deadline_margin": 0}, "above 0"),
        ({"total_steps": 1e4}, "whole number"),
        ({"device": "no such"}, "not a device"),
    ],
)
def test_bad_arguments_are_refused_before_training(options, words):
    with pytest.raises(runvitals.InputError, match=words):
        runvitals.monitor(**options)


@in_own_process
def test_a_bad_step_number_is_counted_past():
    got = []
    with runvitals.monitor(export=lambda step, _: got.append(step), interval=0) as monitor:
        for number in (7, "x", None, 2**70, 0):
            monitor.step(number)
    assert got == [7, 8, 9, 10, 0]


def test_only_a_nodes_first_rank_exports_its_limit(monkeypatch):
    class Dashboard(list):
        batch, write, active_run = 1, list.extend, lambda _: True

    target = export.Target("tensorboard", None)
    monkeypatch.setattr(export, "parse_targets", lambda _: [target])
    for rank, local, names in [("4", "0", 2), ("5", "1", 1)]:
        monkeypatch.setenv("RANK", rank), monkeypatch.setenv("LOCAL_RANK", local)
        got = Dashboard()
        monkeypatch.setattr(export.Target, "sink_class", lambda *_, got=got: lambda *_: got)
        exporter = export.Exporter("tensorboard", 0)
        exporter.add(1, {"job_memory_used_bytes": 1, "job_memory_limit_bytes": 2}, 1)
        exporter.close()
        assert list(got[0].figures) == ["job.memory.used_bytes", "job.memory.limit_bytes"][:names]


def test_a_nodes_figure_counts_once_in_a_mean_and_less_of_it_is_worse():
    figures = [("a", 10, 1), ("a", 10, 2), ("a", 10, 3), ("b", 2, 2)]
    keys = "job_memory_headroom_bytes", "job_memory_used_bytes"
    reduced = combine(
        [
            (rank, node, dict(zip(keys, own, strict=True)))
            for rank, (node, *own) in enumerate(figures)
        ]
    )
    assert [(reduced[f"{key}/mean"], reduced[f"{key}/worst_rank"]) for key in keys] == [
        (6, 3),
        (2, 2),
    ]


@in_own_process
def test_reduce_alone_takes_a_dict_or_log_items():
    stats = {"a": 2, "b": float("nan"), "c": None, "d": "5", "e": [1]}
    assert runvitals.reduce(stats) == {"a/max": 2, "a/min": 2, "a/mean": 2, "a/worst_rank": 0}
    total = runvitals.snapshot().metrics["host.memory.total_bytes"]
    assert runvitals.reduce(runvitals.log_items())["cpu_memory/total/max"] == total
