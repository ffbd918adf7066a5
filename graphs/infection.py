"""Generated outbreaks (Baldassarre & Azizpour 2019), whose true causes are known.

A node ends up sick if it was sick, or if it is not immune and has a real (not virtual) edge from a sick node.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch_geometric.data import Data
from torch_geometric.utils import index_to_mask

from ..errors import GlassgraphError
from .graph_set import GraphSet

NODE_FEATURES = ["sick", "immune", "noise 1", "noise 2"]
EDGE_FEATURES = ["virtual", "noise"]


@dataclass(frozen=True)
class Outbreaks:
    """A distribution of graphs. Each rate is the greatest share; a graph draws its own count up to it."""

    nodes: range
    sick: float
    immune: float
    virtual: float
    shuffle_roles: bool = False
    """As published, the sick nodes are the first ones, which are the hubs. Shuffling removes that tie."""

    def __post_init__(self) -> None:
        if not self.nodes or min(self.nodes) < 3:
            raise GlassgraphError(f"An outbreak needs at least 3 nodes, but the sizes are {self.nodes}.")
        if not all(0 <= rate <= 1 for rate in (self.sick, self.immune, self.virtual)):
            raise GlassgraphError("The sick, immune and virtual rates must each lie between 0 and 1.")

    def draw(self, count: int, seed: int) -> list[Data]:
        chance = random.Random(seed)
        return [self._draw_one(chance) for _ in range(count)]

    def _draw_one(self, chance: random.Random) -> Data:
        import networkx as nx

        size = chance.choice(self.nodes)
        contacts = list(nx.barabasi_albert_graph(size, 2, seed=chance).edges)
        contacts += [(receiver, sender) for sender, receiver in contacts]
        edges = sorted(chance.sample(contacts, int(0.7 * len(contacts))))

        order = chance.sample(range(size), size) if self.shuffle_roles else range(size)
        sick = chance.randint(1, max(1, int(size * self.sick)))
        immune = chance.randint(0, int(size * self.immune))
        virtual = chance.choices(range(len(edges)), k=chance.randint(0, int(len(edges) * self.virtual)))

        graph = outbreak(size, edges, order[:sick], order[sick : sick + immune], virtual)
        noise = torch.Generator().manual_seed(chance.getrandbits(32))
        graph.x[:, 2:].uniform_(-1, 1, generator=noise)
        graph.edge_attr[:, 1:].uniform_(-1, 1, generator=noise)
        return graph


TRAINING_OUTBREAKS = Outbreaks(range(10, 30), sick=0.1, immune=0.3, virtual=0.3)
TEST_OUTBREAKS = Outbreaks(range(10, 60), sick=0.4, immune=0.6, virtual=0.5)


def outbreak(
    size: int,
    edges: Sequence[tuple[int, int]],
    sick: Sequence[int],
    immune: Sequence[int] = (),
    virtual: Sequence[int] = (),
) -> Data:
    """One labelled graph with no noise. `virtual` holds positions in `edges`.

    `edge_truth` marks the edges that infect a healthy node and `node_truth` their senders, so the causes
    for one node are the marked edges that enter it.
    """
    edge_index = torch.tensor(edges, dtype=torch.long).reshape(-1, 2).T.contiguous()
    sender, receiver = edge_index
    is_sick, is_immune, is_virtual = _mask(sick, size), _mask(immune, size), _mask(virtual, len(edges))
    infects = is_sick[sender] & ~is_virtual & ~is_immune[receiver] & ~is_sick[receiver]
    ends_sick = is_sick | index_to_mask(receiver[infects], size)
    return Data(
        x=_features([is_sick, is_immune], noise_columns=2),
        edge_index=edge_index,
        edge_attr=_features([is_virtual], noise_columns=1),
        y=ends_sick.long(),
        sick_count=ends_sick.sum().float().view(1),
        node_truth=index_to_mask(sender[infects], size),
        edge_truth=infects,
    )


def outbreak_set(graphs: list[Data], splits: dict[str, list[int]]) -> GraphSet:
    return GraphSet(
        graphs,
        class_names=["Healthy", "Sick"],
        feature_names=NODE_FEATURES,
        edge_feature_names=EDGE_FEATURES,
        splits=splits,
    )


def _mask(members: Sequence[int], size: int) -> torch.Tensor:
    mask: torch.Tensor = index_to_mask(torch.tensor(members, dtype=torch.long), size)
    return mask


def _features(flags: list[torch.Tensor], noise_columns: int) -> torch.Tensor:
    # Flags are ±1, because an input of 0 can never receive relevance.
    return torch.nn.functional.pad(torch.stack(flags, dim=1) * 2.0 - 1, (0, noise_columns))
