"""Recurrent layers, written out step by step. Each takes the arguments of the ATen operation of its name."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

State = tuple[Tensor, ...]
Cell = Callable[..., State]


def gru_cell(x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None) -> Tensor:
    x_reset, x_update, x_new = linear(x, w_ih, b_ih).chunk(3, -1)
    h_reset, h_update, h_new = linear(h, w_hh, b_hh).chunk(3, -1)
    update = (x_update + h_update).sigmoid()
    return (1 - update) * (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh() + update * h


def lstm_cell(
    x: Tensor, state: State, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None
) -> State:
    enter, forget, new, leave = (linear(x, w_ih, b_ih) + linear(state[0], w_hh, b_hh)).chunk(4, -1)
    cell = forget.sigmoid() * state[1] + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * cell.tanh(), cell


def _gru_step(x: Tensor, state: State, *weights: Tensor) -> State:
    return (gru_cell(x, state[0], *weights),)


def _unroll(
    cell: Cell,
    steps: Sequence[Tensor],
    start: Tensor | list[Tensor],
    weights: list[Tensor],
    layers: int,
    both_ways: bool,
) -> tuple[Sequence[Tensor], State]:
    """Each step's outputs, and the final states. A step holds the first so many sequences."""
    directions, starts = 1 + both_ways, [start] if isinstance(start, Tensor) else start
    per_run, finals = len(weights) // (layers * directions), []
    for layer in range(layers):
        outputs = []
        for direction in range(directions):
            run, order = layer * directions + direction, -1 if direction else 1
            state, hidden = tuple(part[run] for part in starts), []
            for step in steps[::order]:
                count = len(step)
                new = cell(
                    step, tuple(part[:count] for part in state), *weights[run * per_run : (run + 1) * per_run]
                )
                pairs = zip(new, state, strict=True)
                state = tuple(
                    torch.cat([part, old[count:]]) if count < len(old) else part for part, old in pairs
                )
                hidden.append(new[0])
            outputs.append(hidden[::order])
            finals.append(state)
        steps = [torch.cat(parts, -1) for parts in zip(*outputs, strict=True)]
    return steps, tuple(torch.stack(parts) for parts in zip(*finals, strict=True))


def _padded(cell: Cell, x: Tensor, start: Any, weights: list[Tensor], *options: Any) -> State:
    _biases, layers, _dropout, _train, both_ways, batch_first = options
    steps, finals = _unroll(cell, x.unbind(int(batch_first)), start, weights, layers, both_ways)
    return torch.stack(list(steps), int(batch_first)), *finals


def _packed(cell: Cell, x: Tensor, counts: Tensor, start: Any, weights: list[Tensor], *options: Any) -> State:
    _biases, layers, _dropout, _train, both_ways = options
    steps, finals = _unroll(cell, x.split(counts.tolist()), start, weights, layers, both_ways)
    return torch.cat(list(steps)), *finals


def _pack(x: Tensor, lengths: Tensor, batch_first: bool) -> State:
    x = x.transpose(0, 1) if batch_first else x
    present = torch.arange(int(lengths[0]), device="cpu").unsqueeze(1) < lengths
    return x[: len(present)][present.to(x.device)], present.sum(1)


def _pad(x: Tensor, counts: Tensor, batch_first: bool, fill: float, total_length: int) -> State:
    present = torch.arange(int(counts[0]), device="cpu") < counts.unsqueeze(1)
    shape = (max(total_length, len(counts)), present.size(1), *x.shape[1:])
    padded = x.new_full(shape, fill).flatten(0, 1)
    padded = padded.index_copy(0, present.flatten().nonzero()[:, 0].to(x.device), x).view(shape)
    return padded.transpose(0, 1) if batch_first else padded, present.sum(0)


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "_pack_padded_sequence.default": _pack,
    "_pad_packed_sequence.default": _pad,
    "gru.data": partial(_packed, _gru_step),
    "gru.input": partial(_padded, _gru_step),
    "gru_cell.default": gru_cell,
    "lstm.data": partial(_packed, lstm_cell),
    "lstm.input": partial(_padded, lstm_cell),
    "lstm_cell.default": lstm_cell,
}
