"""GraphMask's speed beside PyG's; and, run as a script, the other figures of docs/graphmask.md."""

import argparse
import os
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from baseline import Expert
from timing import Race, race, race_table, seconds
from torch_geometric.explain.algorithm import GraphMaskExplainer

import glassgraph as gg

os.environ["TQDM_DISABLE"] = "1"


def races(device: str) -> Iterator[Race]:
    case = gg.load("cora", device=device)
    expert, generator = Expert(case), random.Random(0)
    nodes = generator.sample(range(case.data.num_nodes), 301)
    cuts = {node: expert.cut(node)[1:3] for node in nodes}

    def click(node: int) -> None:
        case.explain(node, "graphmask")

    def pyg(node: int) -> None:
        algorithm = GraphMaskExplainer(expert.layers, log=False)
        expert.explain(expert.explainer(algorithm, None, "object"), node)

    forward = torch.no_grad()(lambda node: expert.model(*cuts[node]))
    yield race("cora: GraphMask, against one forward pass on the cut", click, forward, nodes, 1 / 3)
    yield (theirs := race("cora: GraphMask, against PyG's", click, pyg, nodes[:9], 50))
    with tempfile.TemporaryDirectory() as folder:
        fit = seconds(lambda: case.fit_gates(path=Path(folder, "gates")))
    yield Race("cora: fitting the gates, against 30 calls of PyG's", fit, 30 * theirs.theirs, 1)


def report(device: str) -> Iterator[str]:
    return race_table(races(device))


def _best_threshold(scores: np.ndarray, gold: np.ndarray) -> float:
    order = np.argsort(-scores)
    f1 = 2 * gold[order].cumsum() / (np.arange(1, len(gold) + 1) + gold.sum())
    return float(scores[order][f1.argmax()])


def stars(count: int) -> Iterator[str]:
    """Soft scores are cut where F1 is best on validation graphs."""
    case = gg.load("stars")

    def scored(split: str, most: int, method: str, settings: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
        indices = case.indices(split)[:most]
        scores = [result.edge_scores.abs() for result in case.explain_many(indices, method, **settings)]
        return torch.cat(scores).numpy(), torch.cat(
            [case.graph(index).edge_truth for index in indices]
        ).numpy()

    yield "| Method | Graphs | Precision | Recall | F1 |\n|---|---|---|---|---|"
    runs = [("graphmask", {"seed": seed}, 500) for seed in range(3)]
    runs += [
        ("erasure", {}, 500),
        ("graphmask_direct", {}, count),
        ("gnn_explainer", {"seeds": 1}, count),
        ("integrated_gradients", {}, 500),
    ]
    for method, settings, most in runs:
        soft = method in ("gnn_explainer", "integrated_gradients")
        threshold = _best_threshold(*scored("val", most // 2, method, settings)) if soft else 0.5
        scores, gold = scored("test", most, method, settings)
        chosen = scores >= threshold
        found, name = (chosen & gold).sum(), "".join(f", {key} {value}" for key, value in settings.items())
        figures = found / chosen.sum(), found / gold.sum(), 2 * found / (chosen.sum() + gold.sum())
        yield f"| `{method}`{name} | {most} | {' | '.join(f'{figure:.3f}' for figure in figures)} |"


def agreement() -> Iterator[str]:
    for name, split in (
        ("cora", "test"),
        ("esol", "test"),
        ("srl", "test"),
        ("srl-lstm", "test"),
        ("qa", "test"),
        ("qa", "2wiki-test"),
    ):
        report = gg.studies.run(
            gg.load(name), "gate_usage", split=split, count=500 if name == "srl-lstm" else 100_000
        )
        yield f"\n{name}, {split}: {' '.join(report.findings)}"
        yield from (
            report[table].round(3).head(8).to_string(index=False)
            for table in ("layers", "types", "distances")
            if table in report.tables
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["stars", "agreement"])
    parser.add_argument("--count", type=int, default=100, help="test graphs for the methods that optimise")
    arguments = parser.parse_args()
    for line in stars(arguments.count) if arguments.part == "stars" else agreement():
        print(line, flush=True)
