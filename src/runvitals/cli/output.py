"""A file that the user asked for. One that is there already stays until the new one is whole."""

import contextlib
import io
import os
import shutil
import sys
from collections.abc import Iterator
from typing import TextIO

from runvitals.model.errors import CannotDo, InputError
from runvitals.recording.folders import PART_NAME

STDOUT = "-"


def file_argument(name: str) -> str:
    return STDOUT if name == "/dev/stdout" else os.path.expanduser(name)


@contextlib.contextmanager
def output_file(name: str) -> Iterator[TextIO]:
    if name == STDOUT:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    if not os.path.basename(name):
        raise InputError(f"{name!r} is not the name of a file")
    if os.path.exists(name) and not os.path.isfile(name):  # such as a pipe
        with _create(name, name) as file:
            yield file
        return
    folder, base = os.path.split(path := os.path.realpath(name))
    if PART_NAME.fullmatch(base):
        raise InputError(f"{name} is named as a recording's files are; choose another name")
    draft = os.path.join(folder, f".runvitals-{os.urandom(4).hex()}")
    try:
        with _create(draft, name) as file:
            with contextlib.suppress(OSError):
                shutil.copymode(path, draft)
            yield file
        os.replace(draft, path)
    except OSError as error:
        if error.filename not in (None, draft):  # it is of what was being read
            raise
        raise CannotDo(f"cannot write {name}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def _create(path: str, name: str) -> TextIO:
    try:
        return open(path, "w", encoding="utf-8", newline="")
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror}") from None
