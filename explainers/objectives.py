"""What a learned mask should preserve."""

import torch
from torch import Tensor
from torch.nn import functional

from ..engine.field import Field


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
