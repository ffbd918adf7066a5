"""A private copy of the user's model, and how to call it on their data."""

import copy
import inspect
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch
from torch_geometric.utils import to_torch_csr_tensor

from ..errors import GlassgraphError

Forward = Callable[[Any, Any], Any]
Getter = Callable[[Any], Any]

_ALIASES = {
    **dict.fromkeys(["x", "h", "feat", "feats", "features", "node_feat", "node_feats", "node_features"], "x"),
    **dict.fromkeys(["edges", "edge_idx", "ei"], "edge_index"),
    **dict.fromkeys(["edge_feat", "edge_feats", "edge_features"], "edge_attr"),
    **dict.fromkeys(["batch_index", "batch_idx"], "batch"),
}
# What a batch would have, for one graph too.
_CONVENTIONS: dict[str, Getter] = {
    "batch": lambda graph: torch.zeros(graph.num_nodes, dtype=torch.long),
    "ptr": lambda graph: torch.tensor([0, graph.num_nodes]),
    **dict.fromkeys(["batch_size", "num_graphs"], lambda graph: getattr(graph, "num_graphs", 1)),
    "num_nodes": lambda graph: graph.num_nodes,
    "num_edges": lambda graph: graph.num_edges,
}
_NORMALISING = (gnn.GCNConv, gnn.GCN2Conv, gnn.TAGConv, gnn.LGConv, gnn.FAConv)
_PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_SAY_HOW = "Say how to call it, as in forward=lambda model, data: model(data.x, data.edge_index)."


class OnOneDevice(nn.Module):
    """Stands in for a wrapper that spreads a model over devices, under the same names."""

    def __init__(self, module: nn.Module, takes_list: bool) -> None:
        super().__init__()
        self.module, self.takes_list = module, takes_list

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self.takes_list and args and isinstance(args[0], list):
            return self.module(Batch.from_data_list(args[0]))
        return self.module(*args, **kwargs)


def copy_model(model: nn.Module, device: torch.device) -> nn.Module:
    """A frozen copy in eval mode, with no cached graph and with every message computed in the open."""
    if not isinstance(model, nn.Module):
        raise GlassgraphError(
            f"The model must be a torch.nn.Module, not {type(model).__name__}. "
            "Build the network, and load any state dict into it."
        )
    with torch.no_grad():
        private = _unwrapped_copy(model).to(device).eval()
    for name, module in private.named_modules():
        _forbid_if_lazy(name, module)
        _open_up(module)
    for parameter in private.parameters():
        parameter.requires_grad_(False)
        if parameter.dtype is torch.float32 and not parameter.is_sparse:
            # Weight decay leaves subnormal numbers, which change no output and slow a CPU down.
            parameter.masked_fill_(parameter.abs() < torch.finfo(parameter.dtype).tiny, 0)
    return private


def _unwrapped_copy(model: nn.Module) -> nn.Module:
    # `deepcopy` refuses tensors with a history, which `weight_norm` and `self.embedding = h` leave behind.
    memo: dict[int, Any] = {
        id(tensor): tensor.detach().clone()
        for module in model.modules()
        for attribute in vars(module).values()
        for tensor in tensors_within(attribute)
        if not tensor.is_leaf
    }
    # It also refuses a buffer that was never initialised.
    memo |= {id(buffer): type(buffer)() for buffer in model.buffers() if nn.parameter.is_lazy(buffer)}
    # Inner wrappers come first, so that they are in the memo when an outer one is copied.
    for module in reversed(list(model.modules())):
        if isinstance(module, _PARALLEL):
            inner = copy.deepcopy(module.module, memo)
            memo[id(module)] = OnOneDevice(inner, isinstance(module, gnn.DataParallel))
        elif hasattr(module, "_orig_mod"):  # torch.compile's wrapper
            memo[id(module)] = copy.deepcopy(module._orig_mod, memo)
    return copy.deepcopy(model, memo)


def tensors_within(attribute: Any) -> list[Tensor]:
    if isinstance(attribute, dict | list | tuple):
        items = attribute.values() if isinstance(attribute, dict) else attribute
        return [tensor for item in items for tensor in tensors_within(item)]
    return [attribute] if isinstance(attribute, Tensor) else []


def _forbid_if_lazy(name: str, module: nn.Module) -> None:
    """A layer that was never initialised is harmless until it is called, when it would draw its weights."""

    def refuse(*_: Any) -> None:
        raise GlassgraphError(
            f"The model calls {name or 'a layer'}, which was never initialised. Load its weights first."
        )

    own = chain(module.named_parameters(recurse=False), module.named_buffers(recurse=False))
    if lazy := [(key, tensor) for key, tensor in own if nn.parameter.is_lazy(tensor)]:
        for key, tensor in lazy:
            empty = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
            setattr(module, key, nn.Parameter(empty) if key in module._parameters else empty)
        module.register_forward_pre_hook(refuse, prepend=True)


def _open_up(module: Any) -> None:
    """Turns off caches and fused kernels. TorchScript keeps a layer's attributes, but not its class."""
    scripted = isinstance(module, torch.jit.ScriptModule)
    if isinstance(module, gnn.MessagePassing) or (scripted and hasattr(module, "fuse")):
        module.fuse = False
        if not scripted:
            module.decomposed_layers = 1
            if module.explain:
                module.explain = False
        names = module._concrete_type.get_attributes() if scripted else vars(module)
        for name in [name for name in names if name.startswith("_cached")]:
            setattr(module, name, None)
        if hasattr(module, "cached"):
            module.cached = False
    elif isinstance(module, nn.MultiheadAttention) or (scripted and hasattr(module, "_qkv_same_embed_dim")):
        # Its fused kernel, used only in eval mode, would hide the attention weights.
        module.training, module.dropout = True, 0.0
    elif scripted and hasattr(module, "activation_relu_or_gelu"):
        # So would that of a transformer's layer, whose dropouts are modules of their own.
        module.training = True


