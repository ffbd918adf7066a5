"""Contribution ratios: each node's share of the sizes of all contributions (Hu, Li & Dong 2020)."""

from torch import Tensor

from ..explanation import Explanation, HeteroExplanation


def contribution_ratios(explanation: Explanation | HeteroExplanation) -> Tensor | None:
    """Aligned with the explanation's nodes. All zero where nothing contributes, and else summing to one."""
    scores = explanation.flat.node_scores
    if scores is None:
        return None
    sizes = scores.abs()
    return sizes / sizes.sum() if sizes.any() else sizes
