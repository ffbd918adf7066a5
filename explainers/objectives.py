"""What a learned mask should preserve."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam as adam_step

from ..engine.field import Field
from ..engine.outputs import class_logits

_USUAL_MARGIN, _REGRESSION_SHARPNESS, _LARGEST_BOOST = 6.0, 10.0, 30.0


def prediction_loss(field: Field, outputs: Tensor) -> Tensor:
    """For outputs of … × targets × columns: low where each target's class wins, or its value stays."""
    if not field.context.binding.classifies:
        return (field.explained(outputs) - torch.from_numpy(field.output).to(field.device)).square()
    if outputs.size(-1) > 1 and field.questions[0].versus is None:
        return -field.explained(outputs.log_softmax(-1))
    return functional.softplus(-field.explained(outputs))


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


class Likeness:
    """How close a masked model's outputs are to the original's, on the scale of outputs that were `seen`."""

    def __init__(self, seen: Tensor, classifies: bool) -> None:
        self._classifies = classifies
        if classifies:
            logits = class_logits(seen)
            counts = torch.bincount(logits.argmax(1), minlength=logits.size(1))
            self._commonest, most = int(counts.argmax()), int(counts.max())
            self._boost = min(max(most / max(len(seen) - most, 1), 1), _LARGEST_BOOST)
            # The classes of an unsure model flip at almost no divergence, so it is made as sure as others.
            best, second = logits.topk(2).values.unbind(1)
            self._sharpness = float((_USUAL_MARGIN / (best - second).median()).nan_to_num(1, 1).clamp(1, 100))
        else:
            variance = seen.var(0, correction=0)
            self._variance = torch.where(variance > 0, variance, seen.square().mean(0).clamp(min=1e-12))

    def divergence(self, original: Tensor, masked: Tensor) -> Tensor:
        """KL(original ‖ masked) for each target, or a multiple of the squared error over the variance."""
        if not self._classifies:
            return ((masked - original).square() / self._variance.to(masked.device)).mean(
                -1
            ) * _REGRESSION_SHARPNESS
        # A logit of −∞ stands for a class that this example does not have.
        ours, theirs = (
            (class_logits(outputs).clamp(min=-1e6) * self._sharpness).log_softmax(-1)
            for outputs in (masked, original)
        )
        return (theirs.exp() * (theirs - ours)).sum(-1)

    def excess(self, original: Tensor, masked: Tensor, tolerance: float) -> Tensor:
        """The divergence past the tolerance. However common one class is, the others weigh half in all."""
        excess = (self.divergence(original, masked) - tolerance).relu()
        if not self._classifies:
            return excess
        return torch.where(class_logits(original).argmax(-1) == self._commonest, excess, excess * self._boost)

    def agrees(self, original: Tensor, masked: Tensor) -> Tensor:
        """The same class; or a value within a quarter of the outputs' standard deviation."""
        if self._classifies:
            return class_logits(original).argmax(-1) == class_logits(masked).argmax(-1)
        return self.divergence(original, masked) <= _REGRESSION_SHARPNESS / 16

    def agreement(self, original: Tensor, masked: Tensor) -> float:
        """The share that agrees; or that share outside the commonest class, if that is lower."""
        agrees = self.agrees(original, masked).float()
        rarer = agrees[class_logits(original).argmax(-1) != self._commonest] if self._classifies else agrees
        return float(min(agrees.mean(), rarer.mean() if len(rarer) else 1))


def likeness_of(field: Field) -> Likeness:
    context, node_type = field.context, field.trace.node_type

    def make() -> Likeness:
        return Likeness(torch.from_numpy(context.usual_outputs(node_type)), context.binding.classifies)

    return context.keep((Likeness, node_type), make)