def with_fitting_types(forward: Forward, model: nn.Module, data: Any) -> Forward:
    """Casts the data's real numbers to the model's type, but only if the model fails without that.

    `data` is a sample on the model's device.
    """
    theirs = {item.dtype for store in data.stores for item in store.values() if _is_real(item)}
    own = dict.fromkeys(parameter.dtype for parameter in model.parameters() if _is_real(parameter))
    if not own or theirs <= {next(iter(own))}:
        return forward

    def casting(dtype: torch.dtype) -> Forward:
        def cast(item: Any) -> Any:
            return item.to(dtype) if _is_real(item) else item

        return lambda network, graph: forward(network, copy.copy(graph).apply(cast))

    def runs(candidate: Forward) -> bool:
        try:
            with torch.no_grad(), next(model.parameters()).device:
                candidate(copy.deepcopy(model), data.clone())
        except Exception:
            return False
        return True

    # If none runs, the fault lies elsewhere, and the first recording names it.
    return next(filter(runs, [forward, *map(casting, own)]), forward)


def _is_real(item: Any) -> bool:
    return isinstance(item, Tensor) and item.is_floating_point()


def _inside(model: Any) -> Any:
    while isinstance(model, (OnOneDevice, *_PARALLEL)) or hasattr(model, "_orig_mod"):
        model = model._orig_mod if hasattr(model, "_orig_mod") else model.module
    return model


def bind_forward(model: nn.Module, data: Any) -> Forward:
    """Matches `forward`'s parameters to the data's attributes, by name."""
    inner = _inside(model)
    forward = getattr(inner, "forward", None)
    lacks_forward = forward is None or getattr(forward, "__func__", None) is nn.Module.forward
    if lacks_forward and hasattr(inner, "encode") and hasattr(inner, "decode"):
        encode = _bind(_parameters(inner.encode), inner, data)
        return lambda own, graph: _inside(own).decode(
            _inside(own).encode(**encode(graph)), graph.edge_label_index
        )
    arguments = _bind(_parameters(inner.forward), inner, data)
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
        raise GlassgraphError(f"The model's forward names no parameter. {_SAY_HOW}")
    return named


def _bind(parameters: dict[str, bool], model: nn.Module, data: Any) -> Callable[[Any], dict[str, Any]]:
    """No attribute is given twice, and nothing is derived for an optional parameter."""
    getters = {name: getter for name in parameters if (getter := _attribute(name, data))}
    taken = {name.removesuffix("_dict") for name in getters}

    def find(name: str, is_needed: bool) -> Getter | None:
        return _attribute(name, data) or (_derived(name, model, data, taken) if is_needed else None)

    for position, (name, required) in enumerate(parameters.items()):
        alone = position == 0 and not any(list(parameters.values())[1:])
        meant = _ALIASES.get(name.lower(), name)
        if name == "data" or (alone and name == "batch"):
            getters[name] = lambda graph: graph
        elif name in getters:
            continue
        elif meant not in taken and (getter := find(meant, required or alone or name == "edge_index")):
            getters[name] = getter
            taken.add(meant)
        elif alone:
            getters[name] = lambda graph: graph
        elif required:
            raise GlassgraphError(
                f"The model's forward needs `{name}`, and the data has {', '.join(sorted(data.keys()))}. "
                f"{_SAY_HOW}"
            )
    return lambda graph: {name: getter(graph) for name, getter in getters.items()}


def _attribute(name: str, data: Any) -> Getter | None:
    keys = data.keys()
    if not hasattr(data, "edge_types"):
        return (lambda graph: graph[name]) if name in keys else None
    key = name.removesuffix("_dict")
    if key == "edge_label_index" == name and key in keys:
        return lambda graph: next(iter(graph.collect(key).values()))
    return (lambda graph: graph.collect(key)) if key in keys else None


def _derived(name: str, model: nn.Module, data: Any, taken: set[str]) -> Getter | None:
    """What follows from the data by PyG's conventions. An adjacency matrix does so only for PyG's layers."""
    if hasattr(data, "edge_types"):
        return None
    keys = set(data.keys())
    layers = [module for module in model.modules() if hasattr(module, "fuse")]
    if name in ("edge_index", "adj") and "adj_t" in keys - taken:
        if layers or (name == "adj" and _is_symmetric(data.adj_t)):
            return lambda graph: graph.adj_t
        raise GlassgraphError(
            f"The model's forward needs `{name}`, and the data has `adj_t`, which is a transposed matrix. "
            "Say what the model takes, as in forward=lambda model, data: model(data.x, data.adj_t)."
        )
    if name in ("adj", "adj_t") and "edge_index" in keys:
        expects_weights = any(isinstance(layer, _NORMALISING) and not layer.normalize for layer in layers)
        if name == "adj_t" and layers and not expects_weights:
            return lambda graph: to_torch_csr_tensor(
                graph.edge_index.flip(0), graph.edge_weight, graph.num_nodes
            )
        raise GlassgraphError(
            f"The model's forward needs the matrix `{name}`, and the data has only `edge_index`, which does "
            f"not say whether that is normalised or has self-loops. Put it in the data as `{name}`, or build "
            "it in forward=lambda model, data: ..."
        )
    return _CONVENTIONS.get(name)


def _is_symmetric(matrix: Any) -> bool:
    if not isinstance(matrix, Tensor) or matrix.shape != matrix.shape[::-1]:
        return False
    entries = matrix.to_sparse_coo()
    return not (entries - entries.t()).coalesce().values().any()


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
