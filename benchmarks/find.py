"""How the Find page answers on PubMed, and on a generated graph of a million nodes.

Each time runs from the user's action until the page shows its result.
"""

from contextlib import contextmanager
from functools import partial
from time import perf_counter

import torch
from playwright.sync_api import expect
from serving import chromium
from timing import table
from torch_geometric.data import Data
from torch_geometric.nn import GCN

import glassgraph as gg

NODES = 1_000_000
PATIENCE_MS = 600_000
FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def million_nodes():
    """Each node is joined to two others that are near it in number, so that the graph has a shape."""
    torch.manual_seed(0)
    sources = torch.arange(NODES).repeat(2)
    pairs = torch.stack([sources, (sources + torch.randint(1, 2000, sources.shape)) % NODES])
    data = Data(
        x=torch.randn(NODES, 8), edge_index=torch.cat([pairs, pairs.flip(0)], 1), y=torch.randint(4, (NODES,))
    )
    return gg.Case(GCN(8, 16, 2, out_channels=4), data, task="node_classification", name="million")


@contextmanager
def timing(times, what):
    start = perf_counter()
    yield
    times[what] = f"{perf_counter() - start:.2f} s"


def use(page, url, sought, timed):
    count = page.locator("#find-count")
    with timed("first explanation, with the load"):
        page.goto(url)
        page.wait_for_selector("#panes[data-count]")
    page.wait_for_selector("#occlusion .trace")
    with timed("table and maps, the first time"):
        with timed("table, the first time"):
            page.get_by_role("button", name="Find", exact=True).click()
            page.wait_for_selector(".rows")
        page.wait_for_selector("#map-graph:visible")
    page.wait_for_timeout(1000)
    before = count.inner_text()
    with timed("filter and sort"):
        page.get_by_role("button", name="Confident mistakes").click()
        page.wait_for_function(
            "text => document.getElementById('find-count').textContent !== text", arg=before
        )
        page.evaluate(FRAME)
    page.locator("#map-graph .map").hover()
    with timed("one step of zoom"):
        page.mouse.wheel(0, -200)
        page.evaluate(FRAME)
    page.get_by_role("button", name="Clear the filters").click()
    expect(count).to_have_text(before)
    for what, text in (("search, the first time", sought), ("search again", sought - 1)):
        with timed(what):
            page.locator("#find-search").fill(str(text))
            page.wait_for_function(
                "text => document.querySelector('.opener')?.textContent === text", arg=str(text)
            )


def report(device):
    expect.set_options(timeout=PATIENCE_MS)
    columns = {}
    with chromium() as browser:
        for open_case in (lambda: gg.load("pubmed", device), million_nodes):
            case = open_case()
            server = gg.serve(case, port=0, block=False)
            with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                page.set_default_timeout(PATIENCE_MS)
                times = columns[f"{case.name}, {case.data.num_nodes:,} nodes"] = {}
                use(page, server.url, case.data.num_nodes - 1, partial(timing, times))
            server.stop()
    return table(["Action", *columns], ([what, *(own[what] for own in columns.values())] for what in times))
