"""PGExplainer: a small network, trained once for the case, that scores an edge from its ends' embeddings."""

from dataclasses import replace

import numpy as np
import torch
from pydantic import Field as setting
from torch import Tensor
from torch.nn import functional

from ..engine.arrays import copies_of, rows_of, to_tensor
from ..engine.copies import BACKWARD_COST, require_affordable
from ..engine.field import Field
from ..engine.layers import node_states, read_state
from ..engine.masking import Masker
from ..engine.removal import edge_items
from ..engine.scores import Scores
from ..engine.trace import Trace
from . import needs
from .method import MethodSettings, Paired, Seed, register
from .objectives import prediction_loss

_HIDDEN, _TARGETS_A_STEP, _TEMPERATURES = 64, 16, (5.0, 2.0)


class PgSettings(MethodSettings):
    epochs: int = setting(30, ge=1, le=1000, description="Passes over the training targets.")
    samples: int = setting(
        96, ge=1, le=100_000, description="Training targets, drawn from the train split if any."
    )
    seed: Seed = 0
    rate: float = setting(0.003, gt=0, le=1, description="The learning rate.")
    edge_size: float = setting(
        0.05, ge=0, description="The penalty on each edge's worth of mask off the budget."
    )
    budget: float = setting(0.25, ge=0, le=1, description="The share of the edges to keep.")
    edge_entropy: float = setting(0.1, ge=0, description="The penalty on the mask's mean entropy.")
    paired: Paired = True


def _embeddings(trace: Trace) -> Tensor:
    """Each node's deepest state on the whole graph. Each node type has columns of its own."""
    deepest = {state.nodes: state for states in node_states(trace).values() for state in states}
    blocks = [
        read_state(trace, deepest[span], np.arange(span.start, span.stop))
        if span in deepest
        else trace.outputs.new_zeros(span.count, 0, device=trace.device)
        for span in trace.graph.node_spans.values()
    ]
    table: Tensor = torch.block_diag(*blocks)
    return table


class _Edges:
    """A field's edges as the network sees them: the embeddings of both ends, and of the explained nodes."""

    def __init__(self, field: Field, paired: bool) -> None:
        trace, copies = field.trace, copies_of(field.edges)
        self.field, self.copies = field, to_tensor(copies, field.device)
        ends = rows_of(np.column_stack([*field.nodes[field.edge_index], field.focus[copies]]))
        embeddings = trace.remember(_embeddings, lambda: _embeddings(trace))
        self.inputs = torch.embedding(embeddings, to_tensor(ends, field.device)).flatten(1)
        items, self.item_count = edge_items(field, paired)
        self.items = to_tensor(items, field.device)
        self._sizes = to_tensor(np.bincount(items, minlength=self.item_count), field.device)

    def logits(self, network: list[Tensor]) -> Tensor:
        """One for each item: the mean over a pair's directions."""
        centre, scale, *weights = network
        hidden = functional.linear((self.inputs - centre) / scale, *weights[:2]).relu()
        each = functional.linear(hidden, *weights[2:])[:, 0]
        return each.new_zeros(self.item_count).index_add(0, self.items, each) / self._sizes


def _train(field: Field, settings: PgSettings) -> list[Tensor]:
    generator = np.random.default_rng(settings.seed)
    fields = field.context.training_fields(settings.samples, _TARGETS_A_STEP, settings.seed, field)
    batches = [(_Edges(own, settings.paired), Masker(own)) for own in fields]
    for edges, masker in batches:
        runs = settings.epochs * len(batches) * BACKWARD_COST
        require_affordable(edges.field, masker.program, runs, "Lower `epochs` or `samples`")

    def tensor(array: np.ndarray) -> Tensor:
        return to_tensor(array, field.device).to(field.dtype)

    seen = torch.cat([edges.inputs for edges, _ in batches])
    width = seen.size(1)
    shapes = [((_HIDDEN, width), width), ((_HIDDEN,), width), ((1, _HIDDEN), _HIDDEN), ((1,), _HIDDEN)]
    weights = [
        tensor(generator.uniform(-1, 1, shape) / fan_in**0.5).requires_grad_() for shape, fan_in in shapes
    ]
    spread = seen.std(0, correction=0) if len(seen) else seen.sum(0)
    network = [seen.sum(0) / max(len(seen), 1), torch.where(spread > 1e-6, spread, 1), *weights]
    optimiser = torch.optim.Adam(weights, lr=settings.rate, fused=True)
    for epoch, temperature in enumerate(np.geomspace(*_TEMPERATURES, settings.epochs)):
        field.progress(epoch / settings.epochs)
        for edges, masker in batches:
            logits = (
                (edges.logits(network) + tensor(generator.logistic(size=edges.item_count))) / temperature
            )[edges.items]
            mask = logits.sigmoid()
            entropies = functional.binary_cross_entropy_with_logits(logits, mask, reduction="none")
            edge_counts = torch.bincount(edges.copies)[edges.copies]
            # With no budget, the mask shrinks to nothing wherever the prediction survives without edges.
            excess = (
                mask.new_zeros(edges.field.count).index_add(0, edges.copies, mask - settings.budget).abs()
            )
            penalty = (
                settings.edge_size * excess.sum() + settings.edge_entropy * (entropies / edge_counts).sum()
            )
            loss = prediction_loss(edges.field, masker.run(edges=mask)).sum() + penalty
            optimiser.zero_grad()
            (loss / edges.field.count).backward()
            optimiser.step()
    return [part.detach() for part in network]


@register(
    "pg_explainer",
    title="PGExplainer",
    paper="Luo et al. 2020",
    meaning="The probability of keeping each edge, from a network trained over the data set.",
    settings=PgSettings,
    replays=False,
    signed=False,
    unit="mask",
    cost="optimised",
    random=True,
    needs=(needs.messages, needs.node_states),
)
def pg_explainer(field: Field, settings: PgSettings) -> Scores:
    question = field.questions[0]
    if not field.task.picks_class:
        # The network is not told which label an example asks about, so each label gets one of its own.
        question = replace(question, is_prediction=False)
    goal = None if question.is_prediction else (question.target, question.versus)
    network = field.context.keep(
        ("pg_explainer", settings, goal, field.trace.node_type),
        lambda: _train(Field(field.context, [question], perturbed=True, progress=field.progress), settings),
    )
    edges = _Edges(field, settings.paired)
    with torch.inference_mode():
        return Scores(edge_scores=edges.logits(network).sigmoid().index_select(0, edges.items))
