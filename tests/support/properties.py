"""How property tests are run: the same examples every time, on a machine of any speed."""

import contextlib
import os
import tempfile

from hypothesis import HealthCheck, settings


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@contextlib.contextmanager
def fresh_folder():
    """For one example to work in, since all of a test's share its fixtures."""
    before = os.getcwd()
    with tempfile.TemporaryDirectory(dir=before) as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(before)
