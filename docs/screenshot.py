"""Makes docs/dashboard.png from the top of a run's live page, in Debian's Chromium.

python docs/screenshot.py RUN
"""

import argparse
import shutil
from pathlib import Path

from fastapi import FastAPI
from playwright.sync_api import sync_playwright

from keepup.run.folder import Run
from keepup.server.dashboard.page import PATH, Page, router
from keepup.server.listen import listening

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path)
parser.add_argument("--out", type=Path, default=Path(__file__).with_name("dashboard.png"))
parser.add_argument("--sections", type=int, default=3, help="how many, from the top")
parser.add_argument("--width", type=int, default=1280)
parser.add_argument("--theme", choices=("light", "dark"), default="light")
options = parser.parse_args()

run, app = Run(options.run, {}, must_exist=True), FastAPI()
app.include_router(router(lambda _: Page([run])))
with listening(app, run.settings.web, 0) as address, sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
    )
    size = {"width": options.width, "height": 800}
    page = browser.new_page(viewport=size, color_scheme=options.theme)
    page.goto(address + PATH)
    page.wait_for_selector(".plot svg")
    last = page.locator("section").all()[: options.sections][-1].bounding_box()
    clip = size | {"x": 0, "y": 0, "height": last["y"] + last["height"] + 16}
    page.screenshot(path=options.out, full_page=True, clip=clip)
