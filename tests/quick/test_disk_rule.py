"""`disk_full` and its warning, on made-up readings."""

import signal

import pytest
from msgspec.structs import replace

from runvitals.core.disks import Disk, WrittenFile
from runvitals.recorder.forecasts import Forecasts
from runvitals.recording import format
from runvitals.sampling.sample import Sample
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.mounts import mount_of, read_mounts

from support import GIB
from support.cases import process
from support.errors import KEY_ERROR, Job, raised
from support.machine import Machine

SAVE = raised("RuntimeError", "unexpected pos 64 vs 0", "<module>:29 save:12")
FILE = WrittenFile(10, "/scratch/run/step-9.pt", GIB)
SHARD = WrittenFile(10, "/scratch/tokens/part-9.bin", GIB)


def disk(free, written=0, mount="/scratch", total=100, **fields):
    """Sizes are in GiB."""
    counts = dict.fromkeys(["passed_bytes", "stored_bytes"], int(written * GIB))
    fields = {"type": "ext4", "writer_pid": 10, "write_calls": 0} | counts | fields
    return Disk(mount, mount, total_bytes=total * GIB, free_bytes=int(free * GIB), **fields)


def job_with(*series):
    """A reading of each series every second, recorded when it changes."""
    job, before = Job([process()], 0), ()
    for disks in zip(*series, strict=True):
        job.add(format.Disks(job.t + 1, [each for each in disks if each not in before]))
        job.sample(process())
        before = disks
    return job


def warnings(series):
    forecasts = Forecasts()
    return [(t, w) for t, d in enumerate(series) for _, w in forecasts.check(Sample(t, disks=[d]))]


