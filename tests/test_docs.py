"""The manual's tables are current, its links lead somewhere, and its examples run."""

import re
import runpy
from pathlib import Path

import pytest
import torch
import zoo

import glassgraph as gg
from glassgraph.explainers import METHODS

ROOT = Path(__file__).parents[1]
PAGES = {str(path.relative_to(ROOT)): path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


def examples(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"))


def test_the_generated_tables_are_current_and_nearly_every_cell_works():
    tables = runpy.run_path(str(ROOT / "docs" / "tables.py"))
    for page in tables["TABLES"]:
        assert tables["rewritten"](page) == (ROOT / "docs" / page).read_text(encoding="utf-8")
    working, counted = re.search(
        r"([\d,]+) of ([\d,]+) cells", PAGES["docs/models.md"].read_text(encoding="utf-8")
    ).groups()
    assert int(working.replace(",", "")) >= 0.95 * int(counted.replace(",", ""))


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[page].read_text(encoding="utf-8"))
    assert [link for link in links if not (PAGES[page].parent / link).exists()] == []


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/graphmask.md", "docs/architecture.md"])
def test_the_examples_run(page, monkeypatch, tmp_path, request):
    built_in = set(METHODS)
    request.addfinalizer(lambda: [METHODS.pop(name) for name in set(METHODS) - built_in])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gg, "serve", lambda case: case.explain(case.default_index), raising=False)
    torch.manual_seed(0)
    names = {"model": zoo.Plain(), "data": zoo.random_graph(), "__name__": "example"}
    assert examples(page)
    for example in examples(page):
        exec(example, names)
