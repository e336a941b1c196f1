"""Commands that hand their work to a daemon or another host."""

import shlex
from pathlib import Path

import pytest

from support import MIB, cli, report
from support.streams import MadeUp, reading


def process(command, pid=10, parent=1, mib=4, role="other"):
    words, held = shlex.split(command), mib * MIB
    figures = {"rss_bytes": held, "peak_rss_bytes": held, "role": "main" if parent == 1 else role}
    return reading(pid, parent, command=words, name=words[0][-15:], **figures)


def write(main, *stages):
    """Each stage is a count of samples, and the processes that the main one has then."""
    job = MadeUp(command=main.command)
    for count, *others in stages or [(10,)]:
        total = sum(each.rss_bytes for each in [main, *others])
        limit = {"job.memory.limit_bytes": 4000 * MIB}
        job.samples(*[total] * count, processes=[main, *others], metrics=limit)
    job.end()
    return report()


@pytest.mark.parametrize(
    ("command", "client"),
    [
        ("/usr/bin/srun -N2 python train.py", "srun"),
        ("env -i A=1 time -p nice -n 5 timeout 2h srun python train.py", "srun"),
        ("bash -lc 'cd work && module load cuda\nexec srun python train.py'", "srun"),
        ("sbatch train.sh", "sbatch"),
        ("sudo docker --context x run image", "docker"),
        ("docker compose up", "docker"),
        ("podman --remote run image", "podman"),
        ("podman-remote run image", "podman"),
        ("ssh host python train.py", "ssh"),
        ("rsh host python train.py", "ssh"),
        ("sshd -D", None),
        ("kubectl exec pod -- python train.py", "kubectl"),
        ("python3 /venv/bin/ray job submit -- python train.py", "ray"),
        ("podman run image", None),
        ("ray start --block", None),
        ("python srun.py", None),
        ("python train.py --launcher srun", None),
        ("python -c 'import ssh'", None),
        ("bash -c 'python train.py; ssh host notify'", None),
        ('bash -c "srun \'"', None),
        ("mpirun -n 2 python train.py", None),
    ],
)
def test_a_client_is_known_by_its_command(command, client):
    summary = write(process(command))
    assert summary.get("unmeasured", {}).get("client") == client
    assert ("peak_memory_bytes" in summary, "request" in summary) == (not client, not client)


def test_a_clients_figures_are_nowhere_and_pass_no_check():
    write(process("srun python train.py"))
    checked = cli("report", "out", "--max-memory", "1GiB", "--html", "page.html")
    assert checked.returncode == 1
    for text in (checked.stdout, cli("report", "out", "--json").stdout):
        assert "peak" not in text
    for text in (checked.stdout, checked.stderr, Path("page.html").read_text()):
        assert "`srun runvitals run -- ...`" in text
        assert "MiB" not in text


SCRIPT, TRAINER = process("bash job.sh"), process("python train.py", mib=900)
SRUN, SSH = process("srun python train.py", 11, 10), process("ssh host orted", 11, 10)
DOCKER, WORK = process("docker run image", 11, 10), process("python prepare.py", 12, 10, mib=900)
RANK = process("python train.py", 12, 10, role="rank")


@pytest.mark.parametrize(
    ("main", "stages", "missing"),
    [
        (SCRIPT, [(40,), (2, SRUN)], "all of srun"),
        (process("python launch.py", mib=15), [(10, SRUN)], "all of srun"),
        (SCRIPT, [(10, SSH, process("tee log", 12, 10))], "all of ssh"),
        (SCRIPT, [(10, DOCKER)], "all of docker"),
        (SCRIPT, [(10, WORK), (10, SRUN)], "part of srun"),
        (SCRIPT, [(3, WORK), (10, DOCKER)], "part of docker"),
        (process("mpirun -n 2 x"), [(1, SSH, RANK), (20, RANK)], "part of mpirun"),
        (process("mpirun -n 2 x"), [(10, SSH)], "all of mpirun"),
        (SCRIPT, [(1, SRUN), (40, WORK)], None),
        (SCRIPT, [(20, SSH), (10, WORK)], None),
        (SCRIPT, [(10, WORK), (10, process("srun runvitals run -- x", 11, 10))], None),
        (TRAINER, [(10, SSH)], None),
        (TRAINER, [(10, DOCKER)], None),
        (TRAINER, [(10, process("sbatch again.sh", 11, 10))], None),
        (process("python small.py"), [(10, process("kubectl logs -f pod", 11, 10))], None),
    ],
)
def test_a_client_is_known_by_the_processes(main, stages, missing):
    summary = write(main, *stages)
    found = summary.get("unmeasured")
    assert missing == (
        found and f"{'part' if 'is_partial' in found else 'all'} of {found['client']}"
    )
    assert ("peak_memory_bytes" in summary) == (not missing or missing.startswith("part"))
    assert ("request" in summary) == (missing in (None, "part of mpirun"))
    assert cli("report", "out", "--max-memory", "2GiB").returncode == bool(missing)


def test_work_keeps_its_peak_when_the_shell_then_becomes_a_client():
    shell = process("bash -c 'python prepare.py; srun python train.py'")
    job = MadeUp(command=shell.command).samples(*[900 * MIB] * 10, processes=[shell, WORK])
    job.samples(*[4 * MIB] * 10, processes=[process("srun python train.py")]).end()
    assert (report()["peak_memory_bytes"], report()["unmeasured"]["is_partial"]) == (
        900 * MIB,
        True,
    )
