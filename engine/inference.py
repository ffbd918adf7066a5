"""What holds whenever the user's model runs: no dropout, no other randomness, and its logits are kept."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import GlassgraphError
from .calls import describe
from .precision import as_called

_DROPOUTS = frozenset({"dropout", "alpha_dropout", "feature_dropout", "feature_alpha_dropout"})
_SQUASHES = frozenset({"softmax", "_softmax", "log_softmax", "_log_softmax", "sigmoid", "log_sigmoid"})
_AFTER_SQUASH = frozenset(
    "_to_copy _unsafe_view clone contiguous detach exp flatten log reshape squeeze to unsqueeze view".split()
)
_EXITS = {
    **dict.fromkeys([Tensor.numpy, Tensor.__array__, Tensor.__dlpack__], "numpy"),
    Tensor.tolist: "tolist",
}
_LOGITS = "_glassgraph_logits"


def logits_of(output: Tensor) -> Tensor:
    """The input of the softmax or sigmoid that made `output`, or else `output` itself."""
    logits: Tensor = output.__dict__.get(_LOGITS, output)
    return logits


class Exits(TorchFunctionMode):
    """Reports each tensor whose numbers leave PyTorch by a way that no ATen operation shows."""

    def __init__(self, report: Callable[[Tensor, str], None]) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := _EXITS.get(func)) is not None:
            self._report(args[0], name)
        return func(*args, **(kwargs or {}))


class Inference(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def leaves(self, tensor: Tensor, how: str) -> None:
        """Is told when the model calls `numpy` or `tolist` on a tensor."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation = describe(func)
        if operation.name in _DROPOUTS:
            # Also where a model forces it on, as `F.dropout(x)` does by default.
            return args[0]
        if operation.random:
            raise GlassgraphError(
                f"The model draws random numbers in eval mode (`{operation.name}`), so it has no one "
                "prediction to explain. Draw them only when `self.training` is true."
            )
        logits = None
        if operation.name in _SQUASHES:
            logits = self.run(torch.ops.aten.clone.default, args[:1], {}) if operation.in_place else args[0]
        elif operation.name in _AFTER_SQUASH:
            logits = args[0].__dict__.get(_LOGITS)
        elif operation.in_place and isinstance(args[0], Tensor):
            args[0].__dict__.pop(_LOGITS, None)
        result = self.run(func, args, kwargs or {})
        if logits is not None:
            result.__dict__[_LOGITS] = logits
        return result

    def run(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return as_called(func, args, kwargs) if describe(func).composite else func(*args, **kwargs)
