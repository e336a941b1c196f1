"""Which filesystems are asked for their space."""

import os
import sys

import pytest

from runvitals.sampling.disks import space, watcher
from runvitals.sampling.sample import Sample
from runvitals.sampling.sources import Sources
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.mounts import read_mounts
from runvitals.sources.processes import Ending, Job

from support.cases import process
from support.machine import Machine

MOUNTS = """\
1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 0:2 / /named rw - nfs4 a:/b rw
3 1 0:3 / /unused rw - nfs4 a:/c rw
4 1 0:4 / /backup rw - autofs none rw
5 4 8:5 / /backup rw - ext4 /dev/sdb1 rw
6 1 0:6 / /not-yet-mounted rw - autofs none rw
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_network_mounts_and_automounts_are_left_alone_unless_the_job_uses_them(monkeypatch):
    machine, asked = Machine(), set()
    machine.write("proc/self/mountinfo", MOUNTS)
    mounts = read_mounts(Files(str(machine.root)), "/proc/self")
    monkeypatch.setattr(watcher, "read_mounts", lambda *_: mounts)
    monkeypatch.setattr(space.SpaceReader, "read", lambda _, of: asked.update(of.values()) or {})
    sources = Sources(Job(os.getpid()), Files())
    sources.processes.read()
    disks = watcher.DiskWatcher(sources, Files(), from_start=True)
    job = process(os.getpid(), command=["train", "--out=/named/a", "/not-yet-mounted/b"])
    disks.add_to(Sample(1, processes=[job]), 0)
    disks.add_to(Sample(2, endings=[Ending(2, job, 1 << 8)]), 0)
    assert asked == {"/", "/named"}
