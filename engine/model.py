"""A private copy of the user's model, and how to call it on their data."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import to_torch_csr_tensor

from ..errors import GlassgraphError

Forward = Callable[[Any, Any], Any]

_ALIASES = {
    **dict.fromkeys(["h", "feat", "feats", "features", "node_feat", "node_feats", "node_features"], "x"),
    **dict.fromkeys(["edges", "edge_idx", "ei"], "edge_index"),
    **dict.fromkeys(["edge_feat", "edge_feats", "edge_features"], "edge_attr"),
    **dict.fromkeys(["batch_index", "batch_idx"], "batch"),
}


def copy_model(model: nn.Module, device: torch.device) -> nn.Module:
    """A frozen copy in eval mode, with no cached graph and with every message computed in the open."""
    if not isinstance(model, nn.Module):
        raise GlassgraphError(
            f"The model must be a torch.nn.Module, not {type(model).__name__}. "
            "Build the network, and load any state dict into it."
        )
    model = getattr(model, "_orig_mod", model)  # torch.compile's wrapper
    # `deepcopy` refuses tensors with a history, which `weight_norm` and `self.embedding = h` leave behind.
    memo: dict[int, Any] = {
        id(tensor): tensor.detach().clone()
        for module in model.modules()
        for attribute in vars(module).values()
        for tensor in _tensors(attribute)
        if not tensor.is_leaf
    }
    with torch.no_grad():
        private = copy.deepcopy(model, memo).to(device).eval()
    for parameter in private.parameters():
        if nn.parameter.is_lazy(parameter):
            raise GlassgraphError("The model has layers that were never initialised. Load its weights first.")
        parameter.requires_grad_(False)
        if parameter.dtype is torch.float32 and not parameter.is_sparse:
            # Weight decay leaves subnormal numbers, which change no output and slow a CPU down.
            parameter.masked_fill_(parameter.abs() < torch.finfo(parameter.dtype).tiny, 0)
    for module in private.modules():
        if isinstance(module, MessagePassing):
            module.fuse, module.decomposed_layers = False, 1
            if module.explain:
                module.explain = False
            for name in [name for name in vars(module) if name.startswith("_cached")]:
                setattr(module, name, None)
            if hasattr(module, "cached"):
                module.cached = False
        elif isinstance(module, nn.MultiheadAttention):
            # Its fused kernel, used only in eval mode, would hide the attention weights.
            module.training, module.dropout = True, 0.0
    return private


def _tensors(attribute: Any) -> list[Tensor]:
    if isinstance(attribute, dict | list | tuple):
        items = attribute.values() if isinstance(attribute, dict) else attribute
        return [tensor for item in items for tensor in _tensors(item)]
    return [attribute] if isinstance(attribute, Tensor) else []


def bind_forward(model: nn.Module, data: Any) -> Forward:
    """Matches `forward`'s parameters to the data's attributes, by name."""
    if type(model).forward is nn.Module.forward and hasattr(model, "encode") and hasattr(model, "decode"):
        encode = _bind(_parameters(model.encode), data)
        return lambda own, graph: own.decode(own.encode(**encode(graph)), graph.edge_label_index)
    arguments = _bind(_parameters(model.forward), data)
    return lambda own, graph: own(**arguments(graph))


def _parameters(method: Any) -> dict[str, bool]:
    """Each parameter's name, and whether it is required."""
    if isinstance(method, torch.ScriptMethod):
        return {argument.name: not argument.has_default_value() for argument in method.schema.arguments[1:]}
    named = {
        parameter.name: parameter.default is parameter.empty
        for parameter in inspect.signature(method).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    if not named:
        raise GlassgraphError(
            "The model's forward names no parameter. Say how to call it, as in "
            "forward=lambda model, data: model(data.x, data.edge_index)."
        )
    return named


def _bind(parameters: dict[str, bool], data: Any) -> Callable[[Any], dict[str, Any]]:
    getters: dict[str, Callable[[Any], Any]] = {}
    for position, (name, required) in enumerate(parameters.items()):
        alone = position == 0 and sum(parameters.values()) <= 1
        getter = _getter(_ALIASES.get(name.lower(), name), data, required)
        if (alone and (getter is None or name == "batch")) or name == "data":
            getters[name] = lambda graph: graph
        elif getter:
            getters[name] = getter
        elif required:
            raise GlassgraphError(
                f"The model's forward needs `{name}`, and the data has {', '.join(sorted(data.keys()))}. "
                "Say how to call it, as in forward=lambda model, data: model(data.x, data.edge_index)."
            )
    return lambda graph: {name: getter(graph) for name, getter in getters.items()}


def _getter(name: str, data: Any, required: bool) -> Callable[[Any], Any] | None:
    keys, typed = data.keys(), hasattr(data, "edge_types")
    if typed:
        key = name.removesuffix("_dict")
        if key == "edge_label_index" == name and key in keys:
            return lambda graph: next(iter(graph.collect(key).values()))
        return (lambda graph: graph.collect(key)) if key in keys else None
    if name in keys:
        return lambda graph: graph[name]
    if name == "batch" and required:
        return lambda graph: graph.edge_index.new_zeros(graph.num_nodes)
    if name in ("edge_index", "adj") and "adj_t" in keys:
        return lambda graph: graph.adj_t
    if name == "adj_t" and "edge_index" in keys:
        return lambda graph: to_torch_csr_tensor(graph.edge_index.flip(0), graph.edge_weight, graph.num_nodes)
    return None


def members(result: Any, output: int | str | None) -> dict[Any, Tensor]:
    """The tensors that the model returned, or the one that `output` picks, by position or key."""
    if output is not None:
        if isinstance(result, Tensor):
            raise GlassgraphError(f"output={output!r} picks from a tuple, but the model returns one tensor.")
        try:
            result = result[output]
        except (IndexError, KeyError, TypeError):
            raise GlassgraphError(f"The model's result has no member {output!r}. Check `output`.") from None
    if isinstance(result, Tensor):
        return {None: result}
    items = (
        result.items()
        if isinstance(result, Mapping)
        else enumerate(result)
        if isinstance(result, tuple | list)
        else []
    )
    return {key: item for key, item in items if isinstance(item, Tensor)}
