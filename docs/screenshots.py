"""Draws the gallery page's pictures and takes the screenshots of the docs: `python docs/screenshots.py`.

The pictures of cases with a public data set need it at hand.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

import glassgraph as gg
from glassgraph.components.gallery import picture_name
from glassgraph.service.keeping import picture_of
from glassgraph.service.service import Service

IMAGES = Path(__file__).with_name("images")
ASSETS = Path(__file__).parents[1] / "assets"
CHARTS = ["#occlusion .trace", "#features .bar", "#verdict-1 .fact"]
SHOTS = {
    "dashboard": ("", "light", CHARTS),
    "gallery": ("?page=gallery", "light", [".tile"]),
    "find": (
        "?case=cora&page=find&find-outcome=wrong&find-sort=confidence",
        "light",
        [".rows", "#map-embedding canvas:visible"],
    ),
    "what-if": (
        "?case=esol&index=Clc1ccc(cc1)C(c1ccc(Cl)cc1)C(Cl)(Cl)Cl&methods=integrated_gradients"
        "&edit=smiles:Oc1ccc(cc1)C(c1ccc(O)cc1)C(Cl)(Cl)Cl",
        "light",
        [".outcome", *CHARTS],
    ),
    "graphmask": ("?case=cora&index=4&methods=graphmask,erasure", "dark", [".paths", "#verdict-1 .fact"]),
}


def draw_gallery():
    for name, offer in Service().cases.offers.items():
        if offer.source in gg.gallery.RECIPES:
            (ASSETS / picture_name(name)).write_text(
                picture_of(Service([name]), name) + "\n", encoding="utf-8"
            )


def take_screenshots(names):
    server = gg.serve(port=0, block=False)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=chromium)
        for name in names:
            address, scheme, awaited = SHOTS[name]
            page = browser.new_page(viewport={"width": 1440, "height": 940}, color_scheme=scheme)
            page.goto(server.url + address)
            for selector in awaited:
                page.wait_for_selector(selector, state="attached", timeout=120_000)
            page.wait_for_timeout(2000)
            page.screenshot(path=IMAGES / f"{name}.png", full_page=name == "dashboard")
            page.close()
    server.stop()


if __name__ == "__main__":
    if "gallery" in (wanted := sys.argv[1:] or list(SHOTS)):
        draw_gallery()
    take_screenshots(wanted)
