"""What an index means in each kind of case: where it points, its label, and the indices of a split."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any
from weakref import proxy

import torch

from ..errors import GlassgraphError, unknown
from .binding import Binding, Target

_KEPT_MOLECULES = 32


def whole_number(value: Any, count: int, what: str) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not 0 <= number < count:
        raise GlassgraphError(f"There is no {what} {value!r}. Give a whole number from 0 to {count - 1}.")
    return number


class Indexer:
    def __init__(
        self,
        binding: Binding,
        data: Any,
        featurize: Callable[[str], Any] | None,
        splits: Mapping[str, Sequence[int]] | None,
    ) -> None:
        self._binding, self._data, self._graphs, self._level = binding, data, binding.graphs, binding.level
        self._splits = {name: [int(i) for i in members] for name, members in (splits or {}).items()}
        self._featurize = featurize and lru_cache(_KEPT_MOLECULES)(featurize)
        weakly = proxy(self)
        self._stranger = lru_cache(_KEPT_MOLECULES)(
            lambda smiles, node: binding.stranger(weakly._graph(smiles), node)
        )

    def normalise(self, index: Any) -> Any:
        """The index in plain Python values, once it is known to be valid."""
        graph = self._binding.trace.graph
        if self._level == "graph":
            return self._which_graph(index)
        if self._level == "link":
            ends = zip(
                _pair(index, "(source, destination)"), graph.ends(self._binding.link_type), strict=True
            )
            return tuple(
                whole_number(node, span.count, f"{span.key or ''} node".strip()) for node, span in ends
            )
        if self._graphs is not None:
            which, node = _pair(index, "(graph, node)")
            which, span = self._which_graph(which), self._binding.trace.span
            return which, whole_number(
                node, graph.store(span and span.key, self._graph(which)).num_nodes, "node"
            )
        if not graph.typed:
            return whole_number(index, graph.num_nodes, "node")
        node_type, node = _pair(index, "(type, node)")
        if not isinstance(node_type, str) or node_type not in self._binding.first:
            raise unknown("predicted node type", node_type, self._binding.first)
        return node_type, whole_number(node, graph.node_spans[node_type].count, node_type)

    def _which_graph(self, which: Any) -> int | str:
        if isinstance(which, str) and self._featurize:
            return which.strip()
        assert self._graphs is not None
        return whole_number(which, len(self._graphs), "graph")

    def _graph(self, which: int | str) -> Any:
        assert self._graphs is not None
        if not isinstance(which, str):
            return self._graphs[which]
        assert self._featurize
        try:
            graph = self._featurize(which)
        except GlassgraphError:
            raise
        except Exception as error:
            raise GlassgraphError(f"The featuriser cannot read the SMILES {which!r}: {error}") from error
        if graph is None or not graph.num_nodes:
            raise GlassgraphError(f"{which!r} is not a valid SMILES. Check its brackets, rings and elements.")
        return graph

    def target(self, index: Any) -> Target:
        """For a normalised index, as are the methods below."""
        if self._graphs is not None:
            which, node = (index, None) if self._level == "graph" else index
            return (
                self._stranger(which, node) if isinstance(which, str) else self._binding.member(which, node)
            )
        if self._level == "link":
            return self._binding.link(*index)
        return (
            self._binding.node(index[1], index[0]) if isinstance(index, tuple) else self._binding.node(index)
        )

    def graph(self, index: Any) -> Any:
        if self._graphs is None:
            return self._data
        return self._graph(index if self._level == "graph" else index[0])

    def label(self, index: Any) -> torch.Tensor | None:
        data = self.graph(index)
        if self._level == "link":
            store = self._link_store()
            if "edge_label" not in store or "edge_label_index" not in store:
                return None
            pairs = store.edge_label_index
            found = store.edge_label[(pairs[0] == index[0]) & (pairs[1] == index[1])]
            return found[0] if len(found) else None
        span = self._binding.trace.span
        node_type = index[0] if self._graphs is None and isinstance(index, tuple) else span and span.key
        store = data if node_type is None else data[node_type]
        if "y" not in store:
            return None
        labels = torch.as_tensor(store.y, device="cpu")
        if self._level == "graph":
            return labels
        return (
            labels[index[1] if isinstance(index, tuple) else index]
            if labels.shape[:1] == (store.num_nodes,)
            else None
        )

    def _link_store(self) -> Any:
        return self._binding.trace.graph.store(self._binding.link_type, self._data)

    def split_names(self) -> list[str]:
        if self._splits or self._graphs is not None or self._level == "link":
            return list(self._splits)
        keys = [key for store in self._node_stores().values() for key in store.keys()]  # noqa: SIM118
        return list(dict.fromkeys(key.removesuffix("_mask") for key in keys if key.endswith("_mask")))

    def _node_stores(self) -> dict[Any, Any]:
        return {key: self._binding.trace.graph.store(key, self._data) for key in self._binding.first}

    def first(self) -> Any:
        if self._graphs is not None:
            return 0 if self._level == "graph" else (0, 0)
        if self._level == "link":
            store = self._link_store()
            pairs = store.get("edge_label_index", store.get("edge_index"))
            return tuple(pairs[:, 0].tolist()) if pairs is not None and pairs.numel() else (0, 0)
        node_type = next(iter(self._binding.first))
        return 0 if node_type is None else (node_type, 0)

    def positions(self, split: str | None) -> list[int]:
        """Of a data set's graphs."""
        assert self._graphs is not None
        return list(range(len(self._graphs)) if split is None else self._splits[split])

    def indices(self, split: str | None) -> list[Any]:
        if split is not None and split not in self.split_names():
            raise unknown("split", split, self.split_names())
        chosen = self._splits.get(split or "")
        if self._level == "link":
            store = self._link_store()
            pairs = (store.edge_label_index if "edge_label_index" in store else store.edge_index).t().tolist()
            return [tuple(pairs[position]) for position in (range(len(pairs)) if chosen is None else chosen)]
        if self._graphs is not None:
            graphs = self.positions(split)
            if self._level == "graph":
                return graphs
            trace = self._binding.trace
            stores = [
                trace.graph.store(trace.span and trace.span.key, self._graphs[graph]) for graph in graphs
            ]
            return [
                (graph, node)
                for graph, store in zip(graphs, stores, strict=True)
                for node in range(store.num_nodes)
            ]
        found: list[Any] = []
        for key, store in self._node_stores().items():
            nodes = range(store.num_nodes) if split is None else chosen
            if nodes is None:
                # Some data sets have a column for each of several splits.
                mask = store[f"{split}_mask"] if f"{split}_mask" in store else None  # noqa: SIM401
                nodes = [] if mask is None else mask.reshape(len(mask), -1)[:, 0].nonzero()[:, 0].tolist()
            found += nodes if key is None else [(key, node) for node in nodes]
        return found


def _pair(index: Any, form: str) -> tuple[Any, Any]:
    if (
        isinstance(index, str)
        or not hasattr(index, "__len__")
        or getattr(index, "ndim", 1) != 1
        or len(index) != 2
    ):
        raise GlassgraphError(f"An index of this case is a pair, {form}, not {index!r}.")
    return index[0], index[1]
