"""Whether a model returns logits, probabilities or their logarithms, and how to get logits from those."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, cast, get_args

import numpy as np
import torch
from torch import Tensor

from ..errors import GlassgraphError, unknown
from ..task import Task
from . import algebra, heads
from .arrays import Array
from .bounds import Head
from .inference import squashed
from .precision import widened
from .tape import Kind, Value

ReturnType = Literal["raw", "probs", "log_probs"]
Labels = Literal["classes", "several", None]
"""What the data's labels show: one class each, several labels at once, or nothing."""

_SLACK = 1e-5
_TINY = 1e-37
# Past this logit, a probability in single precision is within a few steps of 1.
_SATURATED = 14.0
_WORDS = {"raw": "logits", "probs": "probabilities", "log_probs": "log-probabilities"}


@dataclass(frozen=True)
class Readout:
    task: Task
    return_type: ReturnType = "raw"
    is_direct: bool = False
    """Whether the output is one softmax or sigmoid, whose own input is the logits."""
    reason: str = ""

    @property
    def converts(self) -> bool:
        return self.return_type != "raw" and not self.is_direct

    @property
    def _is_normalised(self) -> bool:
        return self.task.kind == "multiclass" and not self.task.one_vs_rest

    def __str__(self) -> str:
        task = self.task
        if not task.has_probabilities:
            return f"The model returns values for each {task.level}."
        of = {"binary": "one class against the other", "multilabel": "independent labels"}.get(
            task.kind, "classes that are scored one by one" if task.one_vs_rest else "classes"
        )
        return f"The model returns {_WORDS[self.return_type]} of {of} for each {task.level}, {self.reason}."

    def probabilities_in(self, table: Tensor) -> Tensor:
        return table.exp() if self.return_type == "log_probs" else table

    def logits(self, output: Tensor, rows: int) -> Tensor:
        """From what the model returned, with a row for each prediction."""
        source = found.logits if self.is_direct and (found := squashed(output)) else output
        table = widened(source).reshape(rows, -1)
        if source is not output or self.return_type == "raw":
            return table
        if self._is_normalised:
            logarithms = table if self.return_type == "log_probs" else _logarithm(table)
            return _centred(logarithms)
        # A probability that was rounded to 1 is taken to be half a step below it.
        most = 1 - torch.finfo(output.dtype).eps / 4
        return self.probabilities_in(table.double()).clamp(_TINY, most).logit().to(table.dtype)

    def slack(self, logits: Array) -> Array:
        """How far the rounding of a probability can move each of these logits."""
        if not self.converts or self._is_normalised:
            return np.zeros_like(logits)
        steps = np.exp(np.minimum(logits, _SATURATED)) * 4 * np.finfo(np.float32).eps
        return np.where(logits < _SATURATED, steps, np.inf)

    def on_tape(self, table: Value, dtype: torch.dtype) -> Value:
        """The same on a tape, where the head is recomputed so that it does not saturate."""
        if not self.converts:
            return table
        value, is_log = heads.linearised(table), self.return_type == "log_probs"
        if self._is_normalised:
            value = value if is_log else heads.tangent("log", _logarithm, value)
            value = algebra.unary(Kind.TANGENT, "centre", _centred, value, value.shape, value.axis)
        elif not is_log and (rest := heads.complement(value)):
            value = heads.tangent("logit", lambda p, q: _logarithm(p) - _logarithm(q), value, rest)
        else:
            value = heads.tangent(
                "logit", lambda t: self.probabilities_in(t).clamp(_TINY, 1 - 1e-15).logit(), value
            )
        return heads.cast(value, dtype)

    def matches(self, logits: Tensor, output: Tensor) -> bool:
        """Whether the probabilities that would be shown are the model's own."""
        if self.return_type == "raw":
            return True
        if logits.numel() != output.numel():
            return False
        own = self.probabilities_in(widened(output).reshape(logits.shape))
        shown = self.task.probabilities(logits)[:, -logits.size(1) :]
        return not bool(((shown - own).abs() > 5 * _SLACK + 4 * torch.finfo(output.dtype).eps).any())


