"""What differs between node, graph and link tasks: which outputs meet which labels, and their scores."""

import inspect
from collections.abc import Collection
from typing import Annotated, Any, TypeAlias, cast

import torch
from pydantic import AfterValidator
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import Subset
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import DataLoader

from ..errors import GlassgraphError
from ..graphs.graph_set import GraphSet
from ..task import TASKS, Task


def _known(name: str) -> str:
    if name not in TASKS:
        raise ValueError(f"choose from {', '.join(TASKS)}")
    return str(name)


TaskName: TypeAlias = Annotated[str, AfterValidator(_known)]
"""A task as a manifest or a description names it."""

# Outside training, a batch has at most about this many graphs, and this many nodes and edges.
_BATCH_GRAPHS, _BATCH_ROWS = 512, 500_000


def run(model: nn.Module, graph: Data | HeteroData) -> Any:
    """Call the model with the graph's attributes that its `forward` names."""
    names = inspect.signature(model.forward).parameters
    return model(**{name: getattr(graph, name, None) for name in names})


def main_output(result: Any) -> Tensor:
    """The task's output as rows × columns: a tuple's first member, or that of the one node type."""
    if isinstance(result, tuple):
        result = result[0]
    if isinstance(result, dict):
        (result,) = result.values()
    rows: Tensor = result.reshape(len(result), -1)
    return rows


class Part:
    """One split of a data set: its batches, and the labelled rows of each."""

    def __init__(self, graphs: GraphSet, task: str, split: str) -> None:
        self._is_links = Task.named(task).level == "link"
        self._rows: list[int] | slice = slice(None)
        self._data = graphs.data
        positions = (graphs.splits or {}).get(split, [])
        if isinstance(graphs.data, list):
            # Not a copy: some lists build each graph only when it is asked for.
            self._data = Subset(cast(Any, graphs.data), positions)
        elif self._is_links:
            self._rows = positions
        else:
            mask = _labelled_store(graphs.data).get(f"{split}_mask", torch.zeros(0))
            positions = self._rows = mask.nonzero().flatten().tolist()
        if not positions:
            raise GlassgraphError(f"The data has no {split!r} examples. Give it a {split!r} split.")

    def batches(self, size: int | None = None, shuffle: bool = False) -> Collection[Data | HeteroData]:
        if not isinstance(self._data, Subset):
            return [self._data]
        if size is None:
            first = self._data[0]
            size = min(max(_BATCH_ROWS // (first.num_nodes + first.num_edges + 1), 1), _BATCH_GRAPHS)
        loader: Collection[Data] = DataLoader(self._data, size, shuffle, exclude_keys=["smiles", "name"])
        return loader

    def outputs(self, result: Any) -> Tensor:
        return main_output(result)[self._rows]

    def labels(self, batch: Data | HeteroData) -> Tensor:
        labels: Tensor = batch.edge_label if self._is_links else _labelled_store(batch).y
        return labels[self._rows]

    def all_labels(self) -> Tensor:
        """Rows × columns."""
        labels = torch.cat([self.labels(batch) for batch in self.batches()])
        return labels.reshape(len(labels), -1)


def losses(task: Task, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Rows × answers: the loss of each, which is zero where its label is a gap, and flags for the known."""
    if task.picks_class and outputs.size(1) > 1:
        each = F.cross_entropy(outputs, labels.flatten().long(), reduction="none")[:, None]
        return each, torch.ones_like(each, dtype=torch.bool)
    labels = labels.reshape(outputs.shape).to(outputs.dtype)
    known = labels >= 0 if task.has_probabilities else ~labels.isnan()
    measure = F.binary_cross_entropy_with_logits if task.has_probabilities else F.mse_loss
    # A NaN would reach the gradient even through a loss that is then left out.
    return measure(outputs, labels.where(known, 0), reduction="none") * known, known


def standardisation(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean and standard deviation over its known values. A constant column gets 1."""
    columns = [torch.std_mean(column[~column.isnan()], correction=0) for column in labels.float().unbind(1)]
    spread, mean = (torch.stack(figures) for figures in zip(*columns, strict=True))
    return mean, spread.where(spread > 0, 1.0)


def predicted_classes(outputs: Tensor) -> Tensor:
    return (outputs[:, 0] > 0).long() if outputs.size(1) == 1 else outputs.argmax(dim=1)


@torch.no_grad()
def predictions(model: nn.Module, graphs: GraphSet, task: str, split: str) -> tuple[Tensor, Tensor]:
    """The outputs and the labels of a split."""
    model.eval()
    part = Part(graphs, task, split)
    pairs = [(part.outputs(run(model, batch)), part.labels(batch)) for batch in part.batches()]
    outputs, labels = (torch.cat(column) for column in zip(*pairs, strict=True))
    return outputs, labels


def evaluate(model: nn.Module, graphs: GraphSet, name: str, split: str) -> dict[str, float]:
    """RMSE for regression; else accuracy, and for links the area under the ROC curve as well."""
    outputs, labels = predictions(model, graphs, name, split)
    task = Task.named(name, outputs.size(1))
    each, known = losses(task, outputs, labels)
    if not task.has_probabilities:
        return {"rmse": each[known].mean().sqrt().item()}
    answers = predicted_classes(outputs)[:, None] if task.picks_class else outputs > 0
    metrics = {"accuracy": (answers == labels.reshape(answers.shape))[known].double().mean().item()}
    if task.level == "link" and task.kind == "binary":
        metrics["auroc"] = area_under_roc(outputs, labels)
    return metrics


def area_under_roc(outputs: Tensor, labels: Tensor) -> float:
    from sklearn.metrics import roc_auc_score  # Half a second, which opening a case need not wait for.

    return float(roc_auc_score(labels, outputs[:, 0]))


def _labelled_store(graph: Data | HeteroData) -> Any:
    for store in graph.stores:
        if "y" in store:
            return store
    raise GlassgraphError("The data has no labels. Give it an attribute `y`.")
