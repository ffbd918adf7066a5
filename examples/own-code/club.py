"""glassgraph serve examples/own-code/club.py"""

from pathlib import Path

from torch_geometric.datasets import KarateClub

import glassgraph as gg
from models import Net


def load():
    model = gg.load_weights(Net(), Path(__file__).parent / "weights.safetensors")
    return gg.Case(
        model,
        KarateClub()[0],
        "node_classification",
        class_names=["North", "East", "South", "West"],
        node_names=[f"Member {number}" for number in range(34)],
    )