def _centred(logarithms: Tensor) -> Tensor:
    """Logits are known only up to a shift, and this one does not depend on how sure the model is."""
    logarithms = logarithms.clamp(min=-1e3)
    return logarithms - logarithms.mean(-1, keepdim=True)


def _logarithm(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=_TINY).log()


def read(
    asked: Task,
    given: str | None,
    output: Tensor,
    value: Value,
    more: Callable[[], list[Tensor]],
    labels: Callable[[int], Labels],
) -> Readout:
    """`value` is the output as a table on the tape. `more` gives the tables of further predictions."""
    if given not in (None, *get_args(ReturnType)):
        raise unknown("`return_type`", given, get_args(ReturnType))
    rows, columns = value.shape
    task = Task.named(asked, columns)
    if not task.has_probabilities:
        if given not in (None, "raw"):
            raise GlassgraphError(f"A regression returns values, so it cannot have return_type={given!r}.")
        return Readout(task)
    table, head = widened(output).reshape(rows, columns), Head.of(value)
    slack = 2 * _SLACK + 2 * torch.finfo(output.dtype).eps
    if given != "raw" and (given or head.may_be_probability) and not squashed(output):
        table = torch.cat([table, *(each.to(table) for each in more())])
    return_type, reason = (given, "as `return_type` says") if given else _return_type(head, table, slack)
    readout = Readout(task, cast(ReturnType, return_type), reason=reason)
    if return_type == "raw":
        several = task.kind == "multiclass" and labels(columns) == "several"
        return replace(readout, task=Task(task.level, "multilabel")) if several else readout

    chances = readout.probabilities_in(table)
    if bool(((chances < -slack) | (chances > 1 + slack)).any()):
        raise GlassgraphError(
            f"The model's outputs run from {float(table.min()):.3g} to {float(table.max()):.3g}, so they "
            f"are no {_WORDS[return_type]}. Check `return_type`."
        )
    found = squashed(output)
    if task.kind == "multiclass":
        # Probabilities that are clamped well above zero no longer add up to one.
        is_clamped = return_type == "probs" and head.low * columns > 5 * _SLACK
        is_independent = "sigmoid" in found.name if found else labels(columns) == "several"
        if is_clamped or is_independent or not _sum_to_one(chances, slack):
            if found and "softmax" in found.name:
                raise GlassgraphError(
                    "The model ends in a softmax that does not run over the classes, so its outputs are no "
                    'probabilities of them. Check its `dim`, or take them as logits with return_type="raw".'
                )
            exclusive = labels(columns) == "classes"
            readout = replace(
                readout, task=Task(task.level, "multiclass" if exclusive else "multilabel", exclusive)
            )
    fits = found and found.logits.numel() == output.numel()
    direct = replace(readout, is_direct=True)
    return direct if fits and direct.matches(direct.logits(output, rows), output) else readout


def _sum_to_one(chances: Tensor, slack: float) -> bool:
    is_off = ((chances.sum(1) - 1).abs() > slack) | (chances < 0).any(1)
    return chances.size(1) > 1 and not bool(is_off.any()) and not bool(chances.isnan().all())


def _return_type(head: Head, table: Tensor, slack: float) -> tuple[ReturnType, str]:
    if -slack <= head.low < head.high <= 1 + slack:
        return "probs", "since its last steps keep them between 0 and 1"
    if head.has_logarithm and head.high <= slack:
        return "log_probs", "since its last steps take the logarithm of such numbers"
    if head.may_be_probability or len(table) > 1:
        if _sum_to_one(table, slack) and (head.may_be_probability or len(table.unique(dim=0)) > 1):
            return "probs", "since they add up to 1"
        if _sum_to_one(table.exp(), slack):
            return "log_probs", "since their exponentials add up to 1"
    could_be = bool(((table >= 0) & (table <= 1)).all()) or (head.has_logarithm and bool((table <= 0).all()))
    if head.may_be_probability and (could_be or (head.is_squashed and head.low >= 0)):
        raise GlassgraphError(
            "The model's last steps do not show whether it returns logits or probabilities. Say which, with "
            'return_type="raw", "probs" or "log_probs".'
        )
    if head.may_be_probability:
        return "raw", "since they do not stay between 0 and 1"
    return "raw", "since its last steps do not keep them between 0 and 1"
