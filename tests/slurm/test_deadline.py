"""The time limit of a Slurm that is older than its variables for it."""

import shutil
from pathlib import Path

import pytest

from runvitals.sources.squeue import TIMEOUT_SECONDS

from support import records, warnings_in

# Each call is noted, with the rank that made it.
SQUEUE = '#!/bin/sh\necho "$SLURM_JOB_ID $SLURM_PROCID" >>calls\nexec {} "$@"\n'
UNTIL_KNOWN = """until grep -qs '"kind":"deadline"' "$1"/*.jsonl; do sleep 1; done\n"""
TOO_SLOW = """
import pathlib, time, runvitals
step = 0
while "not finish" not in pathlib.Path("job.out").read_text():
    runvitals.mark(step := step + 1, total_steps=100_000)
    time.sleep(0.2)
"""
SAVING = """
import pathlib, time, runvitals
def save():
    pathlib.Path("saved").write_text(f"{time.time()}")
monitor = runvitals.monitor(save_before_deadline=save, deadline_margin=40)
pathlib.Path("ready").touch()
while not pathlib.Path("go").exists():
    time.sleep(0.5)
while True:
    monitor.step()
    time.sleep(0.5)
"""


@pytest.fixture(autouse=True)
def noted_calls(slurm):
    Path("bin").mkdir()
    Path("bin/squeue").write_text(SQUEUE.format(shutil.which("squeue")))
    Path("bin/squeue").chmod(0o755)
    Path("until_known.sh").write_text(UNTIL_KNOWN)


def submit(slurm, options, script):
    Path("job.sh").write_text(f"#!/bin/bash\nPATH=$PWD/bin:$PATH\n{script}\n")
    return slurm.shell(f"sbatch --parsable -o job.out {options} job.sh").split()[-1]


def start_time(slurm, job):
    shown = slurm.shell(f"SLURM_TIME_FORMAT=%s squeue -h -t all -j {job} -o '%A %S'")
    return int(dict(map(str.split, shown.splitlines()))[job])


@pytest.mark.in_ci
def test_one_call_tells_the_deadline_to_a_whole_script(slurm):
    script = """
export SQUEUE_STATES=PENDING SQUEUE_PARTITION=other SLURM_TIME_FORMAT=relative
runvitals run -o first -- sh until_known.sh first
srun runvitals run -o second -- sh until_known.sh second
"""
    job = submit(slurm, "--wait --nodes=2 --time=1-02:03:00", script)
    started = start_time(slurm, job)
    for folder in ("first", "second"):
        [deadline] = records(folder, "deadline")
        assert (deadline["source"], deadline["limit_seconds"]) == ("squeue", 93780)
        # The time left is counted from when the answer is read, and the call may be slow.
        assert -2 <= deadline["time"] - (started + 93780) <= TIMEOUT_SECONDS + 2
    assert Path("calls").read_text() == f"{job} 0\n"


def test_each_task_of_an_array_has_its_own_limit(slurm):
    script = "runvitals run -o $SLURM_ARRAY_TASK_ID -- sh until_known.sh $SLURM_ARRAY_TASK_ID"
    job = submit(slurm, "--hold --array=0-1 --time=30", script)
    slurm.shell(f"""
scontrol update job={job}_0 TimeLimit=45
scontrol release {job}
while [[ $(squeue -h -j {job}) ]]; do sleep 1; done
""")
    assert [records(task, "deadline")[0]["limit_seconds"] for task in "01"] == [2700, 1800]


def test_a_run_that_is_too_slow_is_told_so(slurm):
    Path("train.py").write_text(TOO_SLOW)
    submit(slurm, "--wait --time=15", "runvitals run -o run -- python train.py")
    [warning] = warnings_in(Path("job.out").read_text())
    assert "of 100000" in warning
    assert "--time=" in warning


def test_a_checkpoint_comes_before_the_limit_as_it_was_extended(slurm):
    Path("train.py").write_text(SAVING)
    job = submit(slurm, "--time=30", "TMPDIR=$PWD exec python train.py")
    # The first limit is set only once Python has started, however long that takes.
    now = int(slurm.shell("until [[ -e ready ]]; do sleep 1; done; date +%s"))
    started = start_time(slurm, job)
    minutes = (now - started) // 60 + 3
    slurm.shell(f"""
scontrol update job={job} TimeLimit={minutes}
touch go
until grep -qs end_time runvitals-squeue-*; do sleep 1; done
scontrol update job={job} TimeLimit={minutes + 1}
until [[ -s saved ]]; do sleep 1; done
""")
    assert 0 < float(Path("saved").read_text()) - (started + minutes * 60) < 60
    assert len(Path("calls").read_text().splitlines()) <= 3
