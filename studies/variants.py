"""The same case with other weights or slightly other data, for the checks that compare explanations."""

import copy
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData

from ..case import Case
from ..engine.model import copy_model

NOISE = 0.05


@torch.no_grad()
def untrained(case: Case, seed: int) -> Case:
    """Matrices are drawn as Glorot's, biases are zero, and any other vector is shuffled.

    The layers' own `reset_parameters` would miss hand-made parameters, and draws from the global generator.
    """
    model, generator = copy_model(case.model, torch.device("cpu")), torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        if not parameter.is_floating_point():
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
    data = case.data.to_data_list() if isinstance(case.data, Batch) and case.level == "graph" else case.data
    splits = None
    if isinstance(data, Data | HeteroData):
        data = _jitter(data, seed)
    else:
        data = _Jittered(data, {index if case.level == "graph" else index[0] for index in indices}, seed)
        if case.level == "graph":
            splits = {name: case.indices(name) for name in case.splits}
    return case.with_data(data, splits=splits)


class _Jittered:
    def __init__(self, graphs: Sequence[Any], chosen: Collection[int], seed: int) -> None:
        self._graphs, self._chosen, self._seed = graphs, chosen, seed

    def __len__(self) -> int:
        return len(self._graphs)

    def __getitem__(self, position: int) -> Any:
        graph = self._graphs[position]
        return _jitter(graph, self._seed + position) if position in self._chosen else graph


def _jitter(graph: Any, seed: int) -> Any:
    graph, generator = copy.copy(graph), torch.Generator().manual_seed(seed)
    for store in graph.node_stores:
        if "x" in store and store.x.is_floating_point():
            x = store.x.to_dense()
            store.x = x * torch.empty(x.shape).normal_(1, NOISE, generator=generator).to(x)
    return graph
