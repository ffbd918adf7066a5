"""Operations that reach the recorder whole, written out in ones that have rules.

Each takes the arguments of the ATen operation of its name. Dropout is off, as everywhere in the engine.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

State = tuple[Tensor, ...]


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, trailing: int = 0) -> Tensor:
    if weight is not None:
        x = x * weight.view(*weight.shape, *(1,) * trailing)
    return x if bias is None else x + bias.view(*bias.shape, *(1,) * trailing)


def _standardise(x: Tensor, dims: list[int], eps: float) -> Tensor:
    centred = x - x.mean(dims, keepdim=True)
    return centred / ((centred * centred).mean(dims, keepdim=True) + eps).sqrt()


def layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float, _: bool) -> Tensor:
    return _affine(_standardise(x, list(range(-len(shape), 0)), eps), weight, bias)


def _channel_norm(first_dim: list[int]) -> Callable[..., Tensor]:
    def normalise(
        x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, own: bool, _: float, eps: float, __: bool
    ) -> Tensor:
        trailing = x.dim() - 2
        if own:
            return _affine(_standardise(x, [*first_dim, *range(2, x.dim())], eps), weight, bias, trailing)
        scale = _affine((variance + eps).rsqrt(), weight, None)
        return _affine(x, scale, _affine(-mean, scale, bias), trailing)

    return normalise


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


def _recurrent(cell: Callable[..., State]) -> Callable[..., State]:
    def run(
        x: Tensor,
        start: Tensor | list[Tensor],
        weights: list[Tensor],
        _biases: bool,
        layers: int,
        _dropout: float,
        _train: bool,
        both_ways: bool,
        batch_first: bool,
    ) -> State:
        time, directions = int(batch_first), 1 + both_ways
        starts = [start] if isinstance(start, Tensor) else start
        per_run = len(weights) // (layers * directions)
        finals = []
        for layer in range(layers):
            steps, outputs = x.unbind(time), []
            for direction in range(directions):
                run_number, order = layer * directions + direction, -1 if direction else 1
                state, hidden = tuple(part[run_number] for part in starts), []
                for step in steps[::order]:
                    state = cell(step, state, *weights[run_number * per_run : (run_number + 1) * per_run])
                    hidden.append(state[0])
                outputs.append(torch.stack(hidden[::order], time))
                finals.append(state)
            x = torch.cat(outputs, -1)
        return x, *(torch.stack(parts) for parts in zip(*finals, strict=True))

    return run


def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Any, _: float, causal: bool, scale: Any, grouped: bool
) -> Tensor:
    if grouped:
        key, value = (part.repeat_interleave(query.size(-3) // key.size(-3), -3) for part in (key, value))
    logits = query @ key.transpose(-1, -2) * (query.size(-1) ** -0.5 if scale is None else scale)
    if causal:
        mask = torch.ones(logits.shape[-2:], dtype=torch.bool, device=logits.device).tril()
    if mask is not None:
        logits = logits + mask if mask.is_floating_point() else logits.masked_fill(~mask, -torch.inf)
    return torch.matmul(logits.softmax(-1), value)


def split_with_sizes(x: Tensor, sizes: list[int], dim: int) -> list[Tensor]:
    return [x.narrow(dim, sum(sizes[:part]), size) for part, size in enumerate(sizes)]


def split(x: Tensor, size: int, dim: int) -> list[Tensor]:
    return [x.narrow(dim, start, min(size, x.size(dim) - start)) for start in range(0, x.size(dim), size)]


def addmm(bias: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float) -> Tensor:
    return (left @ right) * alpha + bias * beta


def glu(x: Tensor, dim: int) -> Tensor:
    signal, gate = x.chunk(2, dim)
    return signal * gate.sigmoid()


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "addcmul.default": lambda x, left, right, value: x + left * right * value,
    "addmm.default": addmm,
    "baddbmm.default": addmm,
    "batch_norm.default": _channel_norm([0]),
    "glu.default": glu,
    "gru.input": _recurrent(lambda x, state, *weights: (gru_cell(x, state[0], *weights),)),
    "gru_cell.default": gru_cell,
    "instance_norm.default": _channel_norm([]),
    "layer_norm.default": layer_norm,
    "lerp.Scalar": lambda start, end, weight: start * (1 - weight) + end * weight,
    "lerp.Tensor": lambda start, end, weight: start * (1 - weight) + end * weight,
    "lstm.input": _recurrent(lstm_cell),
    "lstm_cell.default": lstm_cell,
    "scaled_dot_product_attention.default": attention,
    "split.Tensor": split,
    "split_with_sizes.default": split_with_sizes,
    "unbind.int": lambda x, dim: [x.select(dim, position) for position in range(x.size(dim))],
}
