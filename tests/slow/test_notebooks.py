"""The magic and the displays, in a real kernel."""

import importlib.util
import re

import pytest

from support import MIB, cannot_start
from support.kernel import Kernel


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    if importlib.util.find_spec("ipykernel") is None:
        cannot_start("ipykernel is not installed; `make test-slow` installs it")
    folder = tmp_path_factory.mktemp("notebook")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder / "settings"))
        kernel = Kernel(folder)
    try:
        loaded = kernel.run("%load_ext runvitals\n%reload_ext runvitals\nimport runvitals, time")
        assert loaded.reply["status"] == "ok"
        yield kernel
    finally:
        kernel.close()


def summaries(cell):
    return len(re.findall("^Record ", cell.printed, re.MULTILINE))


def test_a_cell_keeps_its_variables_and_value_and_its_recording_is_small(kernel):
    cell = kernel.run("%%runvitals -o 'a cell'\nheld = b'x' * (100 << 20)\nlen(held)")
    assert (cell.shown, summaries(cell)) == ({"text/plain": str(100 * MIB)}, 1)
    assert f"cell {cell.reply['execution_count']} finished" in cell.printed
    assert "ipykernel_launcher" not in cell.printed
    later = kernel.run("del held; _")
    assert (later.shown, later.printed) == (cell.shown, "")

    peak = kernel.run("runvitals.load('a cell').peak_memory_bytes").shown["text/plain"]
    assert int(peak) > 100 * MIB
    shown = kernel.run("runvitals.load('a cell')")
    assert all("finished the recorded block" in form for form in shown.shown.values())
    assert (len(shown.shown), cell.saved_bytes + shown.saved_bytes < 20_000) == (2, True)


def test_a_cell_is_found_by_the_name_that_it_was_given(kernel):
    kernel.run("rate = 0.5")
    kernel.run("%%runvitals --name 'first try' --label lr=$rate\npass")
    found = kernel.run("runvitals.load('first try').runs[0][0][0].header.labels")
    assert found.shown == {"text/plain": "{'lr': '0.5'}"}


def test_an_error_is_the_cells_own_and_is_named_with_its_line(kernel):
    cell = kernel.run("%%runvitals\ndef label_of(name):\n    return {}[name]\nlabel_of('fox')")
    assert (cell.reply["status"], cell.reply["ename"]) == ("error", "KeyError")
    [error] = cell.of("error")
    assert "magic.py" not in "".join(error["traceback"])
    assert "raised KeyError: 'fox'" in cell.printed
    assert ":3 in label_of" in cell.printed


def test_an_interrupt_ends_the_cell_and_its_recording(kernel):
    code = "%%runvitals\nprint('interrupt me', flush=True)\nwhile True: time.sleep(0.01)"
    cell = kernel.run(code)
    assert (cell.reply["ename"], summaries(cell)) == ("KeyboardInterrupt", 1)


def test_a_cell_may_await_and_run_other_cells(kernel):
    code = "import asyncio\nget_ipython().run_cell('')\nget_ipython().run_cell('pass')\n"
    cell = kernel.run(f"%%runvitals\n{code}print('last')\nawait asyncio.sleep(0, 7)")
    assert (cell.shown, summaries(cell)) == ({"text/plain": "7"}, 1)
    assert cell.printed.startswith("last\n")


@pytest.mark.parametrize(
    "code",
    [
        "%%runvitals\n%%time\n6 * 7",
        "%%time\n%%runvitals\n6 * 7",
        "get_ipython().run_cell_magic('runvitals', '', '6 * 7')",
    ],
)
def test_with_other_magics_and_in_an_exported_script(kernel, code):
    cell = kernel.run(code)
    assert (cell.shown, summaries(cell)) == ({"text/plain": "42"}, 1)


@pytest.mark.parametrize(
    ("flag", "words"), [("--interval 0", "interval"), ("--label a", "KEY=VALUE")]
)
def test_a_wrong_option_is_one_line_and_the_cell_does_not_run(kernel, flag, words):
    cell = kernel.run(f"%%runvitals {flag}\nprint('ran')")
    [line] = cell.printed.splitlines()
    assert (cell.reply["ename"], words in line) == ("UsageError", True)


def test_the_displays_of_a_block_and_of_a_snapshot(kernel):
    shown = kernel.run("with runvitals.record() as r: pass\nr").shown
    assert ["recorded block" in form for form in shown.values()] == [True, True]
    [plain] = kernel.run("r / 'file'").shown.values()
    assert plain.startswith("PosixPath(")
    shown = kernel.run("runvitals.snapshot()").shown
    assert ["Host memory" in form for form in shown.values()] == [True, True]
