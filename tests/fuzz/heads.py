"""The ends of models. Each says what it returns, which only the oracles are told."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.nn import functional


@dataclass(frozen=True)
class Head:
    function: Callable
    """Of one member's last layer, or of several, stacked."""
    returns: str = "raw"
    """Or `probs` or `log_probs`."""
    stripped: bool = False
    """Whether it is one softmax, log-softmax or sigmoid, whose input is then explained."""
    members: int = 1
    spare_columns: int = 0
    """How many more columns the last layer has than the head returns."""


def _both_classes(z):
    p = z.sigmoid()
    return torch.cat([1 - p, p], -1)


def _softmax_by_hand(z):
    raised = (z - z.max(-1, keepdim=True).values).exp()
    return raised / raised.sum(-1, keepdim=True)


_RAW = {
    "raw": Head(lambda z: z),
    "raw_slice": Head(lambda z: z[:, 1:], spare_columns=1),
    "raw_ensemble": Head(lambda z: z.mean(0), members=2),
}
_SIGMOIDS = {
    "sigmoid": Head(torch.sigmoid, "probs", stripped=True),
    "sigmoid_by_hand": Head(lambda z: 1 / (1 + torch.exp(-z)), "probs"),
    "sigmoid_clamped": Head(lambda z: z.sigmoid().clamp(1e-6, 1 - 1e-6), "probs"),
    "sigmoid_slice": Head(lambda z: z.sigmoid()[:, :-1], "probs", spare_columns=1),
    "sigmoid_ensemble": Head(lambda z: sum(member.sigmoid() for member in z) / len(z), "probs", members=3),
}
HEADS = {
    "binary": _RAW
    | _SIGMOIDS
    | {
        "softmax_slice": Head(lambda z: z.softmax(-1)[:, 1:], "probs", spare_columns=1),
        "complement": Head(lambda z: 1 - z.sigmoid(), "probs"),
    },
    "multiclass": _RAW
    | {
        "softmax": Head(lambda z: z.softmax(-1), "probs", stripped=True),
        "log_softmax": Head(lambda z: functional.log_softmax(z, dim=1), "log_probs", stripped=True),
        "softmax_by_hand": Head(_softmax_by_hand, "probs"),
        "softmax_clamped": Head(lambda z: z.softmax(1).clamp(min=1e-7), "probs"),
        "softmax_ensemble": Head(lambda z: z.softmax(-1).mean(0), "probs", members=2),
        "log_of_ensemble": Head(lambda z: z.softmax(-1).mean(0).log(), "log_probs", members=2),
        "both_classes": Head(_both_classes, "probs", spare_columns=-1),
    },
    "multilabel": _RAW | _SIGMOIDS,
    "regression": _RAW
    | {
        "rescaled": Head(lambda z: 2.5 * z - 1),
        "positive": Head(functional.softplus),
        "fraction": Head(torch.sigmoid),
    },
}
