"""Real full disks, a real hung mount and real limits on threads, in tools/guest."""

import sys

import pytest

from support import MIB, PROJECT, records, report, warnings_in

pytestmark = pytest.mark.alone

SCRIPT = PROJECT / "tests" / "support" / "exhausting_in_guest.py"
# Jobs that run at once share a cgroup, so none that must be healthy runs beside one that grows.
JOBS = {
    "v2": ["checkpoints+small_files", "removed_again+rotating", "beside_a_neighbour", "threads"],
    "v1": ["threads", "threads_of_a_user"],
}


@pytest.fixture(scope="module")
def guests():
    rest = "--pids", "120", "--limit", "1G", "--", sys.executable, SCRIPT
    return {guest: ["--cgroup", guest, *rest, *jobs] for guest, jobs in JOBS.items()}


def test_checkpoints_fill_the_disk_that_holds_the_record_while_another_hangs(ran):
    [problem], _, _, stderr, shared = ran("v2", "checkpoints")
    [warning], folder = warnings_in(stderr), shared / "checkpoints"
    seen = problem["evidence"]
    assert (problem["kind"], seen["mount"], seen["filled_by"]) == ("disk_full", "/mnt", "job")
    assert (seen["function"], seen["total_bytes"]) == ("checkpoints", 24 * MIB)
    assert "left on /mnt, and at this rate they run out in" in warning
    assert report(folder)["outcome"] == {"kind": "failed", "exit_code": 1}
    [hung] = records(folder, "sources")[-1]["skipped"]["disks"]
    assert (hung["source"], hung["code"]) == ("/srv", "no_answer")


def test_small_files_use_up_the_inodes_of_a_mount_that_only_the_job_has(ran):
    [problem], _, _, stderr, _ = ran("v2", "small_files")
    [warning] = warnings_in(stderr)
    assert (problem["evidence"]["mount"], problem["evidence"]["resource"]) == ("/mnt", "inodes")
    assert "of 500 inodes are left on /mnt" in warning


def test_a_file_that_is_gone_with_the_job_still_names_its_disk(ran):
    [problem], *_ = ran("v2", "removed_again")
    assert (problem["kind"], problem["evidence"]["mount"]) == ("disk_full", "/mnt")


@pytest.mark.parametrize("job", ["rotating", "beside_a_neighbour"])
def test_a_job_that_fills_nothing_has_no_problem_and_no_warning(ran, job):
    problems, _, _, stderr, _ = ran("v2", job)
    assert (problems, warnings_in(stderr)) == ([], [])


@pytest.mark.parametrize(
    ("guest", "job", "limit", "source"),
    [
        ("v2", "threads", 120, "cgroup"),
        ("v1", "threads", 120, "cgroup"),
        ("v1", "threads_of_a_user", 90, "ulimit"),
    ],
)
def test_threads_are_warned_of_and_then_refused(ran, guest, job, limit, source):
    [problem], _, _, stderr, _ = ran(guest, job)
    [warning] = warnings_in(stderr)
    seen = problem["evidence"]
    assert (problem["kind"], seen["function"]) == ("thread_growth", "threads")
    assert (seen["thread_limit"], seen["limit_source"]) == (limit, source)
    assert "kept starting threads" in problem["summary"]
    assert f"({limit}) allows" in warning
