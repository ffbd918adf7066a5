"""A hash of what a case computes: equal only if its explanations are."""

import hashlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .binding import Binding


def fingerprint(binding: Binding) -> str:
    """Covers the tape as well as the weights, since mean and max aggregation accept the same ones."""
    digest = hashlib.blake2b(digest_size=16)

    def absorb(items: Iterable[tuple[Any, Any]]) -> None:
        for name, item in items:
            if isinstance(item, Tensor):
                dense = item.to_sparse_coo().coalesce() if item.layout is not torch.strided else None
                parts = [item] if dense is None else [dense.indices(), dense.values()]
                digest.update(f"{name} {item.dtype} {tuple(item.shape)}".encode())
                for part in parts:
                    digest.update(part.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
            else:
                digest.update(f"{name} {item}".encode())

    absorb([("task", (binding.level, binding.classifies)), *binding.runner.model.state_dict().items()])
    for trace in binding.first.values():
        absorb((value.name, value.row_size) for value in trace.values)
        absorb([("outputs", trace.outputs)])
    for graph in [binding.trace.graph.data] if binding.graphs is None else binding.graphs:
        for store in graph.stores:
            absorb((name, item) for name, item in sorted(store.items()) if isinstance(item, Tensor))
    return digest.hexdigest()
