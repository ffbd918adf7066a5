"""Looks inside the model: its activations around one prediction, and its weights."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..engine.field import Field
from ..engine.layers import node_states, read_state
from ..engine.precision import widened


@dataclass(frozen=True)
class ActivationMap:
    layer: int
    node_type: str | None
    nodes: Tensor
    values: Tensor
    """Nodes × channels, as they are on the whole graph. They do not depend on the class."""


def activation_maps(field: Field) -> list[ActivationMap]:
    first = field.graph.starts[0][field.questions[0].place.member]
    maps = []
    for layer, states in node_states(field.trace).items():
        for state in states:
            if layer and (span := state.nodes):
                nodes = field.nodes[(field.nodes >= span.start) & (field.nodes < span.stop)]
                values = read_state(field.trace, state, nodes).cpu()
                maps.append(
                    ActivationMap(layer, span.key, torch.from_numpy(nodes - span.start - first), values)
                )
    return maps


def weight_maps(model: nn.Module) -> dict[str, Tensor]:
    """Each matrix of the model as it is stored, which for a linear layer is outputs × inputs."""
    return {
        name: widened(p.detach()).cpu().flatten(0, -2).clone()
        for name, p in model.named_parameters()
        if p.dim() > 1
    }
