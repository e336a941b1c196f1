"""The walk of jobs that a careless read would crash, stall or change."""

import platform

import pytest

from support.walked import walked


def test_generators_are_read_as_they_run_and_as_they_wait_for_another():
    with walked("hazards", "running_generators") as job:
        [kept] = [each for each in job.holders().values() if each.path == "kept"]
        assert kept.scope.endswith("inner") and kept.items == 1000


def test_a_cache_that_is_dropped_as_it_is_read_is_not_freed_on_our_thread():
    with walked("hazards", "dropped_cache") as job:
        job.census()
        assert job.tell() == "[]"


def test_keys_that_are_attributes_too_are_not_told():
    with walked("hazards", "keys_as_attributes") as job:
        holders = job.holders()
        assert "secret" not in " ".join(holders)
        assert holders["__main__: held"].bytes["cpu"] == pytest.approx(2e7, rel=0.1)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc tells")
def test_malloc_is_not_asked_to_count_very_many_free_chunks():
    with walked("hazards", "many_free_chunks") as job:
        assert job.census().heap.malloc_free_bytes is None
