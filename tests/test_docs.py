"""The manual's tables are current, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {str(path.relative_to(ROOT)): path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


def test_the_generated_tables_are_current_and_nearly_every_cell_works():
    tables = runpy.run_path(str(ROOT / "docs" / "tables.py"))
    for page in tables["TABLES"]:
        assert tables["rewritten"](page) == (ROOT / "docs" / page).read_text(encoding="utf-8")
    working, counted = re.search(
        r"any model, ([\d,]+) of ([\d,]+) cells", PAGES["docs/models.md"].read_text(encoding="utf-8")
    ).groups()
    assert int(working.replace(",", "")) >= 0.95 * int(counted.replace(",", ""))


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_files(page):
    # A SMARTS in a code span can look like a link.
    text = re.sub(r"`[^`\n]*`", "code", PAGES[page].read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (PAGES[page].parent / link).exists()] == []
