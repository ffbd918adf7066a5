"""Calls a private copy of the user's model, each time as if for the first time."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import backend

from ..errors import GlassgraphError
from .graph import private_copy
from .inference import Exits, Inference
from .journal import Journal
from .model import Forward, members, tensors_within
from .precision import widened

Rescaling = tuple[list[float], list[float]] | None
"""The scale and offset that turn a regression's outputs into their real unit."""

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


def _state(model: nn.Module) -> list[Any]:
    """Changes if a call leaves anything behind on the model, as a layer's cache does."""
    state: list[Any] = []
    for module in model.modules():
        for value in (*vars(module).values(), *module._buffers.values()):
            if isinstance(value, dict | list | set):
                state.append((id(value), len(value)))
            elif type(value) is Tensor and not value.is_inference():
                state.append((id(value), value._version))
            else:
                state.append(id(value))
    return state


@contextmanager
def _plain_relations() -> Iterator[None]:
    """Else an `RGCNConv` counts the whole batch's edges to choose a kernel, which hides its messages."""
    before, backend.use_segment_matmul = backend.use_segment_matmul, False
    try:
        yield
    finally:
        # A call that began during another one leaves it to that one.
        if before is not False:
            backend.use_segment_matmul = before


class Runner:
    """Owns a copy of the model. Layers keep state during a call, so one thread runs it at a time."""

    def __init__(
        self, model: nn.Module, forward: Forward, output: Any, device: torch.device, unit: Rescaling = None
    ) -> None:
        self.pristine, self.device, self._forward, self.output, self.unit = (
            model,
            device,
            forward,
            output,
            unit,
        )
        self._keeps_state = False
        self._lock = threading.RLock()
        self._renew()

    def _renew(self) -> None:
        shared: dict[int, Any] = {id(parameter): parameter for parameter in self.pristine.parameters()}
        with torch.inference_mode(False), torch.no_grad():
            self.model = copy.deepcopy(self.pristine, shared)
        self._fresh = _state(self.model)

    def twin(self) -> "Runner":
        """The same on a copy of its own, for code that sets things on the model between its calls."""
        twin = Runner(copy.deepcopy(self.pristine), self._forward, self.output, self.device, self.unit)
        twin._keeps_state = True
        return twin

    def empty_caches(self, data: Any) -> None:
        """Drops each tensor that the model keeps from earlier calls and computes again when it is gone."""
        kept = [
            (path, module, name, value)
            for path, module in self.pristine.named_modules()
            for name, value in vars(module).items()
            # A recurrent layer lists its weights a second time.
            if name not in _OF_EVERY_MODULE
            and any(not isinstance(tensor, nn.Parameter) for tensor in tensors_within(value))
        ]
        expected = self._first_call(data)[0] if kept else None
        for path, module, name, value in kept if expected else ():
            setattr(module, name, type(value)() if isinstance(value, dict) else None)
            found, used = self._first_call(data)
            is_refilled = tensors_within(getattr(used.get_submodule(path), name, None))
            if not (is_refilled and found and all(map(torch.equal, found, expected or ()))):
                setattr(module, name, value)
        if kept:
            self._renew()

    def _first_call(self, data: Any) -> tuple[list[Tensor], nn.Module]:
        """A new copy's outputs, which are none if it fails, and that copy as the call leaves it."""
        other = Runner(self.pristine, self._forward, self.output, self.device)
        other._keeps_state = True
        try:
            return list(other.journal(data)[1].values()), other.model
        except GlassgraphError:
            return [], other.model

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Sole use of the model. Whatever the calls leave on it is gone afterwards."""
        with self._lock:
            try:
                yield
            finally:
                if not self._keeps_state and _state(self.model) != self._fresh:
                    self._renew()

    def call(self, data: Any, mode: Inference | None = None) -> dict[Any, Tensor]:
        """The tensors that the model returns. It may write into `data`."""
        with self.turn(), torch.inference_mode(not torch.is_grad_enabled()), mode or Inference():
            return self.outputs(data)

    def journal(self, data: Any) -> tuple[Journal, dict[Any, Tensor]]:
        with torch.inference_mode():
            own = private_copy(data, self.device)
            journal = Journal(own)
            with Exits(journal.leaves):
                outputs = self.call(own, journal)
        journal.entries = journal.live(outputs.values())
        return journal, outputs

    def outputs(self, data: Any) -> dict[Any, Tensor]:
        """As `call`, for a caller that has its turn and its own mode."""
        try:
            # Hand-written layers often create tensors without naming a device.
            with _plain_relations(), self.device, torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
                result = self._forward(self.model, data)
        except (GlassgraphError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise GlassgraphError(
                f"The model failed on this data with {type(error).__name__}: {error}. Check that they belong "
                "together, or say how to call it with forward=lambda model, data: ..."
            ) from error
        return {key: self._rescaled(tensor) for key, tensor in members(result, self.output).items()}

    def _rescaled(self, outputs: Tensor) -> Tensor:
        if self.unit is None or not outputs.is_floating_point():
            return outputs
        outputs = widened(outputs)
        scale, offset = (outputs.new_tensor(numbers) for numbers in self.unit)
        columns = outputs.size(-1) if outputs.dim() else 1
        if not {len(scale), len(offset)} <= {1, columns}:
            raise GlassgraphError(
                f"`scale` and `offset` must each be one number, or {columns}: one for each output."
            )
        return outputs * scale + offset
