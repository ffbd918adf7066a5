"""Hashes of what a case is, and of what it computes."""

import hashlib
from collections.abc import Iterable
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from .binding import Binding


def _hash(items: Iterable[tuple[Any, Any]]) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for name, item in items:
        if isinstance(item, Tensor):
            sparse = item.to_sparse_coo().coalesce() if item.layout is not torch.strided else None
            digest.update(f"{name} {item.dtype} {tuple(item.shape)}".encode())
            for part in [item] if sparse is None else [sparse.indices(), sparse.values()]:
                digest.update(
                    (part.float() if part.dtype is torch.bfloat16 else part).numpy(force=True).tobytes()
                )
        else:
            digest.update(f"{name} {item}".encode())
    return digest.hexdigest()


def weights_hash(binding: Binding) -> str:
    return _hash(sorted(binding.runner.pristine.state_dict().items()))


def identity(binding: Binding) -> str:
    """Of the task, the weights, the kinds of layer and the data. Stored files are found by it."""
    graphs = [binding.trace.graph.data] if binding.graphs is None else binding.graphs
    model = [
        ("task", (binding.task.level, binding.task.has_probabilities, binding.runner.output)),
        ("weights", weights_hash(binding)),
        *((name, type(module).__name__) for name, module in binding.runner.pristine.named_modules()),
    ]
    data = (item for graph in graphs for store in graph.stores for item in sorted(store.items()))
    return _hash(chain(model, (item for item in data if isinstance(item[1], Tensor))))


def with_operations(digest: str, binding: Binding) -> str:
    """Mean and max aggregation accept the same weights, and differ only here."""
    values = (value for trace in binding.first.values() for value in trace.values)
    meaning = binding.runner.unit, binding.task.kind, binding.task.one_vs_rest, binding.schema
    return _hash([(digest, meaning), *((value.name, value.row_size) for value in values)])


def with_outputs(digest: str, binding: Binding) -> str:
    """These alone tell apart two slopes of a leaky ReLU. Their last bits depend on the device."""
    return _hash([("case", digest), *(("outputs", trace.outputs) for trace in binding.first.values())])
