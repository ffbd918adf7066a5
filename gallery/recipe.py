"""How a gallery case is made."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import JsonValue
from torch import nn

from ..bundle import Bundle, Card, Index
from ..graphs import sources
from ..graphs.graph_set import GraphSet
from ..models.architectures import Architecture
from ..models.tasks import TaskName, evaluate
from ..models.training import Progress, Schedule, train


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    title: str
    description: str
    task: TaskName
    graphs: Callable[[], GraphSet]
    """The data to train and test on."""
    architecture: str
    arguments: dict[str, JsonValue]
    schedule: Schedule = field(default_factory=Schedule)
    opening: Callable[[nn.Module, GraphSet], Index]
    """Picks what the page opens on."""
    data_set: str | None = None
    """The name by which the bundle refers to its data. Generated data has none: it is stored."""
    shown: Callable[[GraphSet], GraphSet] | None = None
    """Cuts generated data down to what the bundle stores."""
    further_metrics: Callable[[nn.Module, GraphSet], dict[str, float]] | None = None
    returns_tuple: bool = False
    gates: dict[str, Any] = field(default_factory=dict)
    """The settings with which GraphMask's gates are fitted."""
    on_file: Callable[[Path], "Recipe"] | None = None
    """The same recipe for a training file of the user's."""

    @property
    def folder(self) -> Path:
        """The shipped bundle."""
        return Path(__file__).with_name("bundles") / self.name

    @property
    def needs_data(self) -> bool:
        """Whether opening the case takes a public data set."""
        return self.data_set in sources.SOURCES

    def available(self) -> bool:
        """Whether the case opens with no download."""
        return not self.needs_data or sources.is_present(str(self.data_set))

    def measure(self, model: nn.Module, graphs: GraphSet) -> dict[str, float]:
        metrics = {
            f"{split}_{name}": value
            for split in ("val", "test")
            for name, value in evaluate(model, graphs, self.task, split).items()
        }
        return metrics | (self.further_metrics(model, graphs) if self.further_metrics else {})

    def make(self, progress: Progress | None = None) -> Bundle:
        graphs = self.graphs()
        architecture = Architecture(name=self.architecture, arguments=self.arguments)
        model = train(architecture.build, graphs, self.task, self.schedule, progress)
        shown = self.shown(graphs) if self.shown else graphs
        card = Card(
            name=self.name,
            description=self.description,
            task=self.task,
            architecture=architecture,
            output=0 if self.returns_tuple else None,
            data_set=self.data_set,
            default_index=self.opening(model, shown),
            metrics=self.measure(model, graphs),
        )
        return Bundle(card, model, shown)
