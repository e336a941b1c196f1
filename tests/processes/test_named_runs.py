"""Names and labels on their way from each kind of recording to `list`."""

import os
import sys

from support import RUNVITALS, cli, cli_json, report, wait_for


def listed():
    return {run["name"]: run for run in cli_json("list")["runs"]}


def test_run_record_and_watch_are_listed_and_found_by_name(start):
    os.mkdir(".runvitals")
    cli("run", "-o", "unnamed", "--", "true")
    assert os.listdir(".runvitals") == []
    cli("run", "-o", "out", "--name", "ran", "--label", "lr=1", "token=hunter2", "--", "true")
    script = "import runvitals\nwith runvitals.record(name='block', labels={'n': 3}): input()"
    job = start(sys.executable, "-c", script)
    wait_for(lambda: "block" in listed())
    watcher = start(RUNVITALS, "watch", job.pid, "--name", "watched")
    wait_for(lambda: "watched" in listed())
    assert listed()["watched"]["outcome"] == {"kind": "running"}
    job.communicate("\n")
    watcher.communicate()
    assert listed()["watched"]["outcome"] == {"kind": "ended"}
    assert report("block")["labels"] == {"n": "3"}
    assert report("out")["labels"] == {"lr": "1", "token": "***"}
    assert {report(name)["working_folder"] for name in ("out", "block", "watched")} == {os.getcwd()}
    wait_for(lambda: "ran" in listed())
