"""Any of PyG's `ExplainerAlgorithm`s as a method. It gets its own copy of the model, and the exact cut."""

import copy
import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..engine.arrays import to_array
from ..engine.deletion import Deleter
from ..engine.field import Field
from ..engine.scores import Scores
from ..engine.trace import Trace
from ..errors import GlassgraphError
from .method import MethodSettings, Seed, register

# PyG draws from the global generator, which threads share.
_global_generator = threading.Lock()


class PygSettings(MethodSettings):
    seed: Seed = 0


class _AsPygExpects(nn.Module):
    """`forward(x, edge_index)`, with one row of raw outputs: the explained one."""

    def __init__(self, field: Field, data: Any, row: int, rows: int) -> None:
        super().__init__()
        self._field, self._data, self._row, self._rows = field, data, row, rows
        self._runner = field.context.binding.runner.twin()
        self.model = self._runner.model

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        field, data = self._field, copy.copy(self._data)
        data.x, data.edge_index = x.clone(), edge_index
        outputs = field.context.binding.reader.call(data, field.trace.span, self._rows, self._runner)[
            self._row : self._row + 1
        ]
        if _is_multiclass(field):
            return outputs
        explained = field.explained(outputs).unsqueeze(1)
        # One logit, or one difference, is the second of two classes whose first is zero.
        return nn.functional.pad(explained, (1, 0)) if field.task.has_probabilities else explained


def _is_multiclass(field: Field) -> bool:
    return field.task.kind == "multiclass" and field.questions[0].versus is None


def _plain_graph(trace: Trace) -> str | None:
    if trace.graph.typed or not {"x", "edge_index"} <= set(trace.graph.data.keys()):
        return "needs a homogeneous graph with `x` and `edge_index`"
    return None


def register_pyg(
    name: str,
    algorithm: Any,
    *,
    node_mask_type: str | None = None,
    edge_mask_type: str | None = "object",
    **declaration: Any,
) -> None:
    """The mask types are those of PyG's `Explainer`; other keywords are those of `register`."""
    kind = type(algorithm).__name__

    def run(field: Field, settings: PygSettings) -> Scores:
        from torch_geometric.explain import Explainer

        editor = Deleter(field)
        edited = editor.editor.assemble(editor.editor.unedited)
        data, ([row], rows) = edited.data, editor.rows(editor.editor, edited)
        if _is_multiclass(field):
            mode, target = "multiclass_classification", [field.questions[0].target]
        elif field.task.has_probabilities:
            mode, target = "multiclass_classification", [1]
        else:
            mode, target = "regression", [field.output.tolist()]
        config = {"mode": mode, "task_level": "graph", "return_type": "raw"}
        with (
            _global_generator,
            field.device,
            torch.random.fork_rng([field.device] if field.device.type == "cuda" else []),
        ):
            torch.manual_seed(settings.seed)
            try:
                model = _AsPygExpects(field, data, int(row), rows)
                explainer = Explainer(
                    model, copy.deepcopy(algorithm), "phenomenon", config, node_mask_type, edge_mask_type
                )
                result = explainer(data.x, data.edge_index, target=torch.tensor(target))
            except (RuntimeError, ValueError, TypeError, AssertionError) as error:
                raise GlassgraphError(f"PyG's {kind} failed on this model: {error}") from error
        return _scores(field, editor, result)

    defaults = {
        "title": f"{kind} (PyG)",
        "meaning": f"The masks of PyG's {kind}.",
        "unit": "mask",
        "cost": "optimised",
    }
    register(name, **defaults | declaration, settings=PygSettings, random=True, needs=(_plain_graph,))(run)


def _scores(field: Field, editor: Deleter, result: Any) -> Scores:
    scores = Scores()
    if (mask := result.get("node_mask")) is not None:
        mask = to_array(mask)
        mask = np.broadcast_to(mask, (len(editor.nodes), mask.shape[1]))[
            editor.nodes.searchsorted(field.nodes)
        ]
        scores.node_scores, scores.feature_scores = mask.sum(1), mask if mask.shape[1] > 1 else None
    if (mask := result.get("edge_mask")) is not None:
        scores.edge_scores = to_array(mask)[editor.edges.searchsorted(field.edges)]
    return scores
