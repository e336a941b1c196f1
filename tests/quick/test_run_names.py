"""What a run is called, its labels, and where it ran."""

import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import runvitals
from runvitals.cli.main import main
from runvitals.recorder.header import new_header
from runvitals.recorder.options import RecorderOptions
from runvitals.recording.folders import default_folder
from runvitals.recording.naming import run_name
from runvitals.sources.git import read_commit

from support import assert_one_clear_line
from support.in_process import call_main

NAMES = {
    "train.py": [
        "/usr/bin/python3.12 -u -X dev -W ignore src/train.py --config c.py",
        "bash -c 'python train.py'",
        "bash -lc 'cd x && VAR=1 python train.py 2>&1 | tee log.py'",
        "bash -euxo pipefail -c 'source env.sh; ./setup.sh\n exec python train.py >o.py'",
        "sh -c 'for s in 1 2; do $PYTHON train.py --port $(shuf -n 1 a.py); done'",
        "sh -c '# it is a.py\npython \\\n train.py \"unclosed'",
        """sh -c 'sh -c "nice python train.py"'""",
        """bash -c 'exec "$@"' sh python train.py""",
        "timeout -s INT --foreground 1.5h env -u A B=c.py nice -n 5 ./train.py",
        "srun -N2 --job-name x --unknown-switch python train.py",
        "torchrun --standalone --nproc-per-node gpu train.py",
        "python -m torch.distributed.run --nproc 2 train.py",
        "accelerate launch --config_file a.yaml --multi_gpu train.py",
        "deepspeed --num_gpus 8 train.py --deepspeed ds.json",
        "python -m cProfile -o out train.py",
        "unknown-wrapper --flag python train.py",
    ],
    "pkg.train": [
        "python -um pkg.train conf.py",
        "uv run --with torch -m pkg.train",
        "conda run -n env --no-capture-output python -m pkg.train",
        "torchrun --nnodes 2 -m pkg.train",
        "apptainer exec --nv -B /a:/b image.sif bash -c 'python -m pkg.train'",
    ],
    "pytest": [
        "uv run --frozen pytest tests/test_a.py",
        "poetry run pytest -q",
        "pixi run -e gpu pytest",
        "python -m pytest tests/test_a.py",
    ],
    "solver": [
        "mpirun -np 4 --mca btl self -x A -hostfile h --oversubscribe ./solver -m model",
        "srun -pgpu -n 4 --exclusive taskset -c 0-3 stdbuf -oL bin/solver in.dat",
        "sh -c 'module load gcc && time ./solver <in >out'",
    ],
    "prepare.py+train.py": ["sh -c 'python prepare.py && python train.py; python train.py'"],
    "job.sh": ["bash -x job.sh train.py"],
    "python": ["python -c 'import a'", "python", "timeout 5 python -c pass"],
    "sh": ["sh -c 'id -u; cat; exit 3'", "sh -c '$CMD'", "sh -c"],
    "sleep": ["timeout 5 sleep 9"],
    "the job": [""],
}


@pytest.mark.parametrize(("name", "line"), [(n, line) for n in NAMES for line in NAMES[n]])
def test_the_default_name(name, line):
    assert run_name(None, shlex.split(line)) == name


WORDS = sorted({word for lines in NAMES.values() for line in lines for word in line.split()})


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=8)))
def test_any_command_has_a_name(words):
    assert isinstance(run_name(None, words), str)
    assert run_name(None, ["bash", "-c", " ".join(words)])


def test_the_default_folder_has_the_name_and_stays_in_its_home():
    assert default_folder(["sh", "-c", "python train.py"], {}).endswith("-train")
    folder = Path(default_folder(["python"], {}, "../lr 3/é"))
    assert (folder.parent.name, folder.name[15:]) == (".runvitals", "-lr-3")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--name", " "], "printable"),
        (["--name", "a\x1b[2J"], "printable"),
        (["--name", "a" * 101], "at most 100"),
        (["--label", "lr"], "KEY=VALUE"),
        (["--label", "=1"], "1 to 64 letters"),
        (["--label", "a b=1"], "1 to 64 letters"),
        (["--label", "a=" + "x" * 1001], "over 1000"),
        ([f"--label=k{n}=1" for n in range(65)], "at most 64"),
    ],
)
def test_a_bad_name_or_label_is_refused(flags, words):
    assert_one_clear_line(call_main(["watch", "0", *flags]), words)


def test_record_refuses_them_too():
    with pytest.raises(runvitals.InputError, match="name"), runvitals.record(name=""):
        pass


@pytest.mark.parametrize(
    "line", ["--label a=1 b=x=y --quiet -- job", "--label a=1 --label b=x=y job"]
)
def test_labels_may_share_a_flag_and_the_jobs_own_are_left_alone(line, monkeypatch):
    calls = []
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setattr("runvitals.supervisor.supervisor.run", lambda *a, quiet: calls.append(a))
    main(["run", *line.split(), "--label", "c=3", "d=4", "--"])
    [(command, options)] = calls
    assert command == ["job", "--label", "c=3", "d=4", "--"]
    assert options.labels == {"a": "1", "b": "x=y"}


def git(*arguments):
    settings = ["user.name=a", "user.email=a@example.com", "protocol.file.allow=always"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
    return subprocess.check_output(command, text=True, env=environment).strip()


def commit(folder):
    git("-C", folder, "commit", "-q", "--allow-empty", "-m", folder)
    return git("-C", folder, "rev-parse", "HEAD")


def test_the_commit_is_the_one_that_git_names():
    def read(folder):
        return read_commit(os.path.abspath(folder))

    git("init", "-q", "main")
    os.mkdir("main/deep")
    assert read("main") is None
    first = commit("main")
    assert read("main/deep") == first
    git("-C", "main", "worktree", "add", "-q", "../tree")
    second = commit("tree")
    git("-C", "main", "pack-refs", "--all")
    assert (read("main"), read("tree")) == (first, second)
    git("-C", "main", "submodule", "add", "-q", os.path.abspath("tree"), "inner")
    assert read("main/inner") == second
    git("-C", "main", "checkout", "-q", "--detach", second)
    assert read_commit("/main", root=os.getcwd()) == second
    Path("main/.git/HEAD").write_bytes(b"ref: \xff\0")
    assert read("main") is None


def header_of(mode="run", **labels):
    options = RecorderOptions(mode, None, 1, pss=True)
    options.pid = os.getpid()
    options.describe("baseline", labels)
    return new_header(options, ["python"], {}, None)


@pytest.mark.parametrize("mode", ["run", "watch"])
def test_the_header_says_where_the_job_ran_and_keeps_no_secret(mode, monkeypatch):
    monkeypatch.setattr("runvitals.recorder.background._BRIEF_SECONDS", 60)
    git("init", "-q")
    made = commit(".")
    header = header_of(mode, lr=0.1, api_key="hunter 2", db="pg://me:hunter2@db/x", odd="\udcff")
    assert (header.name, header.working_folder, header.commit) == ("baseline", os.getcwd(), made)
    assert header.labels == {
        "lr": "0.1",
        "api_key": "***",
        "db": "pg://me:***@db/x",
        "odd": r"\xff",
    }


def test_a_repository_that_hangs_costs_only_the_commit(monkeypatch):
    is_over = threading.Event()
    monkeypatch.setattr("runvitals.recorder.header.read_commit", lambda *_: is_over.wait())
    header = header_of()
    is_over.set()
    assert (header.commit, header.working_folder) == (None, os.getcwd())
