"""Remembers the latest error that the main thread logged, in case the process then exits.

`logging.exception`, `print_exc` and `format_exc` all pass through one function of `traceback`.
Only a description is kept, since the error's frames may hold tensors that the job needs freed.
"""

import sys

from runvitals.injob.probe import reports
from runvitals.injob.probe.exceptions import FULL, describe_chain
from runvitals.injob.probe.observers import replace
from runvitals.injob.probe.originals import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SOON_SECONDS = 5
_WORKING_SECONDS = 0.5  # of CPU time, after which the thread has plainly gone on with its work
_DETAIL = FULL // 4

_latest: tuple[float, float, list[dict[str, object]]] | None = None
_exit_code: int | None = None  # that has been asked for since


def observe(may_end_process: "Callable[[], bool]") -> bool:
    """Hook into `traceback` if the job has imported it, and say whether it has."""
    traceback = sys.modules.get("traceback")
    if not (parse := getattr(traceback, "_parse_value_tb", None)):
        return False

    def parse_and_remember(*arguments: object) -> "Any":
        global _latest, _exit_code
        parsed = parse(*arguments)
        try:
            if may_end_process() and issubclass(type(parsed[0]), Exception):
                _exit_code = None
                _latest = time.monotonic(), time.thread_time(), describe_chain(parsed[0], _DETAIL)
        except Exception:
            pass
        return parsed

    replace(traceback, "_parse_value_tb", parse_and_remember)
    return True


def forget() -> None:
    global _latest
    _latest = None


def note_exit(status: object) -> None:
    """The job may yet catch the `SystemExit`. One with a text gives its own reason."""
    global _exit_code
    _exit_code = int.__and__(status, 255) if isinstance(status, int) else 0
    if not _exit_code:
        forget()


def report() -> None:
    """Report the logged error as the main thread ends.

    Without an exit code, the recorder decides whether the process failed.
    """
    global _latest
    latest, _latest = _latest, None
    if latest:
        when, worked, chain = latest
        seconds = time.monotonic() - when
        if seconds < _SOON_SECONDS and time.thread_time() - worked < _WORKING_SECONDS:
            reports.report_logged(chain, seconds, _exit_code)
