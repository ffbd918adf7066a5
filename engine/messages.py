"""A variant of the tape on which each round of messages comes with the states at its two ends."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .algebra import along, gather
from .arrays import Array, rows_of, to_tensor
from .graph import Span
from .hoisting import hoist
from .plan import Plan, Step
from .program import Program
from .rows import Index
from .tape import Kind, Value, ordered, rewrite
from .taps import Tap


def with_ends(root: Value) -> Value:
    """Each tap gets an operand for its senders and one for its receivers, where those have a state."""
    root = hoist(root, past_messages=False)
    indices = list({value.index: None for value in ordered(root) if value.index})
    latest: dict[tuple[Span, int], Value] = {}

    def pointer(state: Value, nodes: Array, span: Span) -> Value:
        """Asks for the state's rows as a gather would, and only says where they are."""
        rows = np.maximum(nodes - span.start, 0)
        known = (index for index in indices if index.size == span.count and np.array_equal(index.rows, rows))
        reader = gather(state, state.axis or 0, next(known, None) or Index(rows, span.count))
        return replace(reader, name="ends", shape=rows.shape, axis=0, function=lambda _, positions: positions)

    def change(_: Value, value: Value) -> Value:
        if value.nodes and value.axis is not None and value.kind in (Kind.GATE, Kind.ACTIVATION):
            latest[value.nodes, value.depth] = value
        if not isinstance(value.site, Tap):
            return value
        routes, pointers = value.site.routes, []
        for nodes, span in ((routes.senders, routes.sender_span), (routes.receivers, routes.receiver_span)):
            earlier = (latest.get((span, depth)) for depth in reversed(range(value.depth)))
            if state := _gathered_state(value, span) or next(filter(None, earlier), None):
                pointers.append(pointer(state, nodes, span))
        return replace(
            value,
            operands=(*value.operands, *pointers),
            operand_axes=(*value.operand_axes, *[0] * len(pointers)),
            function=lambda messages, *_: messages,
        )

    return rewrite(root, change)


def _gathered_state(gate: Value, span: Span) -> Value | None:
    """The node state that a layer reads along its edges: the latest, and of those the widest."""

    def on_edges(value: Value) -> list[Value]:
        return [] if value.index or value.nodes else [operand for operand in value.operands if operand.varies]

    states = [
        value.operands[0]
        for value in ordered(gate.operands[0], on_edges)
        if value.name == "gather" and value.index and value.index.size == span.count
    ]
    return max(
        (state for state in states if state.real and state.axis is not None and state.nodes in (None, span)),
        key=lambda state: (state.nodes is not None, state.depth, state.row_size),
        default=None,
    )


def _coefficients(gate: Value) -> Tensor | None:
    """The fixed number that each message was scaled by, such as a GCN's 1/√(d·d′)."""
    value, count = gate.operands[0], gate.shape[gate.axis or 0]
    if value.name not in ("mul", "div"):
        return None
    for position, (operand, axis) in enumerate(zip(value.operands, value.operand_axes, strict=True)):
        tensor = operand.tensor
        if (
            tensor is not None
            and tensor.dim()
            and tensor.numel() == count
            and (axis is not None or count == 1)
        ):
            return tensor.flatten().clone() ** (-1 if value.name == "div" and position else 1)
    return None


@dataclass(frozen=True, eq=False)
class Round:
    """One tap of a `with_ends` plan."""

    name: str
    """The same in every recording of a model: the layer, and the tap's place in it."""
    step: Step
    ends: tuple[Step, ...]
    coefficients: Tensor | None

    @property
    def layer(self) -> int:
        return self.step.value.depth - 1

    @property
    def widths(self) -> list[int]:
        """Of a message, and of the state at each end."""
        return [self.step.value.row_size, *(end.value.operands[0].row_size for end in self.ends)]


def rounds(plan: Plan) -> list[Round]:
    found: list[Round] = []
    for step in plan.message_gates:
        layer = step.value.depth - 1
        name = f"{layer}.{sum(earlier.layer == layer for earlier in found)}"
        ends = tuple(plan.step_at[slot] for slot in step.operands[1:])
        found.append(Round(name, step, ends, _coefficients(step.value)))
    return found


def _as_rows(tensor: Tensor, value: Value) -> Tensor:
    return (
        tensor
        if tensor.dim() == 2 and not value.axis
        else tensor.movedim(value.axis or 0, 0).reshape(-1, value.row_size)
    )


class Messages:
    """A round's messages in one unmasked run, a row each."""

    def __init__(self, round: Round, program: Program, slots: list[Tensor]) -> None:
        self.round, self.keys, self._slots = round, program.keys_of(round.step), slots
        self._dtype = slots[program.plan.output].dtype
        """That of the gates. A model may compute its messages in another."""
        rows = rows_of(self.keys)
        self.on_edge: Array = round.step.value.site.routes.edges[rows] >= 0
        """False for the self-loops that a layer adds."""
        self.scale = (
            None if round.coefficients is None else round.coefficients[to_tensor(rows, program.device)]
        )

    @property
    def contents(self) -> Tensor:
        """Without the fixed coefficient."""
        contents = _as_rows(self._slots[self.round.step.slot], self.round.step.value)
        if self.scale is not None:
            contents = (contents / self.scale.unsqueeze(1)).nan_to_num_(0, 0, 0)
        return contents.to(self._dtype)

    @property
    def ends(self) -> list[tuple[Tensor, Tensor]]:
        """For the senders and the receivers: node states, and each message's row among them."""
        return [
            (
                _as_rows(self._slots[end.operands[0]], end.value.operands[0]).to(self._dtype),
                self._slots[end.slot],
            )
            for end in self.round.ends
        ]

    def replaced(self, messages: Tensor, kept: Tensor, baseline: Tensor) -> Tensor:
        """`messages` where `kept` is 1, and where it is 0 the baseline, scaled as the message was."""
        value = self.round.step.value
        axis, dimensions = value.axis or 0, len(value.shape)
        closed = 1 - kept if self.scale is None else (1 - kept) * self.scale
        filler = baseline.view([1 if dim == axis else size for dim, size in enumerate(value.shape)])
        return torch.addcmul(
            messages * along(kept, axis, dimensions), along(closed, axis, dimensions), filler
        ).to(messages.dtype)
