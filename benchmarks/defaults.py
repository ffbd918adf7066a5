"""Which methods should a task open with? The scoreboard on validation data, masked and deleted.

    python benchmarks/defaults.py [COUNT] [TASK...]

A method's merit on a case is its mean gain over random, as a share of the best method's there.
"""

import sys

import pandas as pd

import glassgraph as gg
from glassgraph import gallery, studies

CASES = {
    "node": ["cora", "cora-gat", "cora-sage", "infection", "dishes"],
    "graph classification": ["benzene", "logic8", "mutagenicity", "bbbp"],
    "graph regression": ["esol", "crippen"],
    "link": ["topics-links"],
}
# A default must answer a click at once, which rules out the methods that sample or optimise.
CANDIDATES = [
    "lrp:rule=epsilon",
    "lrp:rule=gamma",
    "lrp:rule=alpha_beta",
    "integrated_gradients",
    "occlusion:removal=mask",
    "occlusion:removal=delete",
]


def measure(name: str, count: int) -> pd.DataFrame:
    case, columns = gg.load(name), {}
    for removal in ("mask", "delete"):
        report = studies.run(
            case, "scoreboard", split="val", count=count, checks=0, methods=CANDIDATES, removal=removal
        )
        scores = report["scores"].set_index("method")
        gains = scores["deletion_gain"] + scores["insertion_gain"]
        columns[removal] = gains / gains.max()
    agreement = report["agreement"].pivot(index="first", columns="second", values="spearman")
    return pd.DataFrame(columns).join(agreement[CANDIDATES[:2] + CANDIDATES[3:4]].add_prefix("ρ "))


def main(count: str = "30", *tasks: str) -> None:
    for task in tasks or CASES:
        names = [name for name in CASES[task] if gallery.RECIPES[name].available()]
        if names:
            table = pd.concat([measure(name, int(count)) for name in names]).groupby(level=0).mean()
            table.insert(0, "merit", table[["mask", "delete"]].mean(axis=1))
            print(f"{task}: {', '.join(names)}")
            print(table.sort_values("merit", ascending=False).round(2).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
