"""What an index means in each kind of case: where it points, its label, and the indices of a split."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import proxy

import numpy as np
import torch

from ..errors import GlassgraphError, unknown
from .arrays import Array, to_array
from .binding import Binding, Target
from .graph import Graph
from .labels import labels_in
from .schema import counts_of

_KEPT_MOLECULES = 32


def whole_number(value: Any, count: int, what: str) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not 0 <= number < count:
        raise GlassgraphError(f"There is no {what} {value!r}. Give a whole number from 0 to {count - 1}.")
    return number


class Address(NamedTuple):
    """An index, taken apart."""

    graph: int | str | None
    """A position in the data set or a SMILES. None where the case has one graph."""
    key: Any
    """The node or edge type."""
    items: tuple[int, ...]
    """Nothing for a graph, a node or an edge, or a link's two ends and maybe which of its listings."""


class Indexer:
    def __init__(
        self,
        binding: Binding,
        data: Any,
        featurize: Callable[[str], Any] | None,
        splits: Mapping[str, Sequence[int]] | None,
    ) -> None:
        self._binding, self._data, self._graphs = binding, data, binding.graphs
        self._level, trace = binding.task.level, binding.trace
        self._keys = list(binding.first) if self._level == "node" else [binding.edge_type]
        self._names_type = trace.graph.typed and self._graphs is None and self._level in ("node", "edge")
        # The commonest kind of index comes by the thousand, so it is not taken apart.
        self._is_plain_node = self._level == "node" and self._graphs is None and not self._names_type
        self._splits = {name: [int(i) for i in members] for name, members in (splits or {}).items()}
        self._featurize = featurize and lru_cache(_KEPT_MOLECULES)(featurize)
        weakly = proxy(self)
        self._stranger = lru_cache(_KEPT_MOLECULES)(lambda smiles: binding.locate(weakly._graph(smiles)))
        self._counts = lru_cache(_KEPT_MOLECULES)(lambda which, key: counts_of(weakly._store(which, key)))

    def _address(self, index: Any) -> Address:
        """For a normalised index."""
        if not isinstance(index, tuple):
            return Address(index, None, ()) if self._level == "graph" else Address(None, None, (index,))
        if self._names_type:
            return Address(None, index[0], index[1:])
        return (
            Address(None, self._keys[0], index)
            if self._graphs is None
            else Address(index[0], self._keys[0], index[1:])
        )

    def _index(self, address: Address) -> Any:
        start = (address.key,) if self._names_type else () if address.graph is None else (address.graph,)
        parts = (*start, *address.items)
        return parts if len(parts) > 1 else parts[0]

    def normalise(self, index: Any) -> Any:
        """The index in plain Python values, once it is known to be valid."""
        level, which, key = self._level, None, self._keys[0]
        if self._is_plain_node:
            return whole_number(index, self._binding.trace.graph.num_nodes, level)
        if level == "graph":
            return self._which_graph(index)
        start = ["type"] if self._names_type else [] if self._graphs is None else ["graph"]
        form = [*start, *(["source", "destination"] if level == "link" else [level])]
        parts = [index] if len(form) == 1 else _parts(index, form, spare=self._binding.has_link_attributes)
        if self._names_type:
            key = tuple(parts[0]) if isinstance(parts[0], list) else parts[0]
            if not isinstance(key, str | tuple) or key not in self._keys:
                raise unknown(f"predicted {level} type", key, map(str, self._keys))
        elif start:
            which = self._which_graph(parts[0])
        items = parts[len(start) :]
        if level == "link":
            return self._index(Address(which, key, self._link(which, items)))
        what = key if self._names_type and level == "node" else level
        number = whole_number(items[0], self._count(which, key), what)
        return self._index(Address(which, key, (number,))) if start else number

    def _count(self, which: int | str | None, key: Any) -> int:
        """Of the nodes or edges that are predicted."""
        if which is None:
            graph = self._binding.trace.graph
            return (graph.node_spans if self._level == "node" else graph.edge_spans)[key].count
        return self._counts(which, key).get(self._level, 0)

    def _link(self, which: int | str | None, items: list[Any]) -> tuple[int, ...]:
        key = self._keys[0]
        types = (None, None) if key is None else (key[0], key[-1])
        pair = tuple(
            whole_number(node, self._counts(which, own)["node"], f"{own or ''} node".strip())
            for node, own in zip(items, types, strict=False)
        )
        if not self._binding.has_link_attributes:
            return pair
        names = ", ".join(f"`{name}`" for _, name in self._binding.schema.on("link"))
        count = len(self._listings(which, pair))
        if not count:
            raise GlassgraphError(
                f"The link {pair} is not in `edge_label_index`, so it has no {names} to be scored with."
            )
        if len(items) > 2:
            occurrence = whole_number(items[2], count, "listing of this link,")
            return (*pair, occurrence) if count > 1 else pair
        if count > 1:
            raise GlassgraphError(
                f"The link {pair} is listed {count} times, each with its own {names}. Say which, by adding a "
                f"number from 0 to {count - 1} to the index."
            )
        return pair

    def _links(self, which: int | str | None) -> Array:
        store = self._store(which, self._keys[0])
        return to_array(store.edge_label_index) if "edge_label_index" in store else np.empty((2, 0), np.int64)

    def _listings(self, which: int | str | None, pair: tuple[int, ...]) -> Array:
        sources, destinations = self._links(which)
        return np.flatnonzero((sources == pair[0]) & (destinations == pair[1]))

    def _row(self, address: Address) -> int | None:
        """Of the address among its graph's labels. None for a link that is not listed."""
        if self._level != "link":
            return address.items[0] if address.items else 0
        listings = self._listings(address.graph, address.items)
        return int(listings[sum(address.items[2:])]) if len(listings) else None

    def _which_graph(self, which: Any) -> int | str:
        if isinstance(which, str) and self._featurize and self._level != "link":
            return which.strip()
        assert self._graphs is not None
        return whole_number(which, len(self._graphs), "graph")

    def _graph(self, which: int | str | None) -> Any:
        if self._graphs is None or which is None:
            return self._data
        if not isinstance(which, str):
            return self._graphs[which]
        assert self._featurize
        try:
            graph = self._featurize(which)
        except GlassgraphError:
            raise
        except Exception as error:
            # RDKit answers a bad SMILES with None, and then fails with pages of C++ signatures.
            cause = "" if "\n" in str(error) else f": {error}"
            raise GlassgraphError(
                f"The featuriser cannot read the SMILES {which!r}{cause}. Check its brackets and elements."
            ) from error
        if graph is None or not graph.num_nodes:
            raise GlassgraphError(f"{which!r} is not a valid SMILES. Check its brackets, rings and elements.")
        return graph

    def _store(self, which: int | str | None, key: Any) -> Any:
        return self._graph(which) if key is None else self._graph(which)[key]

    def target(self, index: Any) -> Target:
        """For a normalised index, as are the methods below."""
        binding = self._binding
        if self._is_plain_node:
            return binding.target(binding.trace, 0, index)
        address = self._address(index)
        which, key, items = address
        if self._level == "link":
            assert not isinstance(which, str)
            return binding.link(
                which, (items[0], items[1]), self._row(address) if binding.needs_listing else None
            )
        trace, member = self._stranger(which) if isinstance(which, str) else binding.locate(which, key)
        return binding.target(trace, member, items[0] if items else None)

    def graph(self, index: Any) -> Any:
        return self._graph(self._address(index).graph)

    def structure(self, index: Any) -> Graph:
        data, first = self.graph(index), self._binding.trace
        # Only a recording shows the edges that a model builds.
        builds = first.graph.num_edges > first.graph.num_stored_edges or not first.graph.schema.reads_edges
        if self._graphs is None or builds:
            graph = (first if self._graphs is None else self.target(index).trace).graph
            if graph.num_graphs == 1:
                return graph.on(data)
        return Graph(data, self._binding.schema)

    def renumbered(self, index: Any, nodes: Array, edges: Array) -> Any:
        """The index in an edit of its graph, which has the flat `nodes` and `edges` of the original."""
        graph, (which, key, items) = self.structure(index), self._address(index)
        if self._level == "edge":
            start = graph.edge_spans[key].start
            if not len(found := np.flatnonzero(edges == start + items[0])):
                raise GlassgraphError(f"Edge {items[0]} is the explained one, so it cannot be removed.")
            items = (int(found[0]) - int(np.flatnonzero(edges >= start)[0]) * (key is not None),)
        elif items:
            spans = graph.ends(key) if self._level == "link" else [graph.node_spans[key]]
            kept = (
                nodes.searchsorted([span.start, span.start + n])
                for span, n in zip(spans, items, strict=False)
            )
            items = (*(int(own - first) for first, own in kept), *items[len(spans) :])
        return self._index(Address(None if which is None else 0, key, items))

    def label(self, index: Any) -> torch.Tensor | None:
        address = self._address(index)
        labels, row = labels_in(self._store(address.graph, address.key), self._level), self._row(address)
        return None if labels is None or row is None else labels[row]

    def _masks(self) -> dict[str, dict[Any, torch.Tensor]]:
        """The splits of one graph's nodes or edges, by name and type."""
        masks: dict[str, dict[Any, torch.Tensor]] = {}
        for key in self._keys if self._graphs is None and self._level != "link" else ():
            for name, mask in self._store(None, key).items():
                if name.endswith("_mask") and getattr(mask, "shape", ())[:1] == (self._count(None, key),):
                    masks.setdefault(name.removesuffix("_mask"), {})[key] = mask
        return masks

    def split_names(self) -> list[str]:
        return list(self._splits or self._masks())

    def first(self) -> Any:
        whiches = [None] if self._graphs is None else range(len(self._graphs))
        key = self._keys[0]
        for which in whiches:
            if self._level == "link":
                items = (self._pairs(which) or [(0, 0)])[0]
            elif self._level == "graph" or self._count(which, key):
                items = () if self._level == "graph" else (0,)
            else:
                continue
            return self._index(Address(which, key, items))
        raise GlassgraphError(f"The data has no {self._level} to predict.")

    def positions(self, split: str | None) -> list[int]:
        """Of a data set's graphs."""
        assert self._graphs is not None
        return list(range(len(self._graphs)) if split is None else self._splits[split])

    def _pairs(self, which: int | None) -> list[tuple[int, ...]]:
        """The listed links, or else the edges."""
        store = self._store(which, self._keys[0])
        name = next((name for name in ("edge_label_index", "edge_index") if name in store), None)
        pairs: list[tuple[int, ...]] = [] if name is None else list(zip(*store[name].tolist(), strict=True))
        if self._binding.has_link_attributes:
            totals, seen = Counter(pairs), Counter[tuple[int, ...]]()
            for position, pair in enumerate(pairs):
                pairs[position] = (*pair, seen[pair]) if totals[pair] > 1 else pair
                seen[pair] += 1
        return pairs

    def indices(self, split: str | None) -> list[Any]:
        if split is not None and split not in self.split_names():
            raise unknown("split", split, self.split_names())
        if self._level == "graph":
            return self.positions(split)
        if self._graphs is not None:
            return [(which, *items) for which in self.positions(split) for items in self._items(which)]
        chosen = self._splits.get(split or "")
        if self._level == "link":
            pairs = self._pairs(None)
            return pairs if chosen is None else [pairs[position] for position in chosen]
        found: list[Any] = []
        for key in self._keys:
            items = range(self._count(None, key)) if split is None else chosen
            if items is None:
                # Some data sets have a column for each of several splits.
                mask = self._masks()[split or ""].get(key)
                items = [] if mask is None else mask.reshape(len(mask), -1)[:, 0].nonzero()[:, 0].tolist()
            found += [(key, item) for item in items] if self._names_type else items
        return found

    def _items(self, which: int) -> list[tuple[int, ...]]:
        if self._level == "link":
            return self._pairs(which)
        return [(item,) for item in range(self._count(which, self._keys[0]))]


def _parts(index: Any, form: list[str], *, spare: bool) -> list[Any]:
    is_sequence = not isinstance(index, str) and hasattr(index, "__len__") and getattr(index, "ndim", 1) == 1
    if not is_sequence or not len(form) <= len(index) <= len(form) + spare:
        shape = "a pair" if len(form) == 2 else "a triple"
        raise GlassgraphError(f"An index of this case is {shape}, ({', '.join(form)}), not {index!r}.")
    return list(index)
