"""Rewrites the tables in methods.md and models.md from the methods' declarations and `case.methods()`."""

import re
import sys
from collections.abc import Callable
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


def count(found: dict[str, dict[str, str | None]]) -> tuple[int, int]:
    """The cells that give a result, and all that count."""
    cells = [
        reason
        for report in found.values()
        for name, reason in report.items()
        if not reason or name not in PARTIAL
    ]
    return cells.count(None), len(cells)


def models() -> str:
    found = reports()
    columns = [name for name in METHODS if name in PARTIAL and not name.startswith("contrastive")]
    working, counted = count(found)
    heads = " | ".join(f"`{name}`" for name in columns)
    rows = [
        f"{working:,} of {counted:,} cells give a result ({working / counted:.1%}).\n",
        f"| Model | {heads} | The other {len(METHODS) - len(PARTIAL)} methods |",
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
