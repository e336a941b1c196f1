"""What each of top's keys does to what is shown."""

import pytest

from runvitals.views.top.controls import Controls
from runvitals.views.top.table import Column, Order


def pressed(keys):
    """On a table of 100 nodes, of which 10 are in view, with the cursor on "a"."""
    controls = Controls()
    controls.active, controls.chosen = controls.nodes, "a"
    hotkeys = {"NODE": "N", "MEMORY": "M", "CPU": "P", "GPU": "G"}
    controls.nodes.columns = [Column(name, 5, str, str, key) for name, key in hotkeys.items()]
    for key in ["home", *keys.split()]:
        controls.press(key)
        controls.nodes.visible(100, 10, has_a_cursor=True)
    return controls


@pytest.mark.parametrize(
    ("keys", "position"),
    [("down j", 2), ("k down", 1), ("pagedown up", 9), ("end pageup", 89), ("end M", 0), ("x", 0)],
)
def test_moving(keys, position):
    assert pressed(keys).nodes.position == position


@pytest.mark.parametrize(
    ("keys", "order"),
    [
        ("m", Order("MEMORY")),
        ("c", Order("CPU")),
        ("G slash", Order("GPU", is_reversed=True)),
        ("G r n", Order("NODE")),
        ("f6 full_stop", Order("MEMORY")),
        ("comma", Order("GPU")),
        ("G greater_than_sign", Order()),
        ("P f5", Order()),
    ],
)
def test_sorting(keys, order):
    assert pressed(keys).nodes.order == order


@pytest.mark.parametrize(
    ("keys", "overlay", "opened"),
    [
        ("f1", "help", None),
        ("h question_mark", None, None),
        ("right f d", "devices", "a"),
        ("enter f escape", None, "a"),
        ("enter f left backspace", None, None),
    ],
)
def test_going_back_closes_an_overlay_before_a_node(keys, overlay, opened):
    controls = pressed(keys)
    assert (controls.overlay, controls.opened) == (overlay, opened)
