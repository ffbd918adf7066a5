"""What a learned mask should preserve."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam as adam_step

from ..engine.field import Field
from ..task import Task

_USUAL_MARGIN, _REGRESSION_SHARPNESS, _LARGEST_BOOST = 6.0, 10.0, 30.0


def prediction_loss(field: Field, outputs: Tensor) -> Tensor:
    """For outputs of … × targets × columns: low where each class wins, or each label or value stays."""
    task, original = field.task, torch.from_numpy(field.output).to(field.device)
    if not task.has_probabilities:
        return (field.explained(outputs) - original).square()
    if task.kind == "binary" or field.questions[0].versus is not None:
        return functional.softplus(-field.explained(outputs))
    if task.picks_class:
        return -field.explained(outputs.log_softmax(-1))
    return functional.softplus(field.explained(outputs) * torch.where(original > 0, -1, 1))


def mask_penalty_slope(logits: Tensor, size: Tensor, entropy: Tensor) -> Tensor:
    """The derivative of size · m + entropy · H(m) by m = σ(logits). That of H is just −logits."""
    return torch.addcmul(size, entropy, logits, value=-1)


def adam(weights: Tensor, rate: float) -> Callable[[Tensor], None]:
    """Takes a step of Adam for each slope that it is given. The optimiser's class would take far longer."""
    mean, square = torch.zeros_like(weights), torch.zeros_like(weights)
    count = weights.new_zeros((), dtype=torch.float32)
    options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}
    options |= {"lr": rate, "fused": True, "amsgrad": False, "maximize": False}
    return lambda slope: adam_step([weights], [slope], [mean], [square], [], [count], **options)


def output_variance(seen: Tensor) -> Tensor:
    """For each column of outputs. One that never varies is measured by its size."""
    variance = seen.var(0, correction=0)
    return torch.where(variance > 0, variance, seen.square().mean(0).clamp(min=1e-12))


class Likeness(ABC):
    """How close a masked model's outputs are to the original's, on the scale of outputs that were seen.

    A model gives one answer if it picks a class, and otherwise one for each label or value.
    """

    _asked: Tensor | None = None

    @staticmethod
    def of(seen: Tensor, task: Task) -> "Likeness":
        return _OfClasses(seen, task) if task.has_probabilities else _OfValues(seen)

    def only(self, asked: Tensor) -> Self:
        """The same, but for the answers that `asked` flags in each target's row."""
        narrowed = copy(self)
        narrowed._asked = asked
        return narrowed

    @abstractmethod
    def _divergences(self, original: Tensor, masked: Tensor) -> Tensor:
        """One for each answer."""

    @abstractmethod
    def _same(self, original: Tensor, masked: Tensor) -> Tensor:
        """A flag for each answer."""

    def _weights(self, original: Tensor) -> Tensor | float:
        return 1.0

    def _mean(self, each: Tensor) -> Tensor:
        if self._asked is None:
            return each.mean(-1)
        asked = self._asked.to(each.device)
        return each.where(asked, 0).sum(-1) / asked.sum(-1)

    def divergence(self, original: Tensor, masked: Tensor) -> Tensor:
        return self._mean(self._divergences(original, masked))

    def excess(self, original: Tensor, masked: Tensor, tolerance: float) -> Tensor:
        """The divergence past the tolerance, which each answer has to meet by itself."""
        return self._mean((self._divergences(original, masked) - tolerance).relu() * self._weights(original))

    def agrees(self, original: Tensor, masked: Tensor) -> Tensor:
        return self._mean((~self._same(original, masked)).float()) == 0

    def agreement(self, original: Tensor, masked: Tensor) -> float:
        """The share of targets that agree, for the label or value on which that share is lowest."""
        return float(self._same(original, masked).float().mean(0).min())


class _OfValues(Likeness):
    def __init__(self, seen: Tensor) -> None:
        self._variance = output_variance(seen)

    def _divergences(self, original: Tensor, masked: Tensor) -> Tensor:
        """A multiple of the squared error over the variance."""
        return (masked - original).square() / self._variance.to(masked.device) * _REGRESSION_SHARPNESS

    def _same(self, original: Tensor, masked: Tensor) -> Tensor:
        """Within a quarter of the outputs' standard deviation."""
        return self._divergences(original, masked) <= _REGRESSION_SHARPNESS / 16


class _OfClasses(Likeness):
    """Each independent label is a choice of its own, between the two classes no and yes."""

    def __init__(self, seen: Tensor, task: Task) -> None:
        self._task = task
        logits = self._logits(seen)
        counts = functional.one_hot(logits.argmax(-1), logits.size(-1)).sum(0)
        most, self._commonest = counts.max(-1)
        self._boost = (most / (len(seen) - most).clamp(min=1)).clamp(1, _LARGEST_BOOST)
        # The classes of an unsure model flip at almost no divergence, so it is made as sure as others.
        best, second = logits.topk(2).values.unbind(-1)
        margins = (best - second).cpu().median(0).values
        self._sharpness = (_USUAL_MARGIN / margins).nan_to_num(1, 1).clamp(1, 100)[:, None]

    def _logits(self, outputs: Tensor) -> Tensor:
        """… × answers × classes. A logit of −∞ stands for a class that this example does not have."""
        outputs = outputs.clamp(min=-1e6)
        if self._task.picks_class:
            return self._task.by_target(outputs)[..., None, :]
        return functional.pad(outputs[..., None], (1, 0))

    def _divergences(self, original: Tensor, masked: Tensor) -> Tensor:
        """KL(original ‖ masked)."""
        sharpness = self._sharpness.to(masked.device)
        ours, theirs = ((self._logits(outputs) * sharpness).log_softmax(-1) for outputs in (masked, original))
        return (theirs.exp() * (theirs - ours)).sum(-1)

    def _same(self, original: Tensor, masked: Tensor) -> Tensor:
        return self._logits(original).argmax(-1) == self._logits(masked).argmax(-1)

    def _is_rare(self, original: Tensor) -> Tensor:
        return self._logits(original).argmax(-1) != self._commonest.to(original.device)

    def _weights(self, original: Tensor) -> Tensor:
        """However common one class is, the others weigh half in all."""
        return torch.where(self._is_rare(original), self._boost.to(original.device), 1)

    def agreement(self, original: Tensor, masked: Tensor) -> float:
        """The answers outside the commonest class also have to agree by themselves."""
        rarer = self._same(original, masked)[self._is_rare(original)].float()
        return min(super().agreement(original, masked), float(rarer.mean()) if len(rarer) else 1)


def likeness_of(field: Field) -> Likeness:
    """Of the class; or of the labels or values that are explained, since the others are other questions."""
    context, node_type = field.context, field.trace.node_type
    likeness = context.keep(
        (Likeness, node_type),
        lambda: Likeness.of(torch.from_numpy(context.usual_outputs(node_type)), field.task),
    )
    return likeness if field.task.picks_class else likeness.only(field.direction != 0)
