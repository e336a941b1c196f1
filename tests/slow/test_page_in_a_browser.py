"""The HTML report in real Chromium."""

import shutil
import sys
from pathlib import Path

import pytest

import runvitals
from runvitals.core.units import size
from runvitals.recording import format
from runvitals.recording.events import Phase, Step

from support import EXAMPLES, GIB, cannot_start, cli, report
from support.pages import Page, cluster
from support.pairs import train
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
    noise, contexts = [], []

    def visit(path, scheme="light", **options):
        options = {"viewport": {"width": 1280, "height": 1400}} | options
        contexts.append(context := browser.new_context(color_scheme=scheme, **options))
        context.set_default_timeout(180_000)  # a crowded machine takes over 30 s to load a page
        tab = context.new_page()
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda happening: noise.append(repr(happening)))
        tab.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        tab.goto(path.as_uri())
        return tab

    yield visit
    for context in contexts:
        context.close()
    assert noise == []


def plotted(tab, style, chart=MEMORY):
    script = "(plot, style) => plot.data.filter(trace => trace.meta == style).map(t => t.y)"
    return tab.locator(f"{chart} .plot").evaluate(script, style)


def plot_area(tab):
    plot = tab.locator(f"{MEMORY} .plot")
    box, margin = plot.bounding_box(), plot.evaluate("plot => plot.layout.margin")
    return box | {"x": box["x"] + margin["l"], "width": box["width"] - margin["l"] - margin["r"]}


def drag(tab, start, end):
    box = plot_area(tab)
    y = box["y"] + box["height"] / 2
    tab.mouse.move(box["x"] + box["width"] * start, y)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] * end, y, steps=5)
    tab.mouse.up()


@pytest.mark.alone
def test_a_real_leak_is_plotted_marked_and_zoomed(visit):
    cli("run", "-o", "out", "--", sys.executable, EXAMPLES / "demo.py")
    summary, tab = report(), visit(Page().path)
    lines = [line for style in ("total", "estimate", "dot") for line in plotted(tab, style)]
    peak = summary["peak_memory_bytes"]
    assert max(y for line in lines for y in line if y) == peak
    assert f"\n{size(peak)}" in tab.inner_text(f"{MEMORY} .legend").replace("≈ ", "")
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
    tab.dblclick(f"{MEMORY} .frame")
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
    box = plot_area(tab)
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


def test_the_odd_node_of_many_is_named_and_the_rest_are_summed_up(visit):
    for job in cluster([f"node-{n}" for n in range(16)], cores=lambda rank: 1 if rank == 9 else 2):
        job.end()
    tab = visit(Page().path)
    assert tab.locator(".chart[data-title=CPU] li").all_inner_texts()[:2] == [
        "node-9\n1 core",
        "15 others median\n2 cores",
    ]
    script = "plot => plot.data.map(trace => [trace.line.color, trace.y])"
    (grey, crowd), (colour, odd) = tab.locator(".chart[data-title=CPU] .plot").evaluate(script)
    assert (crowd.count(2), odd.count(1), colour != grey) == (15 * 2, 2, True)
    assert "2 cores" in tab.locator(".chart[data-title=CPU] .ytick").all_text_contents()


def test_of_hundreds_of_grey_lines_only_those_that_others_hide_are_left_out(visit):
    names = [f"n{number}" for number in range(65)]
    for job in cluster(names, 8, cores=lambda rank: 1.0625 if rank == 500 else 1):
        job.end()
    [crowd] = plotted(visit(Page().path), "line", ".chart[data-title='CPU by rank']")
    assert [y for y in crowd if y is not None] == [1, 1, 1.062, 1.062]


def test_estimates_steps_and_the_cursor_by_keyboard(visit):
    job = MadeUp()
    for t in range(6):
        job.writer.write([Phase(t, 10, "eval" if t == 1 else "train"), Step(t, 10, 50_003 + t)])
        job.samples(100 * (t + 1), metrics={"job.memory.estimated": int(t in (2, 3))})
    job.end()
    tab = visit(Page().path)
    assert plotted(tab, "total") == [[100, 200, None, None, 500, 600]]
    assert plotted(tab, "estimate") == [[200, 300, 400, 500, None]]
    assert "estimated, not measured" in tab.inner_text(f"{MEMORY} .legend")
    steps = tab.locator(".chart[data-title=Step] .plot")
    assert steps.evaluate("plot => plot.layout.yaxis.range") == pytest.approx([50003, 50008], abs=1)
    assert steps.locator(".ytick").first.text_content() == "50003"

    def spoken_after(*keys):
        for key in keys:
            tab.keyboard.press(key)
        return tab.get_attribute(":focus", "aria-valuetext")

    tab.focus("#closer")
    assert spoken_after("Tab").startswith("0.0 s: limit 1000 B, the job 100 B")
    assert tab.get_by_role("slider", name="Memory").evaluate("e => e == document.activeElement")
    assert tab.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    assert "2.0 s: limit 1000 B, the job about 300 B" in spoken_after("ArrowRight", "ArrowRight")
    assert "the job\n≈ 300 B" in tab.inner_text(f"{MEMORY} .legend")
    assert tab.is_visible(f"{MEMORY} .cursor")
    assert spoken_after("+", "+", "End", "ArrowLeft").startswith("4.0 s")
    assert 0 < tab.evaluate(RANGES)[0][0] < 4 < tab.evaluate(RANGES)[0][1]
    assert spoken_after("Home", "ArrowRight", "Tab") == "1.0 s: eval"


