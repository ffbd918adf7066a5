"""Runs seeds, and sums up how they went."""

import random
import re
import traceback
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass

import torch

import glassgraph as gg

from .comparisons import COMPARISONS
from .recipes import Recipe
from .trial import Trial, Undefined, Wrong

STATUSES = ("right", "refused", "undefined", "wrong", "traceback")


@dataclass(frozen=True)
class Result:
    seed: int
    recipe: Recipe
    comparison: str
    status: str
    message: str

    @property
    def failed(self):
        return self.status in ("wrong", "traceback")


def _outcome(function):
    try:
        function()
    except gg.GlassgraphError as error:
        return "refused", str(error)
    except (Undefined, Wrong) as error:
        return type(error).__name__.lower(), str(error)
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{last.filename.rsplit('/', 1)[-1]}:{last.lineno}"
        return "traceback", f"{type(error).__name__} at {where}: {error}\n{traceback.format_exc()}"
    return "right", ""


def run_seed(seed, everything=False):
    """Each comparison is drawn for a share of the seeds. If the case does not open, they all count so."""
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng([]):
        trial, results = Trial(seed), []
        opening = _outcome(lambda: trial.case)
        for name, (compare, share, applies) in COMPARISONS.items():
            chance = random.Random(f"{seed} {name}")
            if (chance.random() < share or everything) and applies(trial.recipe):
                torch.manual_seed(seed)
                run = lambda: compare(trial, chance)  # noqa: B023, E731
                outcome = _outcome(run) if opening[0] == "right" else opening
                results.append(Result(seed, trial.recipe, name, *outcome))
    return results


def refused_share(results):
    counts = Counter(result.status for result in results)
    return counts["refused"] / max(counts.total() - counts["undefined"], 1)


def _table(results):
    counts = Counter((name, result.status) for result in results for name in (result.comparison, "all"))
    rows = [["comparison", *STATUSES]]
    rows += [[name, *(counts[name, status] for status in STATUSES)] for name in [*COMPARISONS, "all"]]
    return [f"{name:<14}" + "".join(f"{cell:>11}" for cell in cells) for name, *cells in rows]


def _grouped(results, status):
    seeds = defaultdict(list)
    for result in results:
        if result.status == status:
            seeds[re.sub(r"-?\d[\d.e+-]*", "#", result.message.partition("\n")[0])[:200]].append(result.seed)
    groups = sorted(seeds.items(), key=lambda group: -len(group[1]))
    return [f"{len(found):>6}  {text} (seeds {sorted(set(found))[:4]})" for text, found in groups]


def _failures(results):
    by_seed = defaultdict(lambda: defaultdict(list))
    for result in results:
        if result.failed:
            headline = f"{result.status}: {result.message.splitlines()[0][:160]}"
            by_seed[f"seed {result.seed}: {result.recipe}"][headline].append(result.comparison)
    lines = []
    for title, faults in by_seed.items():
        lines += [title, *(f"    {', '.join(names)}: {headline}" for headline, names in faults.items())]
    return lines


def summary(results):
    sections = {
        "Failing seeds": _failures(results),
        "Refusals": _grouped(results, "refused"),
        "Not counted": _grouped(results, "undefined"),
        f"{len({result.seed for result in results}):,} seeds": [
            *_table(results),
            f"Refused: {refused_share(results):.1%} of the comparisons that count.",
        ],
    }
    return "\n\n".join("\n".join([title, *lines]) for title, lines in sections.items() if lines)
