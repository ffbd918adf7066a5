"""One training loop for node, graph and link tasks. It never looks at the test split."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from ..errors import GlassgraphError
from ..graphs.graph_set import GraphSet
from ..task import Task
from .tasks import Part, losses, run, standardisation

Progress = Callable[[float], None]
"""Called after each batch with the share done. An exception from it ends the training."""

_KEPT_BATCHES = 32


@dataclass(frozen=True)
class Schedule:
    epochs: int = 200
    patience: int = 50
    """Stop after this many epochs with no better validation loss."""
    learning_rate: float = 0.01
    anneal: bool = False
    """Lower the learning rate to 0 along a cosine."""
    weight_decay: float = 5e-4
    decay_only: str = ""
    """Decay only the parameters whose names start with this."""
    l1_penalty: float = 0.0
    batch_size: int = 32
    """For a list of graphs; a single graph is one batch."""
    restarts: int = 1
    """Train from this many initialisations and keep the one with the best validation loss."""
    seed: int = 0
    extra_loss: Callable[[Any, Data], Tensor] | None = None
    """A further term, from all that the model returned and the batch."""


def train(
    build: Callable[[], nn.Module],
    graphs: GraphSet,
    task: str,
    schedule: Schedule,
    progress: Progress | None = None,
) -> nn.Module:
    """The model at its best validation loss, on the CPU and in eval mode."""
    report = progress or (lambda share: None)
    trials = []
    for restart in range(schedule.restarts):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(schedule.seed + restart)
            trial = _Trial(build(), graphs, Task.named(task), schedule)
            for epoch in range(schedule.epochs):
                for share in trial.run_epoch():
                    report((restart + (epoch + share) / schedule.epochs) / schedule.restarts)
                if trial.epochs_since_best >= schedule.patience:
                    break
        trials.append(trial)
    model = min(trials, key=lambda trial: trial.best_loss).best_model()
    report(1.0)
    return model


class _Trial:
    """The training of one initialisation."""

    def __init__(self, model: nn.Module, graphs: GraphSet, task: Task, schedule: Schedule) -> None:
        self.model, self.task, self.schedule = model, task, schedule
        self.training, self.validation = Part(graphs, task, "train"), Part(graphs, task, "val")
        batches = self.validation.batches()
        self.validation_batches = list(batches) if len(batches) <= _KEPT_BATCHES else batches
        self.best_loss, self.epochs_since_best = math.inf, 0
        self.best_weights: dict[str, Tensor] | None = None

        weights = [
            (name.startswith(schedule.decay_only), weight) for name, weight in model.named_parameters()
        ]
        groups = [
            {
                "params": [w for decays, w in weights if decays == kind],
                "weight_decay": schedule.weight_decay * kind,
            }
            for kind in (True, False)
        ]
        self.optimizer = torch.optim.Adam(groups, lr=schedule.learning_rate, fused=True)
        self.annealing = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, schedule.epochs)

        # A linear head learns standardised targets, and takes the real unit into its weights afterwards.
        head = getattr(model, "head", None)
        self.head = head if not task.has_probabilities and isinstance(head, nn.Linear) else None
        if self.head is not None:
            self.mean, self.scale = standardisation(self.training.all_labels())

    def run_epoch(self) -> Iterator[float]:
        """Yields the share of the epoch that is done, after each batch."""
        self.model.train()
        batches = self.training.batches(self.schedule.batch_size, shuffle=True)
        for done, batch in enumerate(batches, 1):
            self.optimizer.zero_grad()
            total = self._loss(self.training, batch)[0]
            if self.schedule.l1_penalty:
                total = total + self.schedule.l1_penalty * sum(w.abs().sum() for w in self.model.parameters())
            total.backward()
            self.optimizer.step()
            yield done / len(batches)
        if self.schedule.anneal:
            self.annealing.step()
        self._validate()

    @torch.no_grad()
    def best_model(self) -> nn.Module:
        if self.best_weights is None:
            raise GlassgraphError(
                "Training never reached a finite validation loss. "
                "Check the features and labels for missing values, or lower the learning rate."
            )
        self.model.load_state_dict(self.best_weights)
        if self.head is not None:
            self.head.weight.mul_(self.scale[:, None])
            self.head.bias.mul_(self.scale).add_(self.mean)
        return self.model.eval()

    @torch.no_grad()
    def _validate(self) -> None:
        self.model.eval()
        found = [self._loss(self.validation, batch) for batch in self.validation_batches]
        mean = sum(value.item() * count for value, count in found) / max(sum(count for _, count in found), 1)
        self.epochs_since_best += 1
        if mean < self.best_loss:
            self.best_loss, self.epochs_since_best = mean, 0
            self.best_weights = copy.deepcopy(self.model.state_dict())

    def _loss(self, part: Part, batch: Data) -> tuple[Tensor, int]:
        """The batch's mean loss, and the number of known labels behind it."""
        result = run(self.model, batch)
        outputs, labels = part.outputs(result), part.labels(batch)
        if self.head is not None:
            labels = (labels.reshape(outputs.shape) - self.mean) / self.scale
        each, known = losses(self.task, outputs, labels)
        count = int(known.sum())
        total = each.sum() / max(count, 1)
        if self.schedule.extra_loss is not None:
            total = total + self.schedule.extra_loss(result, batch)
        return total, count
