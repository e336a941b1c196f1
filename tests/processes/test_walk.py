"""The probe's walk in real processes: what it names, and that the job cannot tell."""

import ctypes.util
import platform
import sys

import msgspec
import pytest

from runvitals.injob.probe.client import ask_for_allocations, ask_for_holders

from support import GIB, MIB, PATIENCE_SECONDS, PROJECT
from support.probed import Probed
from support.walked import walked

FIT = "Trainer.fit" if sys.version_info >= (3, 11) else "fit"
# Each has 10 MB more in each round.
KINDS = {
    "__main__: listed": ("container", "list", None),
    "__main__: by_key": ("container", "dict", None),
    "__main__: unique": ("container", "set", None),
    "__main__: records": ("container", "list", None),
    "__main__: errors": ("container", "list", None),
    "__main__: history[...]": ("container", "list", None),
    "__main__: recent": ("container", "deque", 5000),
    "__main__: waiting": ("queue", "Queue", 7000),
    "__main__: scheduled": ("queue", "Queue", None),
    "__main__: sent": ("queue", "Queue", None),
    "__main__: executor._work_queue": ("queue", "SimpleQueue", None),
    "__main__: unbounded": ("cache", "_lru_cache_wrapper", None),
    "__main__: bounded": ("cache", "_lru_cache_wrapper", 4000),
    "__main__: with_default.<default seen>": ("container", "list", None),
    "__main__: remember.<closure kept>": ("container", "list", None),
    "__main__: cycled": ("container", "cycle", None),
    "__main__: Trainer.shared": ("container", "list", None),
    "__main__: text": ("object", "str", None),
    "__main__: raw": ("object", "bytearray", None),
    "__main__: stream": ("object", "BytesIO", None),
    "generate: buffer": ("container", "list", None),
    f"{FIT}: local": ("container", "list", None),
    f"{FIT}: captured": ("container", "list", None),
    f"{FIT}: self.outputs": ("container", "list", None),
    f"{FIT}: self.slotted.items": ("container", "list", None),
    f"{FIT}: self.callbacks[...].outputs": ("container", "list", None),
    f"{FIT}: self.last": ("container", "Link", None),
    "logging: Logger.manager.loggerDict[...].handlers[...].buffer": ("container", "list", 10**6),
}


@pytest.fixture(scope="module")
def rounds():
    with walked("plain") as job:
        first = job.holders()
        job.tell()
        return first, job.holders()


@pytest.fixture
def probed():
    probed = Probed()
    yield probed
    probed.channel.close()


@pytest.mark.parametrize("name", KINDS)
def test_a_holder_keeps_its_name_as_it_grows(rounds, name):
    for number, holders in enumerate(rounds, 1):
        holder = holders[name]
        assert (holder.kind, holder.type, holder.most_items) == KINDS[name]
        assert holder.bytes == {"cpu": pytest.approx(number * 10**7, rel=0.2)}
        assert holder.kind == "object" or holder.items == pytest.approx(number * 1000, abs=20)


def test_nothing_else_is_large(rounds):
    large = {name for name, holder in rounds[1].items() if holder.bytes["cpu"] > MIB}
    assert large == {*KINDS, "in_thread: of_thread"}


def test_a_holder_has_its_place_and_its_items(rounds):
    holder = rounds[0][f"{FIT}: self.outputs"]
    with open(holder.file) as file:
        assert "self.wait(" in file.readlines()[holder.line - 1]
    assert (holder.owner, holder.item_type, holder.objects) == ("Trainer", "bytes", 1001)


def test_no_key_or_value_is_told(rounds):
    assert b"secret" not in msgspec.json.encode(rounds)


def test_it_runs_none_of_the_jobs_code_and_leaves_its_locals_and_modules():
    with walked("traps") as job:
        assert job.holders()["__main__: owner.kept"].bytes["cpu"] == pytest.approx(1e7, rel=0.01)
        assert job.tell() == "[]"


@pytest.mark.parametrize("how", ["plain", "traced", "audited", "forking"])
def test_it_keeps_nothing_alive_as_all_changes_under_it(how):
    with walked("churn", how, PYTHONMALLOC="debug") as job:
        assert {job.holders()["__main__: kept"].items for _ in range(15)} == {1000}
        assert job.tell() == "[]"


def test_stacks_are_told_during_a_walk_and_the_job_may_end_in_one():
    with walked("churn", "slow") as job:
        pid, folders = job.process.pid, [job.probed.folder]
        assert ask_for_holders([pid], folders, 0) == {}
        assert job.probed.ask(pid)
        assert ask_for_holders([pid], folders, 0.2) == {}  # it is still under way


def heap_of(probed, job):
    return ask_for_holders([job.pid], [probed.folder], PATIENCE_SECONDS)[job.pid].heap


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc tells")
def test_the_heap_tells_used_memory_from_free(probed, puppet):
    job = puppet(env=probed.environment)
    job("import ctypes; type('S', (ctypes.Structure,), {'_fields_': []})")  # 3.14 needs that
    before = heap_of(probed, job)
    job("exec('blocks = [bytearray(50_000) for _ in range(2000)]; del blocks[::2]', globals())")
    job("exec('floats = [n + 0.5 for n in range(100_000)]', globals())")
    after = heap_of(probed, job)
    assert after.malloc_used_bytes - before.malloc_used_bytes == pytest.approx(5e7, rel=0.1)
    assert after.malloc_free_bytes - before.malloc_free_bytes == pytest.approx(5e7, rel=0.1)
    assert after.python_blocks - before.python_blocks == pytest.approx(100_000, rel=0.1)


@pytest.mark.skipif(not ctypes.util.find_library("jemalloc"), reason="it needs jemalloc")
def test_another_malloc_leaves_glibcs_figures_unknown(probed, puppet):
    job = puppet(env=probed.environment | {"LD_PRELOAD": ctypes.util.find_library("jemalloc")})
    heap = heap_of(probed, job)
    assert (heap.malloc_used_bytes, heap.malloc_free_bytes) == (None, None)


def test_allocations_are_told_once_the_job_has_started_a_device(probed, puppet):
    def allocations():
        return ask_for_allocations([job.pid], [probed.folder], PATIENCE_SECONDS)[job.pid]

    job = puppet(env=probed.environment)
    job(f"__import__('sys').path.append({str(PROJECT / 'tests')!r})")
    assert allocations() == []
    job("import contextlib, functools, re, typing")  # as the real torch does
    job("__import__('stand_ins.fake_torch').fake_torch.install() and None")
    assert allocations() == []
    job(f"__import__('torch').cuda.hold({GIB}, {2 * GIB}, device=1)")
    [found] = allocations()
    assert (found.ordinal, found.active_bytes, found.reserved_bytes) == (1, GIB, 2 * GIB)
