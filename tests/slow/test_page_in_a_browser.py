"""The HTML report in real Chromium."""

import shutil
import sys
from pathlib import Path

import pytest

import runvitals
from runvitals.core.units import size
from runvitals.recording import format
from runvitals.recording.events import Phase

from support import EXAMPLES, GIB, cannot_start, cli, report
from support.pages import Page
from support.streams import START, MadeUp, reading

MEMORY = ".chart[data-title=Memory]"
RANGES = "[...document.querySelectorAll('.plot')].map(plot => plot.layout.xaxis.range)"


@pytest.fixture(scope="module")
def browser():
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        cannot_start("playwright is not installed")
    if not (chromium := shutil.which("chromium")):
        cannot_start("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file. No page may log anything, raise, or ask for more than itself."""
    noise, context = [], browser.new_context(viewport={"width": 1280, "height": 1400})
    context.set_default_timeout(180_000)  # a crowded machine takes over 30 s to load a page

    def visit(path, scheme="light"):
        tab = context.new_page()
        tab.emulate_media(color_scheme=scheme)
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda happening: noise.append(repr(happening)))
        tab.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        tab.goto(path.as_uri())
        return tab

    yield visit
    context.close()
    assert noise == []


def plotted(tab, style, chart=MEMORY):
    script = "(plot, style) => plot.data.filter(trace => trace.meta == style).map(t => t.y)"
    return tab.locator(f"{chart} .plot").evaluate(script, style)


def drag(tab, start, end):
    box = tab.locator(f"{MEMORY} .nsewdrag").bounding_box()
    y = box["y"] + box["height"] / 2
    tab.mouse.move(box["x"] + box["width"] * start, y)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] * end, y, steps=5)
    tab.mouse.up()


@pytest.mark.alone
def test_a_real_leak_is_plotted_marked_and_zoomed(visit):
    cli("run", "-o", "out", "--", sys.executable, EXAMPLES / "demo.py")
    summary, tab = report(), visit(Page().path)
    lines, peak = plotted(tab, "total") + plotted(tab, "dot"), summary["peak_memory_bytes"]
    assert max(y for line in lines for y in line if y) == peak
    assert f"\n{size(peak)}" in tab.inner_text(f"{MEMORY} .legend")
    assert len(plotted(tab, "layer")) >= 5
    assert str(EXAMPLES / "demo.py") in tab.inner_text("#command")
    assert summary["findings"][0]["summary"] in tab.inner_text("#finding-1")
    assert "1 · memory growth" in tab.text_content(f"{MEMORY} .annotation")

    [whole, *others] = tab.evaluate(RANGES)
    assert len(others) >= 3
    drag(tab, 0.25, 0.5)
    tab.wait_for_selector("#whole:enabled")
    for each in tab.evaluate(RANGES):
        assert each == pytest.approx([whole[1] / 4, whole[1] / 2], rel=0.02)
    tab.click("#later")
    assert tab.evaluate(RANGES)[-1][0] == pytest.approx(whole[1] * 0.35, rel=0.02)
    tab.dblclick(f"{MEMORY} .nsewdrag")
    tab.wait_for_selector("#whole:disabled")
    assert tab.evaluate(RANGES) == [whole, *others]

    top = "plot => plot.layout.yaxis.range[1]"
    if peak * 3 < (limit := summary["memory_limit_bytes"]):
        assert peak < tab.locator(f"{MEMORY} .plot").evaluate(top) < limit
        tab.click(f"{MEMORY} button")
    assert tab.locator(f"{MEMORY} .plot").evaluate(top) > limit


def test_a_gap_is_drawn_and_read_as_one(visit):
    job = MadeUp().samples(*[500] * 30)
    job.t = 70
    job.samples(*[600] * 30).end()
    tab = visit(Page().path)
    assert tab.locator(f"{MEMORY} .trace").last.locator(".js-line").count() == 2
    assert tab.get_attribute(f"{MEMORY} .js-fill", "d").count("M") == 2
    assert tab.text_content(f"{MEMORY} .annotation") == "not measured"
    box = tab.locator(f"{MEMORY} .nsewdrag").bounding_box()
    for share, shown in [(0.1, "500 B"), (0.5, "\N{EN DASH}"), (0.9, "600 B")]:
        tab.mouse.move(box["x"] + box["width"] * share, box["y"] + 50)
        assert f"the job\n{shown}" in tab.inner_text(f"{MEMORY} .legend")


def test_nodes_are_compared_and_a_finding_leads_to_its_own(visit):
    limit = {"job.memory.limit_bytes": 8 * GIB}
    MadeUp(node="a").samples(*[GIB] * 400, metrics=limit).end()
    job = MadeUp(node="b", time=START + 10).samples(*[2 * GIB] * 300, metrics=limit)
    job.end("signalled", signal=11, cause="SIGSEGV")
    tab = visit(Page().path)
    assert [max(line) for line in plotted(tab, "line")] == [GIB, 2 * GIB]
    tab.click("#finding-1 button")
    assert tab.locator("#view option:checked").inner_text() == "b"
    assert tab.evaluate(RANGES)[0] == pytest.approx([249.5, 369.5])
    tab.select_option("#view", "a")
    assert max(plotted(tab, "total")[0]) == GIB


def test_light_and_dark(visit):
    MadeUp().samples(100, 200).end()
    path = Page().path

    def colours(tab):
        line = tab.locator(f"{MEMORY} .plot").evaluate("plot => plot.data[1].line.color")
        return tab.evaluate("getComputedStyle(document.body).backgroundColor"), line

    light, tab = colours(visit(path)), visit(path, "dark")
    assert not set(light) & set(colours(tab))
    tab.click("#theme")
    assert colours(tab) == light


def test_names_stay_text(visit):
    markup = "<b>x</b><img src=x onerror=alert(1)></script>&amp;"
    for node in ("a", markup):
        job = MadeUp(node=node, time=START)
        job.header.command.append(markup)
        job.writer.write([Phase(0, 10, "<b>x</b>"), Phase(1, 10, markup)])
        tree = [reading(rss_bytes=50), reading(11, 10, role="other", name=markup, peak_rss_bytes=9)]
        job.samples(100, 100, 100, processes=tree)
        job.writer.write([format.DeathRecord(2.1, 11, markup, 10, cause="SIGSEGV")])
        job.end(exit_code=1)
    tab = visit(Page().path)
    tab.select_option("#view", markup)
    assert tab.locator("img, b").count() == 0
    for place in ("#command", ".table >> nth=1", ".chart >> nth=1"):
        assert markup in tab.inner_text(place)
    assert "<b>x</b>" in tab.locator(".ytick").all_text_contents()


def test_the_report_works_in_a_notebooks_frame(visit):
    MadeUp().samples(100, 300, 200).end()
    notebook = Path("notebook.html").absolute()
    shown = runvitals.load("out").page()._repr_html_()
    notebook.write_text(f"<meta charset=utf-8>{shown}", "utf-8")
    frame = visit(notebook).frame_locator("iframe")
    assert "the job\n300 B" in frame.locator(f"{MEMORY} .legend").inner_text()


def test_a_plain_page(visit):
    MadeUp().samples(100).end()
    assert "only one sample" in visit(Page().path).inner_text("main")
