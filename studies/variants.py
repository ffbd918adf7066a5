"""The same case with other weights or slightly other data, for the checks that compare explanations."""

import copy
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData

from ..case import Case
from ..engine.graph import Attribute
from ..engine.model import copy_model
from .needs import trace_of

NOISE = 0.05


@torch.no_grad()
def untrained(case: Case, seed: int) -> Case:
    """Matrices are drawn as Glorot's, biases are zero, and any other vector is shuffled.

    The layers' own `reset_parameters` would miss hand-made parameters, and draws from the global generator.
    """
    model, generator = copy_model(case.model, torch.device("cpu")), torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        if nn.parameter.is_lazy(parameter) or not parameter.is_floating_point():
            continue
        if parameter.dim() > 1:
            bound = (6 / sum(parameter.shape[-2:])) ** 0.5
            parameter.uniform_(-bound, bound, generator=generator)
        elif "bias" in name.rpartition(".")[2]:
            parameter.zero_()
        elif parameter.dim():
            parameter.copy_(parameter[torch.randperm(len(parameter), generator=generator)])
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._NormBase):
            module.reset_running_stats()
    with torch.inference_mode(False):
        return case.with_model(model)


def jittered(case: Case, indices: Collection[Any], seed: int) -> Case:
    """Each real-valued node feature is scaled by a few percent, so zeros stay zero."""
    is_graph_task = not case.task.is_about_nodes
    data = case.data.to_data_list() if isinstance(case.data, Batch) and is_graph_task else case.data
    features = [a for a in trace_of(case).graph.attributes if a.level == "node" and a.is_feature]
    splits = None
    if isinstance(data, Data | HeteroData):
        data = _jitter(data, features, seed)
    else:
        data = _Jittered(data, {index if is_graph_task else index[0] for index in indices}, features, seed)
        if is_graph_task:
            splits = {name: case.indices(name) for name in case.splits}
    return case.with_data(data, splits=splits)


class _Jittered:
    def __init__(
        self, graphs: Sequence[Any], chosen: Collection[int], features: list[Attribute], seed: int
    ) -> None:
        self._graphs, self._chosen, self._features, self._seed = graphs, chosen, features, seed

    def __len__(self) -> int:
        return len(self._graphs)

    def __getitem__(self, position: int) -> Any:
        graph = self._graphs[position]
        return _jitter(graph, self._features, self._seed + position) if position in self._chosen else graph


def _jitter(graph: Any, features: list[Attribute], seed: int) -> Any:
    graph, generator = copy.copy(graph), torch.Generator().manual_seed(seed)
    for feature in features:
        store = graph if feature.span.key is None else graph[feature.span.key]
        if feature.name in store and store[feature.name].is_floating_point():
            values = store[feature.name].to_dense()
            factors = torch.empty(values.shape).normal_(1, NOISE, generator=generator)
            store[feature.name] = values * factors.to(values)
    return graph
