import pytest

from support import cannot_start
from support.guest import boot


@pytest.fixture(scope="session")
def working_guest(tmp_path_factory):
    result = boot(tmp_path_factory.mktemp("trial"), "--", "true")
    if result.returncode:
        cannot_start(f"the guest does not boot: {result.stderr[-2000:]}")
