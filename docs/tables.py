"""Rewrites the tables in methods.md and models.md from the methods' declarations and `case.methods()`."""

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from glassgraph.explainers import METHODS

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS.parent / "tests"))

import zoo  # noqa: E402
from every_method import PARTIAL  # noqa: E402


def methods() -> str:
    rows = ["| Method | What the scores mean | Settings and defaults | Source |", "|---|---|---|---|"]
    for name, method in METHODS.items():
        settings = ", ".join(
            f"`{key}={field.default!r}`" for key, field in method.settings.model_fields.items()
        )
        rows.append(f"| `{name}` | {method.meaning} | {settings} | {method.paper} |")
    return "\n".join(rows)


def reports() -> dict[str, dict[str, str | None]]:
    return {name: zoo.specimen(name).case().methods() for name in zoo.SPECIMENS}


def count(found: dict[str, dict[str, str | None]], names: Iterable[str]) -> str:
    """How many of these methods' cells give a result."""
    cells = [report[name] for name in names for report in found.values()]
    return (
        f"{cells.count(None):,} of {len(cells):,} cells give a result ({cells.count(None) / len(cells):.1%})"
    )


def models() -> str:
    found = reports()
    columns = [name for name in METHODS if name in PARTIAL and not name.startswith("contrastive")]
    general = [name for name in METHODS if name not in PARTIAL]
    heads = " | ".join(f"`{name}`" for name in columns)
    rows = [
        f"Over all methods, {count(found, METHODS)}.",
        f"Over the {len(general)} that are meant for any model, {count(found, general)}.\n",
        f"| Model | {heads} | The other {len(general)} methods |",
        "|---" * (len(columns) + 2) + "|",
    ]
    for model, report in found.items():
        refused = [f"`{name}`" for name, reason in report.items() if reason and name not in PARTIAL]
        marks = " | ".join("" if report[name] else "yes" for name in columns)
        rows.append(f"| {model} | {marks} | {'all but ' + ', '.join(refused) if refused else 'all'} |")
    return "\n".join(rows)


TABLES: dict[str, Callable[[], str]] = {"methods.md": methods, "models.md": models}


def rewritten(page: str) -> str:
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.sub(
        r"(?s)(<!-- generated -->\n).*(<!-- end -->)", lambda m: f"{m[1]}{TABLES[page]()}\n{m[2]}", text
    )


if __name__ == "__main__":
    for page in TABLES:
        (DOCS / page).write_text(rewritten(page), encoding="utf-8")
