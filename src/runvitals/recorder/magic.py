"""`%%runvitals`, which records a notebook's cell.

A cell magic that runs its body itself cannot await, and changes what an error or a last value
does. So the first line becomes a call that starts the recording, IPython runs the rest as any
other cell, and the recording ends with that cell.
"""

import contextlib
import re
import shlex
from typing import Any

from IPython import get_ipython
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic_arguments import MagicArgumentParser

from runvitals.core.warn import warn_on_error
from runvitals.recorder.record import record
from runvitals.recorder.recorded_folder import RecordedFolder

_FIRST_LINE = re.compile(r"%%runvitals(\s.*)?", re.DOTALL)


def register(shell: InteractiveShell) -> None:
    shell.register_magic_function(runvitals, "cell")
    if _unwrap not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.append(_unwrap)


def _unwrap(lines: list[str]) -> list[str]:
    if not (found := lines and _FIRST_LINE.fullmatch(lines[0])):
        return lines
    # The rest may open with another cell magic, which IPython looks for only on a first line.
    rest: str = get_ipython().input_transformer_manager.transform_cell("".join(lines[1:]))
    start = f"get_ipython().run_cell_magic('runvitals', {(found[1] or '').strip()!r}, ' ')\n"
    return [start, *rest.splitlines(keepends=True)]


# A terminal then leaves it out when it asks whether the cell is complete.
vars(_unwrap)["has_side_effects"] = True


def runvitals(line: str, cell: str) -> None:
    """Record this cell, and print its summary. `runvitals.load()` then opens the recording.

    %%runvitals [-o FOLDER] [--name NAME] [--label KEY=VALUE] [--interval S] [--no-pss] [--no-probe]
    """
    shell, folder = get_ipython(), None
    with contextlib.ExitStack() as recording:
        recording.callback(lambda: _print_summary(folder))
        try:
            folder = recording.enter_context(record(**_arguments(line, shell)))
        except ValueError as error:
            raise UsageError(str(error)) from None
        if cell.strip():  # called by a script that was exported from a notebook
            shell.run_cell(cell).raise_error()
        else:
            _end_with_the_cell(shell, recording.pop_all())


def _arguments(line: str, shell: InteractiveShell) -> dict[str, Any]:
    number = getattr(shell.displayhook.exec_result, "execution_count", None)
    parser = MagicArgumentParser()
    parser.add_argument("--name", default=f"cell {number}" if number else "cell")
    parser.add_argument("--label", dest="labels", action="extend", nargs="+", default=[])
    parser.add_argument("-o", "--output", dest="folder")
    parser.add_argument("--interval", type=float, default=1.0)
    parser.add_argument("--no-pss", dest="pss", action="store_false")
    parser.add_argument("--no-probe", dest="probe", action="store_false")
    options = parser.parse_args(shlex.split(line, comments=True))
    if not all("=" in label for label in options.labels):
        raise UsageError("--label takes KEY=VALUE, such as lr=3e-4")
    return {**vars(options), "labels": dict(label.split("=", 1) for label in options.labels)}


def _end_with_the_cell(shell: InteractiveShell, recording: contextlib.ExitStack) -> None:
    result = shell.displayhook.exec_result

    def end() -> None:
        if result and shell.last_execution_result is not result:
            return  # a cell within ours has ended, as under `%run` or `%%capture`
        shell.events.unregister("post_execute", end)
        error = result and result.error_in_exec
        recording.__exit__(error and type(error), error, error and error.__traceback__)

    shell.events.register("post_execute", end)


@warn_on_error("the cell's summary failed")
def _print_summary(folder: RecordedFolder | None) -> None:
    if folder:
        from runvitals.views.runs import attempt_summary

        print(attempt_summary(folder._attempt(), is_later=False), end="")
