"""The model's own attention weights, by layer and head."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import torch

from ..engine.arrays import Array, to_array
from ..engine.field import Field
from ..engine.layers import attention_product
from ..engine.scores import Scores, by_layer
from ..engine.trace import Trace, as_recorded
from . import needs
from .method import MethodSettings, register


def _attends(trace: Trace) -> str | None:
    if any(map(attention_product, trace.taps)):
        return None
    layers = ", ".join(dict.fromkeys(gate.site.name for gate in trace.taps))
    return "needs messages that are weighted by a softmax; " + (
        f"those of {layers} are not" if layers else "found no messages"
    )


def _head(head: int, weights: Array) -> Array:
    """Zero in a layer that has fewer heads."""
    column: Array = weights[:, head : head + 1].sum(1)
    return column


@register(
    "attention",
    title="Attention",
    paper="Veličković et al. 2018",
    meaning="The model's weight on each edge, averaged over heads and layers. It ignores the class.",
    signed=False,
    unit="attention",
    cost="instant",
    intrinsic=True,
    needs=(needs.insight, _attends),
    perturbs=False,
    takes_many=True,
)
@torch.no_grad()
def attention(field: Field, _: MethodSettings) -> Scores:
    program = field.program(as_recorded)
    slots = program.trace()
    field.checked(slots[program.plan.output])
    weights = []
    for gate in program.plan.message_gates:
        if (product := attention_product(gate.value)) and product.held is not None:
            step = program.plan.step_of[product]
            held = slots[step.operands[product.held]].movedim(product.operand_axes[product.held] or 0, 0)
            weights.append(
                (gate.value.site, gate.value.depth - 1, step, to_array(held.unsqueeze(-1).flatten(1)))
            )

    def summed(number: Callable[[Array], Array]) -> tuple[Array, Array]:
        return by_layer(field, ((tap, layer, step, number(heads)) for tap, layer, step, heads in weights))

    edges, loops = summed(lambda heads: heads.mean(1))
    ones = summed(lambda heads: np.ones(len(heads)))
    most = max(heads.shape[1] for *_, heads in weights)
    by_head = np.stack([summed(partial(_head, head))[0] for head in range(most)], 1)
    counts = {layer: heads.shape[1] for _, layer, _, heads in weights}
    bounds = field.bounds(field.edges)
    by_head = by_head.astype(field.output.dtype)
    return Scores(
        # Over the layers in which the message can reach the output.
        edge_scores=edges.sum(0) / np.maximum(ones[0].sum(0), 1),
        layer_edge_scores=edges,
        self_scores=loops.sum(0) / np.maximum(ones[1].sum(0), 1),
        details=[
            {
                "head_scores": [
                    torch.from_numpy(heads[: counts.get(layer, 0), a:b].copy())
                    for layer, heads in enumerate(by_head)
                ]
            }
            for a, b in pairwise(bounds)
        ],
    )