def kept(seconds, **fields):
    """Checkpoints of 5 GiB, every 10 s, onto 50 GiB."""
    return [disk(50 - 5 * (t // 10), 5 * (t // 10), **fields) for t in range(seconds)]


HEALTHY = {
    "rotating": [disk(25 - 5 * min(t // 10, 3), 5 * (t // 10), file=FILE) for t in range(120)],
    "95% full": [disk(500 - t / 100, t / 100, total=10_000, file=FILE) for t in range(120)],
    "a download": [disk(50 - min(t, 30), min(t, 30), file=FILE) for t in range(120)],
    "preprocessing": [disk(50 - t / 6, t / 6, file=SHARD) for t in range(120)],
    "a chance match": [disk(60 - t / 2, t * 0.8) for t in range(121)],
    "a copy, then logs": [disk(50 - 45 * (t > 3) - t / 1e4, 45 * (t > 3)) for t in range(120)],
    "a last save": [disk(50 - 3 * max(0, t - 110), 3 * max(0, t - 110)) for t in range(120)],
    "a neighbour": [disk(60 - t / 2, is_named=True) for t in range(121)],
    "a neighbour, and pipes": [disk(60 - t / 2, passed_bytes=t * GIB // 2) for t in range(121)],
    "a neighbour, and another disk": [disk(60 - t / 2, 5 * t) for t in range(121)],
    "always full": [disk(0, t, is_named=True) for t in range(120)],
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_has_no_finding_and_no_warning(name):
    assert (job_with(HEALTHY[name]).end().findings(), warnings(HEALTHY[name])) == ([], [])


def test_kept_checkpoints_are_found_before_the_disk_is_full():
    finding = job_with(kept(65, file=FILE)).end().first()
    assert (finding.severity, finding.kind, finding.pids) == ("problem", "disk_full", [10])
    seen = finding.evidence
    assert (seen["mount"], seen["filled_by"], seen["path"]) == ("/scratch", "job", FILE.path)
    assert seen["seconds_left"] == pytest.approx(40, rel=0.2)


def test_the_warning_comes_while_checkpoints_still_fit():
    (t, warning), *_ = warnings(kept(100))
    assert t == 80
    assert warning == (
        "only 10.0 GiB of 100 GiB are left on /scratch, and at this rate they run out in 20 s"
    )


def test_a_finished_copy_of_one_file_is_a_note():
    series = [disk(50 - t, t, file=replace(FILE, bytes=t * GIB)) for t in range(30)]
    assert job_with(series).end().findings() == [("note", "disk_full", 10)]


def test_work_that_took_most_of_the_room_is_a_problem_only_if_it_was_cut_short():
    series = [disk(50 - t, t, file=SHARD) for t in range(30)]
    assert job_with(series).end().findings() == [("note", "disk_full", 10)]
    assert ("problem", "disk_full", 10) in job_with(series).end(signal=signal.SIGINT).findings()


def test_a_neighbour_that_fills_the_disk_of_the_jobs_log_is_a_note_and_a_warning():
    series = [disk(60 - t / 2, t / 1e5, file=replace(FILE, bytes=t)) for t in range(110)]
    finding = job_with(series).end().first()
    assert (finding.severity, finding.pids, finding.evidence["filled_by"]) == ("note", [], "others")
    assert "path" not in finding.evidence
    assert warnings(series)[0][1].endswith("others seem to be filling it")


@pytest.mark.parametrize("freed", [0, 5], ids=["left", "freed as it dies"])
def test_the_disk_leads_the_error_and_keeps_its_line(freed):
    working_folder = [disk(70, mount="/", is_named=True)] * 102
    job = job_with([*kept(101), disk(freed, 50)], working_folder).raises(10, SAVE).end(1)
    assert job.findings() == [("problem", "disk_full", 10), ("note", "exception", 10)]
    seen = job.first().evidence
    assert (seen["mount"], seen["free_bytes"], seen["line"]) == ("/scratch", 0, 12)
    assert "probably" not in job.first().summary


@pytest.mark.parametrize("series", [[disk(3)] * 20 + [disk(3, 3)], [*kept(90), disk(2, 48)]])
def test_a_file_that_no_reading_saw_probably_did_not_fit(series):
    finding = job_with(series).raises(10, SAVE).end(1).first()
    assert finding.summary == "The filesystem at /scratch probably ran out of space"


def test_the_path_in_an_error_chooses_among_full_disks():
    error = raised("OSError", "[Errno 28] No space left on device: '/b/x/1.json'", "save:12")
    full = [[disk(0, mount=mount, is_named=mount == "/a")] * 5 for mount in ("/a", "/b", "/")]
    finding = job_with(*full).raises(10, error).end(1).first()
    assert (finding.evidence["mount"], finding.evidence["filled_by"]) == ("/b", "unknown")


@pytest.mark.parametrize(
    ("error", "series"),
    [
        (SAVE, [disk(0)] * 20),
        (SAVE, [disk(50, is_named=True)] * 20),
        (raised("OSError", "[Errno 122] Disk quota exceeded", "save:12"), kept(101)),
        (KEY_ERROR, kept(101)),
        (KEY_ERROR, kept(65)),
    ],
    ids=["a stranger's full disk", "room", "a quota", "a bug at a full disk", "a bug before it"],
)
def test_an_error_that_no_disk_explains_stays_the_problem(error, series):
    found = job_with(series).raises(10, error).end(1).findings()
    assert [kind for severity, kind, *_ in found if severity == "problem"] == ["exception"]


def test_a_crash_is_not_put_down_to_a_disk_that_is_filling():
    found = job_with(kept(65)).end(signal=signal.SIGSEGV).findings()
    assert found == [("problem", "killed", 10), ("note", "disk_full", 10)]


def test_a_program_without_a_probe_probably_failed_of_it():
    finding = job_with(kept(101)).end(1).first()
    assert finding.summary.endswith("ran out of space, which is probably why the job failed")


def test_inodes_run_out_with_space_to_spare():
    counts = [{"free_inodes": 3000 - 100 * t, "write_calls": 100 * t} for t in range(31)]
    series = [disk(50, total_inodes=10_000, **each) for each in counts]
    error = raised("OSError", "[Errno 28] No space left on device: '1.json'", "save:12")
    seen = job_with(series).raises(10, error).end(1).first().evidence
    assert (seen["resource"], seen["free_inodes"], seen["filled_by"]) == ("inodes", 0, "job")
    assert "700 of 10,000 inodes" in warnings(series)[0][1]


def test_mounts_are_told_from_what_cannot_fill():
    machine = Machine()
    machine.write(
        "proc/self/mountinfo",
        "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:2 / /proc rw - proc proc rw\n"
        "3 1 0:3 / /dev/shm rw - tmpfs none rw\n4 1 0:3 / /run/shm rw - tmpfs none rw\n"
        "5 1 0:5 / /data ro - nfs a:/ ro\n6 1 0:6 / /my\\040disk rw - autofs none rw\n"
        "7 6 0:7 / /my\\040disk rw shared:1 - nfs4 a:/b rw\nnonsense\n",
    )
    mounts = read_mounts(Files(str(machine.root)), "/proc/self")
    assert [(m.point, m.type) for m in mounts if m.is_a_disk] == [
        ("/", "ext4"),
        ("/my disk", "nfs4"),
    ]
    assert [mount_of(path, mounts).id for path in ("/my disk/a", "/database")] == [7, 1]
    assert [m.point for m in mounts if m.is_automounted] == ["/my disk"]
