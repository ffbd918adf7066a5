"""Every method, study and reader through Python, the JSON API, the page and the command.

Nothing is cached. The page's time runs from the action until the result is on it.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from statistics import median

import readers
import requests
import torch
from playwright.sync_api import Page
from serving import COMMAND, chromium, server
from timing import figure, seconds, table

import glassgraph as gg
from glassgraph import studies
from glassgraph.explainers import METHODS
from glassgraph.graphs.readers import read

SMALL, LARGE = ["karate", "esol", "cora-gat", "benzene"], ["pubmed", "cora-gat", "mutagenicity", "benzene"]
STUDIED = ["cora", "esol", "infection", "stars", "qa", "cora-gat"]
CLICKS, PATIENCE_MS = 3, 600_000
EXPERT = """
import sys, torch
from torch_geometric.explain import CaptumExplainer, Explainer
from torch_geometric.nn import GCN
from torch_geometric.utils import k_hop_subgraph
data = torch.load(sys.argv[1], weights_only=False)
nodes, edges, row, _ = k_hop_subgraph(7, 3, data.edge_index, relabel_nodes=True)
config = dict(mode="multiclass_classification", task_level="node", return_type="raw")
explainer = Explainer(GCN(500, 16, 2, 3), CaptumExplainer("InputXGradient"), "model", config, "attributes")
print(explainer(data.x[nodes], edges, index=row).node_mask.sum(1).tolist())
"""
CLICK = """index => new Promise(done => {
    const started = performance.now();
    glassgraph.go({index});
    const check = () => document.querySelector("body:not(.waiting) .pane[data-state=done]")
        ? requestAnimationFrame(() => done((performance.now() - started) / 1000)) : setTimeout(check, 2);
    check();
})"""

load = cache(gg.load)


def _command(*words: str) -> str:
    """Its time and its peak memory."""
    with tempfile.TemporaryDirectory() as home:
        timed = ["time", "--format", "%e s, %M", *words]
        ended = subprocess.run(
            timed, check=True, capture_output=True, env=os.environ | {"GLASSGRAPH_HOME": home}
        )
    taken, _, kilobytes = ended.stderr.decode().splitlines()[-1].rpartition(" ")
    return f"{taken} {int(kilobytes) / 1024:.0f} MB"


def _ask(url: str, route: str, **question: object) -> None:
    answer = requests.post(f"{url}api/{route}", json=question | {"wait": 60})
    answer.raise_for_status()
    while answer.json().get("state") in ("queued", "running"):
        time.sleep(0.2)
        answer = requests.get(f"{url}api/jobs/{answer.json()['id']}")


def _settle(page: Page) -> None:
    """The charts and verdicts of one click must not slow the next."""
    page.wait_for_selector("body:not(.waiting) .pane[data-state=done]")
    page.wait_for_timeout(100)
    page.wait_for_function("() => !document.querySelector('[data-dash-is-loading=true]')")
    page.wait_for_function("() => !/Judging…/.test(document.body.innerText)")


def _clicks(url: str, page: Page, name: str, method: str) -> str:
    """Each interface gets the same indices. The page names a class, so the API's results are not reused."""
    case = load(name)
    first, *indices = random.Random(name).sample(case.indices(), CLICKS + 1)

    def typical(work: Callable[[int], float]) -> str:
        work(first)
        return figure(median(map(work, indices)) * 1e3)

    def click(index: int) -> float:
        taken = page.evaluate(CLICK, str(index))
        _settle(page)
        return taken

    python = typical(lambda index: seconds(case.explain, index, method))
    api = typical(lambda index: seconds(lambda: _ask(url, "explain", case=name, index=index, method=method)))
    page.evaluate(
        "view => glassgraph.change(view)",
        {"case": name, "index": str(first), "methods": [method], "target": "0"},
    )
    _settle(page)
    return f"{python} / {api} / {typical(click)}"


def methods(url: str, page: Page) -> Iterator[list[str]]:
    page.goto(f"{url}?case=karate")
    _settle(page)
    for method in METHODS:
        small, large = (next(n for n in names if not load(n).methods()[method]) for names in (SMALL, LARGE))
        cells = [f"`{name}`: {_clicks(url, page, name, method)}" for name in (small, large)]
        yield [f"`{method}`", *cells, _command(COMMAND, "explain", large, "7", "--method", method)]
    with tempfile.NamedTemporaryFile() as file:
        torch.save(load("pubmed").data, file)
        yield ["A script with PyG and Captum", "", "", _command(sys.executable, "-c", EXPERT, file.name)]


def each_study(url: str, page: Page) -> Iterator[list[str]]:
    for study in studies.STUDIES:
        name = next(name for name in STUDIED if not studies.applicable(load(name))[study])
        python = seconds(studies.run, load(name), study)
        requests.get(f"{url}api/cases/{name}").raise_for_status()
        api = seconds(lambda study=study, name=name: _ask(url, "studies", case=name, study=study))
        # With the report in the cache, this is what the page adds to it.
        page.goto(f"{url}?case={name}&page=studies")
        button = page.get_by_role("button", name=studies.find(study).title).first
        button.wait_for()
        shown = seconds(lambda button=button: (button.click(), page.wait_for_selector("#study .findings")))
        times = (f"{taken:.2f} s" for taken in (python, api, shown))
        yield [f"`{study}` of `{name}`", *times, _command(COMMAND, "study", name, study)]


def each_reader(url: str, page: Page) -> Iterator[list[str]]:
    # An upload is never unpickled.
    for kind in (kind for kind in readers.KINDS if not kind.name.endswith(".pt")):
        with tempfile.TemporaryDirectory() as folder:
            kind.write(path := Path(folder, kind.name), kind.counts[0])
            page.goto(f"{url}?case=karate&page=open")
            chooser = page.locator("#upload-files input")
            chooser.wait_for(state="attached")
            shown = seconds(
                lambda c=chooser, p=path: (c.set_input_files(p), page.wait_for_selector("#upload-next"))
            )
            goal = ["--target", kind.target] if kind.target else ["--task", "links"]
            trained = _command(COMMAND, "train", str(path), *goal, "--epochs", "1", "--out", f"{folder}/case")
            yield [
                f"{kind.counts[0]:,} {kind.title}",
                f"{seconds(read, path):.2f} s",
                f"{shown:.2f} s",
                trained,
            ]


def report(device: str) -> Iterator[str]:
    with server() as (url, _), chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.set_default_timeout(PATIENCE_MS)
        head = "Python / API / page, ms"
        yield from table(["Method", f"Small: {head}", f"Large: {head}", "Command, large"], methods(url, page))
        yield from table(["Study", "Python", "API", "Showing it", "Command"], each_study(url, page))
        yield from table(["File", "Python", "Upload", "`train`, one epoch"], each_reader(url, page))
