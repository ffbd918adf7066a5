"""The result of every method, on the CPU and in the user's own numbering."""

from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

if TYPE_CHECKING:
    import pandas as pd

NODE_FIELDS = ("nodes", "node_scores", "feature_scores", "self_scores")
EDGE_FIELDS = ("edges", "edge_index", "edge_scores", "layer_edge_scores", "reach", "edge_feature_scores")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Nodes and edges that are not listed cannot affect the output. A score that is not given is None."""

    method: str
    index: Any
    target: int
    versus: int | None
    output: float
    """The explained scalar: a logit or a regression value, less that of `versus`."""
    settings: dict[str, Any]
    focus: tuple[int, ...]
    """The explained node, or the two ends of the explained link."""
    graph_size: tuple[int, int]
    """The nodes and edges of the whole graph."""
    nodes: Tensor
    edges: Tensor
    """Columns of the graph's `edge_index`."""
    edge_index: Tensor
    """Those columns themselves."""
    reach: Tensor
    """Layers × edges: the messages that can affect the output."""
    node_scores: Tensor | None = None
    feature_scores: Tensor | None = None
    """Nodes × features; a sparse tensor for relevance on wide features that are mostly zero."""
    self_scores: Tensor | None = None
    """For each node, the self-loop messages that the layers added, summed over layers."""
    edge_scores: Tensor | None = None
    layer_edge_scores: Tensor | None = None
    edge_feature_scores: Tensor | None = None
    graph_feature_scores: Tensor | None = None
    """One for each input of the whole graph, such as a molecule's descriptors."""
    ledger: dict[str, float] | None = None
    """Where LRP's relevance went: nodes, edge_features, graph_features, biases and stabiliser."""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def flat(self) -> "Explanation":
        """Itself, so that code can treat it as it treats a `HeteroExplanation`."""
        return self

    @property
    def absorbed(self) -> float | None:
        """What LRP's biases and stabilisers took, as measured."""
        return None if self.ledger is None else self.ledger["biases"] + self.ledger["stabiliser"]

    def __repr__(self) -> str:
        return (
            f"Explanation({self.method} of {self.index!r}, target={self.target}, output={self.output:.4g}, "
            f"{len(self.nodes)} nodes, {len(self.edges)} edges)"
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each node, edge and non-zero feature: kind, id, source, destination, feature, score."""
        import pandas as pd

        parts: list[dict[str, Any]] = []
        if self.node_scores is not None:
            parts.append({"kind": "node", "id": self.nodes, "score": self.node_scores})
        if self.edge_scores is not None:
            source, destination = self.edge_index
            parts.append(
                {
                    "kind": "edge",
                    "id": self.edges,
                    "source": source,
                    "destination": destination,
                    "score": self.edge_scores,
                }
            )
        if self.self_scores is not None:
            parts.append(
                {
                    "kind": "self",
                    "id": self.nodes[self.self_scores != 0],
                    "score": self.self_scores[self.self_scores != 0],
                }
            )
        for kind, ids, scores in (
            ("feature", self.nodes, self.feature_scores),
            ("edge_feature", self.edges, self.edge_feature_scores),
        ):
            if scores is not None:
                entries = scores.to_sparse_coo().coalesce()
                rows, columns = entries.indices()
                parts.append({"kind": kind, "id": ids[rows], "feature": columns, "score": entries.values()})
        if (scores := self.graph_feature_scores) is not None:
            parts.append({"kind": "graph_feature", "feature": torch.arange(len(scores)), "score": scores})
        numbers = ["id", "source", "destination", "feature"]
        frames = [
            pd.DataFrame({k: v if isinstance(v, str) else v.numpy() for k, v in part.items()})
            for part in parts
        ]
        frame = pd.concat(frames or [pd.DataFrame()], ignore_index=True).reindex(
            columns=["kind", *numbers, "score"]
        )
        return frame.astype(dict.fromkeys(numbers, "Int64"))

    def to_pyg(self) -> Any:
        """PyG's `Explanation`, with `node_mask` (nodes × 1) and `edge_mask` over the whole graph."""
        from torch_geometric.explain import Explanation as PygExplanation

        return PygExplanation(**_masks(self, *self.graph_size), index=self.index, target=self.target)


def _masks(scores: Any, node_count: int, edge_count: int) -> dict[str, Tensor]:
    masks = {}
    if (values := getattr(scores, "node_scores", None)) is not None:
        masks["node_mask"] = values.new_zeros(node_count).index_copy(0, scores.nodes, values).unsqueeze(1)
    elif (values := getattr(scores, "feature_scores", None)) is not None:
        empty = torch.zeros(node_count, values.size(1), dtype=values.dtype, device="cpu")
        masks["node_mask"] = empty.index_copy(0, scores.nodes, values.to_dense())
    if (values := getattr(scores, "edge_scores", None)) is not None:
        masks["edge_mask"] = values.new_zeros(edge_count).index_copy(0, scores.edges, values)
    return masks


@dataclass(frozen=True)
class TypeScores:
    """One node type's or one edge type's part of an explanation, in that type's numbering."""

    count: int
    """How many nodes or edges of this type the graph has."""
    nodes: Tensor | None = None
    node_scores: Tensor | None = None
    feature_scores: Tensor | None = None
    self_scores: Tensor | None = None
    edges: Tensor | None = None
    edge_index: Tensor | None = None
    edge_scores: Tensor | None = None
    layer_edge_scores: Tensor | None = None
    reach: Tensor | None = None
    edge_feature_scores: Tensor | None = None


@dataclass(frozen=True, eq=False)
class HeteroExplanation:
    """For `HeteroData`. `e["paper"].node_scores` and `e.node_scores["paper"]` are the same."""

    flat: Explanation
    """Everything in the numbering of `data.to_homogeneous()`."""
    types: dict[Any, TypeScores] = field(repr=False)

    def __getitem__(self, key: Any) -> TypeScores:
        return self.types[key]

    def __getattr__(self, name: str) -> Any:
        if name in NODE_FIELDS or name in EDGE_FIELDS:
            by_type = {key: getattr(part, name) for key, part in self.types.items()}
            return {key: value for key, value in by_type.items() if value is not None} or None
        if name == "absorbed" or name in (own.name for own in fields(Explanation)):
            return getattr(self.flat, name)
        raise AttributeError(name)

    def to_frame(self) -> "pd.DataFrame":
        """As `Explanation.to_frame`, with a `type` column, and ids within each type."""
        import pandas as pd

        blank = {own.name: getattr(self.flat, own.name) for own in fields(Explanation)}
        blank |= dict.fromkeys((*NODE_FIELDS, *EDGE_FIELDS, "graph_feature_scores"))
        frames = [
            Explanation(**blank | {name: getattr(part, name) for name in NODE_FIELDS + EDGE_FIELDS})
            .to_frame()
            .assign(type=key if isinstance(key, str) else "/".join(key))
            for key, part in self.types.items()
        ]
        whole = replace(Explanation(**blank), graph_feature_scores=self.flat.graph_feature_scores).to_frame()
        return pd.concat([*frames, whole] if len(whole) else frames, ignore_index=True)

    def to_pyg(self) -> Any:
        from torch_geometric.explain import HeteroExplanation as PygHeteroExplanation

        result = PygHeteroExplanation()
        for key, part in self.types.items():
            result[key].update(_masks(part, part.count, part.count))
        return result
