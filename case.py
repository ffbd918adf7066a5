"""`Case`: a model with its data, and the one object that every interface calls."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, get_args

import numpy as np
import torch
from torch import Tensor, nn

from .engine.arrays import Array
from .engine.binding import Binding, Calling
from .engine.copies import halving
from .engine.examiner import Choice, Examiner, require_finite
from .engine.field import Field, Progress, Question
from .engine.fingerprint import with_operations, with_outputs
from .engine.graph import Graph, Level
from .engine.indexing import Indexer, whole_number
from .engine.masking import Over
from .engine.model import Forward
from .engine.options import chosen_device, rescaling
from .engine.precision import without_autocast
from .engine.removal import Removal
from .engine.schema import Schema
from .engine.understanding import understood
from .errors import GlassgraphError, unknown
from .evaluation import Curve, Verdict, deletion_curve, verdicts
from .evaluation.inspection import ActivationMap, activation_maps, weight_maps
from .explainers import METHODS, Method, MethodSettings
from .explainers.defaults import defaults
from .explainers.gate_fitting import GateSettings
from .explainers.gate_store import GateStore
from .explainers.method import find
from .explainers.results import explanations
from .explanation import Explanation, HeteroExplanation
from .task import Task

if TYPE_CHECKING:
    from .evaluation.intrinsic import LinearExplanation, TreePath

T = TypeVar("T")
Fit = Literal["labels", "predictions"]
Names = Sequence[str] | Mapping[str, Sequence[str]] | None

# How many indices are read ahead, to batch them. Each holds on to its recording, so fewer if those are many.
_WINDOW, _SHORT_WINDOW = 4096, 128
_DEEPEST = 32


@contextmanager
def _autograd() -> Iterator[None]:
    """Callers often sit inside `torch.no_grad()`, `torch.inference_mode()` or `torch.autocast`."""
    with nullcontext() if torch.is_grad_enabled() else torch.inference_mode(False), without_autocast():
        yield


def _windows(indices: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(indices)
    return iter(lambda: list(islice(remaining, size)), [])


class Case:
    """Works on its own copy of the model, and is safe to share between threads.

    `data` is a `Data` or `HeteroData`, or a list or `Dataset` of them. The model's `forward` is bound to the
    data by name, unless `forward(model, data)` says how to call it. `output` picks from a tuple or a dict.
    """

    def __init__(
        self,
        model: nn.Module,
        data: Any,
        task: str,
        *,
        forward: Forward | None = None,
        output: int | str | None = None,
        return_type: str | None = None,
        roles: Mapping[str, str] | Schema | None = None,
        device: str | torch.device | None = None,
        class_names: Sequence[str] | None = None,
        feature_names: Names = None,
        edge_feature_names: Names = None,
        graph_feature_names: Sequence[str] | None = None,
        edge_type_names: Sequence[str] | None = None,
        node_names: Names = None,
        unit: str | None = None,
        featurize: Callable[[str], Any] | None = None,
        name: str | None = None,
        description: str | None = None,
        default_index: Any = None,
        splits: Mapping[str, Sequence[int]] | None = None,
        scale: float | Sequence[float] = 1.0,
        offset: float | Sequence[float] = 0.0,
        gates: str | Path | None = None,
    ) -> None:
        asked = Task.named(task)
        self._keywords: dict[str, Any] = {
            "forward": forward,
            "output": output,
            "return_type": return_type,
            "roles": roles,
            "device": device,
            "class_names": class_names,
            "feature_names": feature_names,
            "edge_feature_names": edge_feature_names,
            "graph_feature_names": graph_feature_names,
            "edge_type_names": edge_type_names,
            "unit": unit,
            "scale": scale,
            "offset": offset,
            "featurize": featurize,
            "name": name,
            "description": description,
        }
        self._data_keywords = {"node_names": node_names, "default_index": default_index, "splits": splits}
        self.model, self.data, self.device = model, data, chosen_device(device)
        self.feature_names, self.edge_feature_names, self.node_names = (
            feature_names,
            edge_feature_names,
            node_names,
        )
        self.graph_feature_names, self.edge_type_names = graph_feature_names, edge_type_names
        self.unit, self.featurize = unit, featurize
        self.name, self.description = name or type(model).__name__, description or ""
        with _autograd():
            calling = Calling(
                forward, output, return_type, roles, rescaling(scale, offset, asked.has_probabilities)
            )
            self._binding = Binding(model, data, asked, calling, self.device)
        self.task = self._binding.task
        self._window = _SHORT_WINDOW if self._binding.records_each else _WINDOW
        self._indexer = Indexer(self._binding, data, featurize, splits)
        self._examiner = Examiner(self._binding, self._indexer, class_names)
        self.class_names = self._examiner.class_names
        # A copy, which has no gates, so that no cycle keeps the recordings when the case is dropped.
        self._examiner.gates = GateStore(copy(self._examiner), None if gates is None else Path(gates))
        self.default_index = (
            self._indexer.first() if default_index is None else self._indexer.normalise(default_index)
        )

    def __repr__(self) -> str:
        return f"Case({self.name}, {self.task}, on {self.device})"

    @property
    def _gates(self) -> GateStore:
        return cast(GateStore, self._examiner.gates)

    def with_data(self, data: Any, **keywords: Any) -> "Case":
        """The same model on other data, such as an edited graph. Node names and splits stay behind."""
        # What was understood of this data holds for an edit of it, whatever sizes then coincide.
        known: dict[str, Any] = {
            "roles": self._binding.schema,
            "return_type": self._binding.reader.readout.return_type,
        }
        other = Case(self._binding.runner.pristine, data, self.task, **self._keywords | known | keywords)
        other._examiner.gates = self._gates
        return other

    def with_model(self, model: nn.Module, **keywords: Any) -> "Case":
        """Another model, called in the same way, on the same data."""
        return Case(model, self.data, self.task, **self._keywords | self._data_keywords | keywords)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the model and the data: equal only if the explanations are."""
        return with_outputs(self.portable_fingerprint, self._binding)

    @cached_property
    def portable_fingerprint(self) -> str:
        """As `fingerprint`, but without the outputs, so that it is the same on every device."""
        return with_operations(self._examiner.identity, self._binding)

    @property
    def gates_fingerprint(self) -> str:
        return self._gates.fingerprint()

    @property
    def has_gates(self) -> bool:
        """Whether `graphmask` can answer without fitting its gates first."""
        return self._gates.at_hand(self._binding.trace) is not None

    @halving
    def fit_gates(
        self, *, progress: Progress | None = None, path: str | Path | None = None, **settings: Any
    ) -> dict[str, Any]:
        """Fit GraphMask's gates, and keep them for this model and data; or write them to `path`.

        Returns the `agreement` with the original, and the share of messages `kept`, on held-out examples.
        """
        method, trace = find("graphmask"), self._binding.trace
        method.require(trace)
        configured = cast(GateSettings, method.configure(settings))
        with _autograd():
            target = None if path is None else Path(path)
            return self._gates.refit(trace, configured, progress or (lambda _: None), target).report

    def indices(self, split: str | None = None) -> list[Any]:
        """Every index of the case, or of a split such as "test"."""
        return self._indexer.indices(split)

    @property
    def splits(self) -> list[str]:
        return self._indexer.split_names()

    def graph(self, index: Any) -> Any:
        """The graph that holds an index."""
        return self._indexer.graph(self._indexer.normalise(index))

    def structure(self, index: Any) -> Graph:
        """The nodes and edges of that graph, numbered as its explanations number them."""
        return self._indexer.structure(self._indexer.normalise(index))

    def renumbered(self, index: Any, nodes: Array, edges: Array) -> Any:
        """What an index becomes in an edit of its graph, given the old numbers of its nodes and edges."""
        return self._indexer.renumbered(self._indexer.normalise(index), nodes, edges)

    @property
    def understood(self) -> list[str]:
        """What the model's outputs and inputs were taken to mean, a sentence each."""
        return understood(self._binding)

    def feature_columns(self, level: Level = "node", key: Any = None) -> list[str]:
        """The name of each column of the feature scores at one level, for the node or edge type `key`."""
        given = {"node": self.feature_names, "edge": self.edge_feature_names}.get(
            level, self.graph_feature_names
        )
        return self._binding.trace.column_names(
            level, key, given.get(key) if isinstance(given, Mapping) else given
        )

    def class_names_of(self, index: Any) -> list[str]:
        """As `class_names`, but a graph with `class_names` of its own, such as a question's, has those."""
        return self._examiner.class_names_of(self._indexer.normalise(index))

    def label(self, index: Any) -> int | float | list[float] | None:
        """The true class or value (a list for several labels or columns), or None where it is not known."""
        label = self._indexer.label(self._indexer.normalise(index))
        return None if label is None else self.task.truth(label, len(self.class_names))

    def predict(self, index: Any) -> Tensor:
        """The raw outputs: logits, from before any final softmax or sigmoid, or regression values."""
        return self.predict_many([index])[0]

    def predict_many(self, indices: Iterable[Any]) -> Tensor:
        outputs = []
        with _autograd():
            for window in _windows(indices, self._window):
                places = [self._indexer.target(self._indexer.normalise(index)) for index in window]
                outputs += (found := self._examiner.outputs(places))
                if not np.isfinite(found).all():
                    for index, own in zip(window, found, strict=True):
                        require_finite(index, own)
        return torch.from_numpy(np.array(outputs)) if outputs else self._binding.trace.outputs[:0].clone()

    def probabilities(self, index: Any) -> Tensor:
        """One for each class, or an independent one for each label."""
        if not self.task.has_probabilities:
            raise GlassgraphError("A regression has no probabilities. Use `predict`.")
        return self.task.probabilities(self.predict(index))

    def methods(self) -> dict[str, str | None]:
        """Each method, with None if it applies to this model, and else what stands in the way."""
        return {name: method.obstacle(self._binding.trace) for name, method in METHODS.items()}

    @property
    def default_methods(self) -> list[str]:
        return list(self.default_settings)

    @property
    def default_settings(self) -> dict[str, dict[str, Any]]:
        """The methods that the page opens with, and the settings that go with them."""
        return defaults(self.task, self._binding.trace, partial(self.field, self.default_index))

    def explain(
        self,
        index: Any,
        method: str = "lrp",
        *,
        target: Choice = None,
        versus: Choice = None,
        progress: Progress | None = None,
        **settings: Any,
    ) -> Any:
        """An `Explanation` of class or column `target` (default: the predicted one), less class `versus`.

        `progress(fraction)` is called between batches, and may raise to cancel.
        """
        chosen = find(method)
        return self._explain([index], chosen, chosen.configure(settings), target, versus, progress)[0]

    def explain_many(
        self,
        indices: Iterable[Any],
        method: str = "lrp",
        *,
        target: Choice = None,
        versus: Choice = None,
        **settings: Any,
    ) -> Iterator[Any]:
        """The same as `explain` for each index in turn, computed in batches."""
        chosen = find(method)
        configured = chosen.configure(settings)
        windows = _windows(indices, self._window if chosen.takes_many else 1)
        return (
            result
            for window in windows
            for result in self._explain(window, chosen, configured, target, versus)
        )

    @halving
    def _explain(
        self,
        indices: list[Any],
        method: Method,
        settings: MethodSettings,
        target: Choice,
        versus: Choice,
        progress: Progress | None = None,
    ) -> list[Any]:
        results: dict[int, Any] = {}
        with _autograd():
            questions = self._examiner.questions(indices, target, versus)
            many = method.takes_many and settings.allows_many()
            for positions, field in self._examiner.fields(
                questions, many=many, perturbed=method.perturbs, progress=progress
            ):
                method.require(field.trace)
                scores = method.run(field, settings)
                method.check(scores.field or field)
                found = explanations(field, scores, method.name, dict(settings))
                results.update(zip(positions, found, strict=True))
        return [results[position] for position in range(len(indices))]

    def field(
        self, index: Any, target: Choice = None, versus: Choice = None, *, perturbed: bool = False
    ) -> Field:
        """The engine's view of one prediction, as a method receives it."""
        return Field(self._examiner, self._examiner.questions([index], target, versus), perturbed=perturbed)

    def deletion_curve(
        self,
        explanation: Explanation | HeteroExplanation,
        over: Over = "nodes",
        removal: Removal | None = None,
        *,
        points: int = 41,
        seed: int = 0,
    ) -> Curve:
        """The explained output as the top-ranked items are removed, at up to `points` counts."""
        flat = explanation.flat
        with _autograd():
            field = self.field(flat.index, flat.target, flat.versus, perturbed=True)
            return deletion_curve(field, flat, over, removal, max(points, 2), seed)

    def verdict(
        self,
        explanation: Explanation | HeteroExplanation,
        over: Over | None = None,
        removal: Removal | None = None,
        *,
        seeds: int = 3,
    ) -> Verdict:
        """Whether it beats a random order and the graph's structure. A random method is rerun on `seeds`."""
        return verdicts(self, [explanation], over, removal, seeds=seeds)[0]

    def activations(self, index: Any) -> list[ActivationMap]:
        """Each layer's node states, on the nodes that the prediction depends on."""
        with _autograd():
            return activation_maps(self.field(index))

    def weights(self) -> dict[str, Tensor]:
        """The model's weight matrices, by name."""
        return weight_maps(self._binding.runner.pristine)

    def linear_model(
        self, index: Any, *, target: Choice = None, fit: Fit = "labels", hops: int = 2
    ) -> "LinearExplanation":
        """The exact account of a linear model on features propagated over `hops`, fitted to this data."""
        from .evaluation.intrinsic import LinearModel

        question = self._examiner.questions([index], target, None)[0]
        model = self._intrinsic(LinearModel, question, fit, whole_number(hops, _DEEPEST + 1, "hop count"))
        return model.explain(question.place, None if target is None else question.target)

    def decision_tree(
        self, index: Any, *, target: Choice = None, fit: Fit = "predictions", depth: int = 6
    ) -> "TreePath":
        """The path through a shallow tree, fitted to the network's predictions or to the labels."""
        from .evaluation.intrinsic import DecisionTree

        question = self._examiner.questions([index], target, None)[0]
        model = self._intrinsic(
            DecisionTree, question, fit, max(whole_number(depth, _DEEPEST + 1, "depth"), 1)
        )
        return model.explain(question.place)

    def _intrinsic(self, kind: Callable[..., T], question: Question, fit: Fit, depth: int) -> T:
        from .evaluation.examples import examples

        if fit not in get_args(Fit):
            raise unknown("`fit`", fit, get_args(Fit))
        column = None if self.task.picks_class else question.target
        key = (kind, fit, depth, column, question.place.trace.node_type)
        label = self.label if fit == "labels" else None
        return self._examiner.keep(
            key, lambda: kind(*examples(self._examiner, question, label), self.task, column, depth)
        )
