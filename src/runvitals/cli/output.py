"""Output files. An existing file is replaced only once the new one is complete."""

import contextlib
import io
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterator
from typing import Literal, TextIO

from runvitals.core.errors import CannotDo, InputError
from runvitals.recording.folders import PART_NAME

STDOUT = "-"

_DESCRIPTOR = re.compile(r"/dev/stderr|/(dev|proc/\w+)/fd/\d+")  # may be a log, so append


def file_argument(name: str) -> str:
    return STDOUT if name in ("/dev/stdout", "/dev/fd/1") else os.path.expanduser(name)


@contextlib.contextmanager
def output_file(name: str) -> Iterator[TextIO]:
    if name == STDOUT:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    if not os.path.basename(name):
        raise InputError(f"{name!r} is not the name of a file")
    if _DESCRIPTOR.fullmatch(name) or (os.path.exists(name) and not os.path.isfile(name)):
        with _open(name, "a", name) as file:
            yield file
        return
    folder, base = os.path.split(path := os.path.realpath(name))
    if PART_NAME.fullmatch(base) or _is_a_recording(path):
        raise InputError(f"{name} is, or is named as, a file of a recording; choose another name")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so `finally` runs
    draft = os.path.join(folder, f".runvitals-{os.urandom(4).hex()}")
    try:
        with _open(draft, "x", name) as file:
            with contextlib.suppress(OSError):
                shutil.copymode(path, draft)
            yield file
        os.replace(draft, path)
    except OSError as error:
        if error.filename not in (None, draft):  # reading the recording failed, not writing
            raise
        raise CannotDo(f"cannot write {name}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def _is_a_recording(path: str) -> bool:
    from runvitals.recording.parts import open_part

    with contextlib.suppress(OSError):
        return open_part(path) is not None
    return False


def _open(path: str, mode: Literal["a", "x"], name: str) -> TextIO:
    try:
        return open(path, mode, encoding="utf-8", newline="")
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror}") from None