def test_on_a_phone_all_fits_and_scrolls_and_deaths_at_one_moment_share_a_mark(visit):
    phase = "load_the_checkpoint_from_remote_storage_and_verify_each_of_its_shards"
    jobs = cluster([f"gke-prod-training-a100-pool-7f3c9d2e-node{n}.internal" for n in (0, 1)], 2)
    for number, job in enumerate(jobs):
        pids = 20 + 2 * number, 21 + 2 * number
        deaths = [format.DeathRecord(3.45, pid, "python", 10, cause="SIGKILL") for pid in pids]
        job.writer.write([Phase(3, 10, phase), *deaths])
        job.end(exit_code=1)
    phone = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
    tab = visit(Page().path, **phone)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    lane = tab.locator(".lanes div").first
    assert lane.inner_text() == phase
    assert lane.evaluate("lane => lane.scrollWidth <= lane.clientWidth")
    script = "plot => plot.data.at(-1).text"
    assert tab.locator(".chart:has(.lanes div) .plot").evaluate(script) == ["6"]
    assert tab.locator("#deaths td:text('SIGKILL')").count() == 4

    def middle_of_the_chart():
        tab.locator(f"{MEMORY} .frame").evaluate("e => e.scrollIntoView({block: 'center'})")
        tab.evaluate("new Promise(on => requestAnimationFrame(() => requestAnimationFrame(on)))")
        box = plot_area(tab)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, tab.evaluate("scrollY")

    x, y, top = middle_of_the_chart()
    tab.mouse.move(x, y)
    tab.mouse.wheel(0, 100)
    tab.wait_for_function("top => scrollY >= top + 99", arg=top)
    x, y, top = middle_of_the_chart()
    session = tab.context.new_cdp_session(tab)
    for kind, moved in [("Start", 0), ("Move", 40), ("Move", 80), ("Move", 120), ("End", None)]:
        points = [] if moved is None else [{"x": x, "y": y - moved}]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    tab.wait_for_function("top => scrollY > top", arg=top)
    assert tab.is_disabled("#whole")


def test_light_and_dark(visit):
    MadeUp().samples(100, 200).end()
    path = Page().path

    def colours(tab):
        line = tab.locator(f"{MEMORY} .plot").evaluate("plot => plot.data[1].line.color")
        return tab.evaluate("getComputedStyle(document.body).backgroundColor"), line

    light, tab = colours(visit(path)), visit(path, "dark")
    assert not set(light) & set(colours(tab))
    dark = colours(tab)
    tab.click("#theme")
    assert colours(tab) == light

    tab = visit(path, "dark", java_script_enabled=False)
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == dark[0]
    assert tab.locator("button:visible").count() == 0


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
    for place in ("#command", "#processes", ".chart >> nth=1"):
        assert markup in tab.inner_text(place)
    assert tab.locator(".lanes div").all_inner_texts() == ["<b>x</b>", markup, "deaths"]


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


def test_a_comparison_lays_two_runs_over_each_other_by_step(visit):
    train("a", 600, first=5000)
    train("b", 900, 0.2, first=5000, mib=2048)
    assert cli("compare", "a", "b", "--html", "pair.html").returncode == 0
    tab = visit(Path("pair.html").absolute(), "dark", viewport={"width": 375, "height": 800})
    assert [max(line) for line in plotted(tab, "line")] == [1000 * 2**20, 2 * GIB]
    assert "5400" in tab.locator(f"{MEMORY} .xtick").all_text_contents()
    steps = tab.locator(".chart[data-title='Time per step']")
    steps.locator(".frame").focus()
    tab.keyboard.press("End")
    assert tab.locator("#moment").inner_text() == "step 5899"
    assert steps.locator(".legend .value").all_inner_texts()[1] == "200 ms"
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
