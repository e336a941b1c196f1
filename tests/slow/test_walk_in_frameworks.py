"""The probe's walk over real tensors, graphs, arrays, frames and figures."""

import importlib.util

import pytest

from runvitals.injob.probe.client import ask_for_allocations

from support import PATIENCE_SECONDS, cannot_start
from support.walked import walked

TEN_MEGABYTES = """tensors rows corners aliases arrays slices bridged frames table images watched
wrapped watched_arrays metric.value""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def libraries():
    for name in ("torch", "torchmetrics", "matplotlib", "pandas"):
        if importlib.util.find_spec(name) is None:
            cannot_start(f"{name} is not installed; `make test-slow` installs it")


@pytest.fixture(scope="module")
def job(libraries):
    with walked("frameworks") as job:
        yield job


@pytest.fixture(scope="module")
def holders(job):
    return job.holders()


@pytest.mark.parametrize(
    "path", [*TEN_MEGABYTES, "model.head._forward_hooks[...].<closure activations>"]
)
def test_each_buffer_is_counted_once(holders, path):
    assert holders[f"train: {path}"].bytes == {"cpu": pytest.approx(1e7, rel=0.2)}


def test_what_takes_no_memory_is_not_counted(holders):
    assert holders["train: unreal"].bytes["cpu"] < 200_000
    assert "train: mapped" not in holders or holders["train: mapped"].bytes["cpu"] < 2000


def test_small_views_of_large_buffers_are_told(holders):
    views = {name for name, holder in holders.items() if holder.keeps_views}
    assert views == {"train: corners", "train: slices"}


def test_a_running_sum_is_a_graph(holders):
    total, long_total = holders["train: total"], holders["train: long_total"]
    assert (total.kind, total.has_hidden_bytes, total.is_rough) == ("graph", True, False)
    assert total.items == pytest.approx(100, abs=10)
    assert long_total.items == pytest.approx(10_000, abs=10)
    assert holders["train: losses"].keeps_graphs and not holders["train: tensors"].keeps_graphs


def test_hooks_and_figures_are_counted(holders):
    hooks = holders["train: model._forward_pre_hooks"]
    assert (hooks.kind, hooks.items) == ("hooks", 100)
    assert holders["matplotlib._pylab_helpers: Gcf.figs"].items == 40


def test_a_worker_tells_of_its_datasets_objects(job):
    largest = max(job.census(int(job.greeting)).holders, key=lambda each: each.objects)
    assert largest.path.endswith("dataset.samples") and largest.owner == "Samples"
    assert largest.objects == pytest.approx(300_000, rel=0.1)


def test_torch_without_a_device_has_no_allocations(job):
    pid = job.process.pid
    assert ask_for_allocations([pid], [job.probed.folder], PATIENCE_SECONDS) == {pid: []}


def test_no_override_or_hook_has_run(job, holders):
    assert job.tell() == "[]"


def test_a_tensor_that_has_become_a_subclass_is_not_asked(libraries):
    with walked("hazards", "changing_tensors") as changing:
        changing.census()
        assert changing.tell() == "[]"


def test_a_graph_is_measured_without_a_python_object_for_each_node(libraries):
    with walked("hazards", "running_sum") as summing:
        assert summing.holders()["running_sum: total"].items == 5000
        assert int(summing.tell()) <= 1


def test_a_storage_or_graph_that_may_be_being_replaced_is_not_read(libraries):
    with walked("hazards", "replaced_storage") as replacing:
        held = replacing.holders()["__main__: held"]
        assert held.has_hidden_bytes and held.bytes["cpu"] < 10_000
