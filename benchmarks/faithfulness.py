"""The default method against PyG's own GNNExplainer and the structure baseline, on test predictions.

python benchmarks/faithfulness.py [NODE_MASK_TYPE] [COUNT]

PyG's node mask is `object`, a number for each node, or `attributes`, one for each of its features.
"""

import sys

from torch_geometric.explain import GNNExplainer

import glassgraph as gg
from glassgraph import studies
from glassgraph.explainers import METHODS
from glassgraph.studies.estimates import interval

# PyG can mask edges only in its own layers, and the solubility model has none.
EDGE_MASKS = {"cora": "object", "esol": None}


def register_peer(name: str, node_mask: str) -> None:
    """PyG's explainer with its defaults. It is run once for each prediction, whatever is removed after."""
    gg.register_pyg("pyg", GNNExplainer(), node_mask_type=node_mask, edge_mask_type=EDGE_MASKS[name])
    run, masks = METHODS["pyg"].run, {}

    @gg.register("peer", signed=False)
    def peer(field, _):
        index = field.questions[0].index
        if index not in masks:
            masks[index] = run(field, METHODS["pyg"].settings())
        return masks[index]


def main(node_mask: str = "object", count: str = "100") -> None:
    print(
        "| Case | Items | Default | Its gain over random | GNNExplainer's | Ratio | Default over structure |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in EDGE_MASKS:
        case = gg.load(name)
        register_peer(name, node_mask)
        default = case.default_methods[0]
        for over in ("nodes", "edges") if EDGE_MASKS[name] else ("nodes",):
            for removal, how in (("mask", "masked"), ("delete", "deleted")):
                choices = {"over": over, "removal": removal, "count": count, "checks": 0}
                report = studies.run(case, "scoreboard", methods=[default, "peer"], split="test", **choices)
                assert "left_out" not in report.tables, report["left_out"]["reason"][0]
                ours, theirs = (report["scores"].set_index("method").loc[m] for m in (default, "peer"))
                ratio = ours["deletion_gain"] / theirs["deletion_gain"]
                cells = [
                    *(name, f"{over} {how}", default),
                    *(interval(scores, "deletion_gain") for scores in (ours, theirs)),
                    f"{ratio:.1f}×" if theirs["deletion_gain"] > 0 else "no gain to divide by",
                    interval(ours, "over_structure"),
                ]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
