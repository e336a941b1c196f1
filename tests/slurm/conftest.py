import pytest

from support.slurm import Slurm


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Slurm(tmp_path_factory.mktemp("slurm")) as started:
        yield started


@pytest.fixture
def slurm(cluster, monkeypatch, clean_surroundings):
    """One cluster serves every test, so a job's id is whatever `sbatch --parsable` says."""
    yield cluster.enter_new_folder(monkeypatch)
    cluster.shell("scancel --user root")
