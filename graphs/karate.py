"""Zachary's karate club, which PyG carries in its source."""

from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub

from .graph_set import GraphSet
from .splits import node_masks


def read_karate() -> GraphSet:
    club = KarateClub()[0]
    masks = node_masks(club.y, train_per_class=2, validation=8)
    members = [f"Member {member}" for member in range(club.num_nodes)]
    return GraphSet(
        Data(x=club.x, edge_index=club.edge_index, y=club.y, **masks),
        class_names=[f"Community {letter}" for letter in "ABCD"],
        feature_names=[f"is {member.lower()}" for member in members],
        node_names=members,
    )
