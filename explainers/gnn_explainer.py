"""GNNExplainer, with PyG's objective and starting point. All seeds are optimised as one batch."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field as setting
from torch import Tensor

from ..engine.arrays import Array, to_array, to_tensor
from ..engine.copies import BACKWARD_COST, chunks, require_affordable
from ..engine.field import Field
from ..engine.masking import Masker
from ..engine.program import gradient
from ..engine.removal import edge_items
from ..engine.scores import Scores, on_explained_node
from . import needs
from .method import MethodSettings, Paired, Seed, register
from .objectives import adam, mask_penalty_slope, prediction_loss


class GnnExplainerSettings(MethodSettings):
    epochs: int = setting(100, ge=1, le=10_000, description="Steps of Adam.")
    seeds: int = setting(
        5, ge=1, le=100, description="Runs to average; their spread shows how far to trust it."
    )
    seed: Seed = 0
    rate: float = setting(0.01, gt=0, le=10, description="The learning rate.")
    inputs: Literal["nodes", "features", "none"] = setting(
        "nodes", description="What is masked beside edges."
    )
    edge_size: float = setting(0.005, ge=0, description="The penalty on the sum of the edge mask.")
    edge_entropy: float = setting(1.0, ge=0, description="The penalty on the edge mask's mean entropy.")
    input_size: float = setting(1.0, ge=0, description="The penalty on the mean of the input mask.")
    input_entropy: float = setting(0.1, ge=0, description="The penalty on the input mask's mean entropy.")
    paired: Paired = True


class _Problem:
    """One row of logits for each seed: the edge items, and then the input items."""

    def __init__(self, field: Field, settings: GnnExplainerSettings) -> None:
        self.field, self.settings, self.masker = field, settings, Masker(field)
        self.inputs = settings.inputs if field.trace.columns[1]["node"] else "none"
        self.edge_items, self.edges = edge_items(field, settings.paired)
        self.input_count = {"nodes": len(field.nodes), "features": field.trace.columns[1]["node"], "none": 0}[
            self.inputs
        ]
        self._edge_items = to_tensor(self.edge_items, field.device)
        directions = np.bincount(self.edge_items, minlength=self.edges)
        per_input = np.ones(self.input_count) / max(self.input_count, 1)
        self._size, self._entropy = (
            to_tensor(np.concatenate(parts), field.device).to(field.dtype)
            for parts in (
                (settings.edge_size * directions, settings.input_size * per_input),
                (
                    settings.edge_entropy * directions / max(len(field.edges), 1),
                    settings.input_entropy * per_input,
                ),
            )
        )

    def start(self, seed: int) -> Array:
        spread = np.repeat([np.sqrt(2 / len(self.field.nodes)), 0.1], [self.edges, self.input_count])
        logits: Array = np.random.default_rng(seed).standard_normal(len(spread)) * spread
        return logits

    def slope(self, logits: Tensor) -> Tensor:
        mask = logits.sigmoid()
        leaf = mask.detach().requires_grad_()
        masks = {"edges": leaf.index_select(1, self._edge_items)}
        if self.input_count:
            masks[self.inputs] = leaf[:, self.edges :]
        [slope] = gradient(prediction_loss(self.field, self.masker.outputs(**masks)).sum(), [leaf])
        return (slope + mask_penalty_slope(logits, self._size, self._entropy)) * mask * (1 - mask)


@register(
    "gnn_explainer",
    title="GNNExplainer",
    paper="Ying et al. 2019",
    meaning="A soft mask, from 0 to 1, trained to keep the prediction with as little as possible.",
    settings=GnnExplainerSettings,
    signed=False,
    unit="mask",
    cost="optimised",
    random=True,
    needs=(needs.messages,),
)
def gnn_explainer(field: Field, settings: GnnExplainerSettings) -> Scores:
    problem = _Problem(field, settings)
    program = problem.masker.program
    require_affordable(
        field, program, settings.epochs * settings.seeds * BACKWARD_COST, "Lower `epochs` or `seeds`"
    )
    with torch.no_grad():
        field.checked(program.run())
    runs = []
    for chunk in chunks(field, program, settings.seeds, cost=BACKWARD_COST):
        starts = np.array([problem.start(settings.seed + run) for run in range(chunk.start, chunk.stop)])
        logits = to_tensor(starts, field.device).to(field.dtype)
        step = adam(logits, settings.rate)
        for epoch in range(settings.epochs):
            field.progress((chunk.start + len(starts) * epoch / settings.epochs) / settings.seeds)
            step(problem.slope(logits))
        runs.append(to_array(logits.sigmoid()))
    masks = np.concatenate(runs)
    edges, inputs = masks[:, problem.edge_items], masks[:, problem.edges :]
    scores, details = Scores(edge_scores=edges.mean(0)), {"edge_spread": torch.from_numpy(edges.std(0))}
    if problem.inputs == "nodes":
        scores.node_scores, details["node_spread"] = inputs.mean(0), torch.from_numpy(inputs.std(0))
    elif problem.inputs == "features":
        columns = problem.masker.used_columns()
        scores.feature_scores = on_explained_node(field, columns, inputs.mean(0)[columns])
    scores.details = [details]
    return scores
