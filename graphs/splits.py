"""Seeded splits into training, validation and test parts."""

import torch
from torch_geometric.data import Data
from torch_geometric.utils import index_to_mask

SPLITS = ("train", "val", "test")


def node_masks(labels: torch.Tensor, train_per_class: int, validation: int) -> dict[str, torch.Tensor]:
    """`train_mask`, `val_mask` and `test_mask`; the test part is every node left over."""
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    train = torch.cat([order[labels[order] == label][:train_per_class] for label in labels.unique()])
    rest = order[~torch.isin(order, train)]
    parts = (train, rest[:validation], rest[validation:])
    return {
        f"{split}_mask": index_to_mask(part, len(labels)) for split, part in zip(SPLITS, parts, strict=True)
    }


def consecutive(*sizes: int) -> dict[str, list[int]]:
    """The positions of three parts that lie one after the other."""
    parts = torch.arange(sum(sizes)).split(list(sizes))
    return {split: part.tolist() for split, part in zip(SPLITS, parts, strict=True)}


def hold_out_links(graph: Data, held_out: float = 0.1) -> tuple[Data, dict[str, list[int]]]:
    """A link task on an undirected graph: each edge once as a positive pair, and as many unlinked pairs.

    The validation and the test part each take the share `held_out`, and their edges leave the graph.
    """
    generator = torch.Generator().manual_seed(0)
    size = graph.num_nodes
    linked = graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]]
    count = linked.size(1)
    linked = linked[:, torch.randperm(count, generator=generator)]

    drawn = torch.randint(size, (2, 4 * count), generator=generator).sort(dim=0).values.unique(dim=1)
    is_edge = torch.isin(drawn[0] * size + drawn[1], linked[0] * size + linked[1])
    unlinked = drawn[:, ~is_edge & (drawn[0] != drawn[1])]
    unlinked = unlinked[:, torch.randperm(unlinked.size(1), generator=generator)[:count]]

    held = int(count * held_out)
    kept = linked[:, : count - 2 * held]
    data = Data(
        x=graph.x,
        edge_index=torch.cat([kept, kept.flip(0)], dim=1),
        # Positive and negative pairs alternate, so that every part is balanced.
        edge_label_index=torch.stack([linked, unlinked], dim=2).flatten(1),
        edge_label=torch.tensor([1.0, 0.0]).repeat(count),
    )
    return data, consecutive(2 * kept.size(1), 2 * held, 2 * held)
