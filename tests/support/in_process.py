"""Calls the command's `main` in this process, with the result that a real process would give."""

import contextlib
import logging
import math
import os
import subprocess
import tempfile
import warnings
from unittest import mock


def call_main(arguments):
    from runvitals.cli.main import main

    with tempfile.NamedTemporaryFile("w+") as stdout, tempfile.NamedTemporaryFile("w+") as stderr:
        with (
            _redirected(1, stdout) as out,
            _redirected(2, stderr) as err,
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            # pytest would keep warnings to itself, and a test of a silent stderr must see them.
            mock.patch.object(logging.root, "handlers", []),
            warnings.catch_warnings(record=True) as warned,
            mock.patch("runvitals.core.warn._given", set()),
            # On a slow machine, a line of progress would join what a test expects on stderr.
            mock.patch("runvitals.views.progress._PATIENCE_SECONDS", math.inf),
        ):
            try:
                code = main(arguments)
            except SystemExit as ending:  # as after --help
                code = ending.code
            for warning in warned:
                print(warning, file=err)
        return subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())


@contextlib.contextmanager
def _redirected(descriptor, file):
    """The descriptor itself is replaced, since the command can be told to write to /dev/stdout."""
    saved = os.dup(descriptor)
    try:
        with open(file.name, "ab") as appended:
            os.dup2(appended.fileno(), descriptor)
        with open(descriptor, "w", closefd=False) as stream:
            yield stream
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)
