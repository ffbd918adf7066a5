"""Takes the picture of the dashboard: `python docs/screenshots.py`."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import glassgraph as gg

PICTURE = Path(__file__).with_name("images") / "dashboard.png"


def main():
    server = gg.serve(port=0, block=False)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1440, "height": 900}
        )
        page.goto(server.url + "?methods=lrp,gnn_explainer")
        for drawn in (
            "#occlusion .trace:nth-child(3)",
            "#contributions .trace:nth-child(2)",
            "#features .bar",
            "#listing button",
        ):
            page.wait_for_selector(drawn, state="attached")
        page.screenshot(path=PICTURE, full_page=True)
    server.stop()


if __name__ == "__main__":
    main()
