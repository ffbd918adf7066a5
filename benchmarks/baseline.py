"""The expert baseline: PyG's `Explainer`, or Captum itself, on the smallest exact `k_hop_subgraph`."""

import copy
import warnings
from typing import Any

import captum.attr
import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.explain import CaptumExplainer, Explainer
from torch_geometric.nn import GCNConv, MessagePassing
from torch_geometric.utils import k_hop_subgraph

warnings.filterwarnings("ignore", module="captum")


class Expert:
    """For a node classifier. Its timings include the cut, and it is told the class."""

    def __init__(self, model: nn.Module, data: Data, device: str = "cpu") -> None:
        self.model, self.data = copy.deepcopy(model).to(device).eval(), data.clone().to(device)
        self.model.requires_grad_(False)
        layers = [module for module in self.model.modules() if isinstance(module, MessagePassing)]
        self.layers = len(layers)
        # A GCN needs its rim's degrees, so one more hop.
        self.hops = self.layers + any(isinstance(layer, GCNConv) for layer in layers)

    def cut(self, node: int) -> tuple[Tensor, Tensor, Tensor, int]:
        """The cut's nodes, features and edges, and the node's row in it."""
        nodes, edge_index, row, _ = k_hop_subgraph(
            node,
            self.hops,
            self.data.edge_index,
            relabel_nodes=True,
            num_nodes=self.data.num_nodes,
            directed=True,
        )
        return nodes, self.data.x[nodes], edge_index, int(row)

    def explainer(
        self, algorithm: Any, node_mask: str | None, edge_mask: str | None, own_model: bool = False
    ) -> Explainer:
        config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
        model = copy.deepcopy(self.model) if own_model else self.model
        return Explainer(model, algorithm, "phenomenon", config, node_mask, edge_mask)

    def captum(self, method: str, **settings: Any) -> Explainer:
        return self.explainer(CaptumExplainer(method, **settings), "attributes", None)

    def explain(self, explainer: Explainer, node: int, target: int) -> tuple[Tensor, Any]:
        """The cut's nodes, and PyG's explanation on the cut."""
        nodes, x, edge_index, row = self.cut(node)
        return nodes, explainer(x, edge_index, target=torch.full_like(nodes, target), index=row)

    def perturb(self, method: str, node: int, target: int, items: Tensor, **settings: Any) -> Tensor:
        """Captum's scores for just the nodes in `items`, which is fewer than PyG's wrapper would perturb."""
        nodes, x, edge_index, row = self.cut(node)
        places = torch.searchsorted(nodes, items.to(nodes.device))
        return perturb(
            method, lambda masked: self.model(masked, edge_index)[row, target], x, places, **settings
        )


@torch.no_grad()
def perturb(method: str, output: Any, x: Tensor, places: Tensor, **settings: Any) -> Tensor:
    """Captum over a 0/1 mask with an entry for each row of `x` in `places`."""
    ones = x.new_ones(len(x))

    def forward(mask: Tensor) -> Tensor:
        return output(x * ones.index_copy(0, places, mask[0]).unsqueeze(1)).reshape(1)

    return getattr(captum.attr, method)(forward).attribute(x.new_ones(1, len(places)), **settings)[0]
