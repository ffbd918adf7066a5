"""What a user may choose about a default model. It imports no torch, so `--help` can list the choices."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from ..errors import GlassgraphError, unknown

Model: TypeAlias = Literal["gcn", "sage", "gat", "gin", "graph_network"]
Goal: TypeAlias = Literal["classification", "regression", "links"]

MODEL_TITLES: dict[Model, str] = {
    "gcn": "GCN",
    "sage": "GraphSAGE",
    "gat": "GAT",
    "gin": "GIN",
    "graph_network": "Graph Network",
}


@dataclass(frozen=True)
class Choices:
    """What is left as None is decided from the data."""

    target: str | tuple[str, ...] | None = None
    """A column, or several for one model to predict."""
    task: Goal | None = None
    model: Model | None = None
    ignore: tuple[str, ...] = ()
    """Columns that must not be features."""
    directed: bool = False
    unit: str | None = None
    epochs: int | None = None
    seed: int = 0

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) else self.target or ()

    def __post_init__(self) -> None:
        for what, given, known in (("task", self.task, Goal), ("model", self.model, Model)):
            if given not in (None, *get_args(known)):
                raise unknown(what, given, get_args(known))
        if (self.epochs is not None and self.epochs < 1) or not 0 <= self.seed < 2**32:
            raise GlassgraphError("Give at least one epoch, and a seed from 0 to 4294967295.")
