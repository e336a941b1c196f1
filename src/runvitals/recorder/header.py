"""The header of a new stream: which run it belongs to, what writes it, and on what machine."""

import contextlib
import os
import sys

from runvitals import __version__
from runvitals.core.text import decode
from runvitals.recorder.background import briefly
from runvitals.recorder.options import RecorderOptions
from runvitals.recording.command import masked
from runvitals.recording.folders import new_stream_name, next_sequence
from runvitals.recording.format import FORMAT, Header, Machine, RecorderId
from runvitals.sources import launcher, presence
from runvitals.sources.git import read_commit
from runvitals.sources.grant import read_grant

_TORCH_ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF"
_SETTING_CHARACTERS = 200


def new_header(
    options: RecorderOptions,
    command: list[str],
    environment: launcher.Environment,
    folder: str | None,
) -> Header:
    """`command` and `environment` are the job's. The command must be masked already."""
    node, rank = launcher.node_name(os.environ), launcher.rank(environment)
    run, launch = launcher.run_ids(environment)
    sequence = next_sequence(folder) if folder else 1
    us, uname = presence.identify(os.getpid()), os.uname()
    system = f"{uname.sysname} {uname.release} {uname.machine}"
    allocator = next(filter(None, map(environment.get, _TORCH_ALLOCATOR)), "")
    root = f"/proc/{options.pid}/root" * (options.mode == "watch" and sys.platform == "linux")
    working_folder = _working_folder(options)
    return Header(
        format=FORMAT,
        stream=new_stream_name(node, sequence),
        part=0,
        node=node,
        mode=options.mode,
        command=command,
        pid=options.pid,
        time=round(options.time, 3),
        interval_seconds=options.interval_seconds,
        rank=rank.number if rank else None,
        recorder=RecorderId(*us) if us else None,
        host_oom_kills=options.host_oom_kills,
        version=__version__,
        machine=Machine(system, os.sysconf("SC_PAGE_SIZE"), presence.boot_id()),
        monotonic=round(options.monotonic, 3),
        run=run,
        launch=launch,
        sequence=sequence,
        probe=options.probe,
        torch_allocator=decode(allocator)[:_SETTING_CHARACTERS] or None,
        grant=read_grant(environment, root),
        job=launcher.job_id(environment),
        array_size=launcher.array_size(environment),
        is_named=options.folder is not None,
        name=options.name,
        labels={key: _masked_label(key, value) for key, value in options.labels.items()},
        working_folder=working_folder and decode(working_folder),
        commit=briefly(lambda: read_commit(working_folder, root)) if working_folder else None,
    )


def _masked_label(key: str, value: str) -> str:
    return masked([f"{key}={value}"])[0].partition("=")[2]


def _working_folder(options: RecorderOptions) -> str | None:
    """A job that we did not attach to started in ours, though it may have left it by now."""
    with contextlib.suppress(OSError):
        if options.mode != "watch":
            return os.getcwd()
        import psutil

        with contextlib.suppress(psutil.Error):
            return psutil.Process(options.pid).cwd() or None
    return None
