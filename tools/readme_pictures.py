"""Lets an example job run out of memory in tools/guest, and puts the results into the README."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

PROJECT = Path(__file__).parents[1]
COMMAND = "runvitals run -- python out_of_memory.py"
SAMPLE = re.compile(rf"(?<=```console\n)\$ {COMMAND}.*?(?=```)", re.DOTALL)


def run_in_guest():
    shutil.copy(PROJECT / "examples" / "out_of_memory.py", ".")
    guest = [PROJECT / "tools" / "guest", "--limit", "512M", "--"]
    subprocess.run([*guest, "env", "RUNVITALS_NODE=node-1", *COMMAND.split()])
    summary = subprocess.check_output(["runvitals", "report", "--html", "run.html"], text=True)
    assert "ran out of memory" in summary
    return summary


def photograph(page):
    """From the top to the end of the phases."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for scheme in ("light", "dark"):
            tab = browser.new_page(viewport={"width": 1200, "height": 1200}, color_scheme=scheme)
            tab.goto(page.as_uri())
            box = tab.locator(".chart").nth(1).bounding_box()
            clip = {"x": 0, "y": 0, "width": 1200, "height": box["y"] + box["height"]}
            path = PROJECT / "docs" / "images" / f"report-{scheme}.png"
            tab.screenshot(path=path, clip=clip, full_page=True)


def main():
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="example-") as folder:
        os.chdir(folder)
        verdict, problem, *_ = run_in_guest().split("\n\n")
        photograph(Path("run.html").absolute())
    readme = PROJECT / "README.md"
    shown = f"$ {COMMAND}\n{verdict}\n\n{problem}\n...\n"
    readme.write_text(SAMPLE.sub(lambda _: shown, readme.read_text(), count=1))


if __name__ == "__main__":
    main()
