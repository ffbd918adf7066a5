"""The expert baseline: PyG's `Explainer`, or Captum itself, on the smallest exact `k_hop_subgraph`."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import captum.attr
import torch
from torch import Tensor, nn
from torch_geometric.explain import AttentionExplainer, CaptumExplainer, Explainer
from torch_geometric.nn import GCNConv, MessagePassing
from torch_geometric.utils import k_hop_subgraph

import glassgraph as gg

warnings.filterwarnings("ignore", module="captum|torch_geometric|baseline")


class Cut(NamedTuple):
    nodes: Tensor
    x: Tensor
    edge_index: Tensor
    row: int
    """Of the model's outputs."""
    more: dict[str, Tensor]


class Expert:
    """For a node classifier or a regression on molecules. Its times include the cut. It is told the class."""

    def __init__(self, case: gg.Case) -> None:
        # The engine's copy, whose subnormal weights are zeroed, so that those slow neither side.
        self.model = copy.deepcopy(case.field(0).context.binding.runner.model).requires_grad_(False)
        self.on_nodes = case.task.level == "node"
        graphs = [graph.clone().to(case.device) for graph in ([case.data] if self.on_nodes else case.data)]
        self.graphs, self.classes = graphs, case.predict_many(case.indices()).argmax(1).tolist()
        layers = [module for module in self.model.modules() if isinstance(module, MessagePassing)]
        self.layers = len(layers)
        # A GCN needs its rim's degrees, so one more hop.
        self.hops = self.layers + any(isinstance(layer, GCNConv) for layer in layers)

    def cut(self, index: int) -> Cut:
        if not self.on_nodes:
            graph = self.graphs[index]
            atoms = torch.arange(len(graph.x), device=graph.x.device)
            return Cut(atoms, graph.x, graph.edge_index, 0, {"edge_attr": graph.edge_attr})
        [graph] = self.graphs
        nodes, edge_index, row, _ = k_hop_subgraph(
            index, self.hops, graph.edge_index, relabel_nodes=True, num_nodes=len(graph.x), directed=True
        )
        return Cut(nodes, graph.x[nodes], edge_index, int(row), {})

    def explainer(self, algorithm: Any, node_mask: str | None, edge_mask: str | None) -> Explainer:
        """On a model of its own, since some algorithms leave it altered."""
        config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
        kind = "model" if isinstance(algorithm, AttentionExplainer) else "phenomenon"
        return Explainer(copy.deepcopy(self.model), algorithm, kind, config, node_mask, edge_mask)

    def explain(self, explainer: Explainer, index: int) -> tuple[Tensor, Any]:
        """The cut's nodes, and PyG's explanation on the cut."""
        cut = self.cut(index)
        return cut.nodes, explainer(cut.x, cut.edge_index, target=self.target(cut, index), index=cut.row)

    def target(self, cut: Cut, index: int) -> Tensor:
        return torch.full_like(cut.nodes, self.classes[index])

    def gradients(self, method: str, **settings: Any) -> Callable[[int], tuple[Tensor, Tensor]]:
        """From an index to nodes and their features' scores. A molecule needs none of PyG's wrapper."""
        explainer = self.explainer(CaptumExplainer(method, **settings), "attributes", None)
        if method == "IntegratedGradients":
            settings["internal_batch_size"] = 1

        def on_nodes(index: int) -> tuple[Tensor, Tensor]:
            nodes, explanation = self.explain(explainer, index)
            return nodes, explanation.node_mask

        def on_molecule(index: int) -> tuple[Tensor, Tensor]:
            cut = self.cut(index)
            algorithm = getattr(captum.attr, method)(lambda x: self.model(x[0], cut.edge_index, **cut.more))
            return cut.nodes, algorithm.attribute(cut.x[None], target=0, **settings)[0]

        return on_nodes if self.on_nodes else on_molecule

    @torch.no_grad()
    def perturb(self, method: str, index: int, items: Tensor, **settings: Any) -> Tensor:
        """Captum's scores for just the nodes in `items`, which is fewer than PyG's wrapper would perturb."""
        cut = self.cut(index)
        places, ones = torch.searchsorted(cut.nodes, items.to(cut.nodes.device)), cut.x.new_ones(len(cut.x))

        def forward(mask: Tensor) -> Tensor:
            x = cut.x * ones.index_copy(0, places, mask[0]).unsqueeze(1)
            return self.model(x, cut.edge_index, **cut.more)[cut.row, self.classes[index]].reshape(1)

        return getattr(captum.attr, method)(forward).attribute(ones.new_ones(1, len(places)), **settings)[0]

    @property
    def has_relu_modules(self) -> bool:
        """Captum's guided methods see no other ReLU, and would silently give the plain gradient."""
        return any(isinstance(module, nn.ReLU) for module in self.model.modules())
